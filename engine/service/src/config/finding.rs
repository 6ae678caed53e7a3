//! What there is to say about a `zoo.cfg`. None of it quotes a secret, nor an unknown key,
//! which may be a password that has lost its `=`.

use std::time::Duration;

/// Why a server will not start with a `zoo.cfg`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs)]
pub enum ConfigError {
    #[error("line {0} is not in the format of Java's properties; look at its backslashes")]
    Syntax(usize),
    #[error("line {0} has a Java flag inside it; give each a line of its own, as key=value")]
    Flags(usize),
    #[error("line {line}: {key} is {value:?}, but it must be {expected}")]
    Value { line: usize, key: String, value: String, expected: String },
    #[error("line {line}: {key} must be {expected}")]
    Secret { line: usize, key: String, expected: &'static str },
    #[error("line {line}: {key} names {path:?}, but {cause}")]
    File { line: usize, key: String, path: String, cause: String },
    #[error("line {line}: {key} needs {needed} to be set too")]
    Needs { line: usize, key: String, needed: &'static str },
    #[error("line {line}: {key} asks for {feature}, which treering lacks, so it will not start")]
    Unsupported { line: usize, key: String, feature: &'static str },
    #[error("line {line} has no known key, and it is not safe to go on if {meant} was meant")]
    MisspeltGuard { line: usize, meant: &'static str },
    #[error("minSessionTimeout ({least:?}) is above maxSessionTimeout ({most:?})")]
    Timeouts { least: Duration, most: Duration },
    #[error(
        "line {0}: the members' links must be authenticated. Add this line, the same on each: \
         quorum.secret=<what `openssl rand -hex 32` prints>"
    )]
    OpenLinks(usize),
    #[error("{} must hold this member's number, but {cause}", path.display())]
    MyId { path: std::path::PathBuf, cause: String },
    #[error("dataDir is not set")]
    NoDataDir,
}

/// Something in a `zoo.cfg` that does not stop the server.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs)]
pub enum Remark {
    #[error("these keys have no effect here: {}", .0.join(", "))]
    NoEffect(Vec<String>),
    #[error("line {line} has no known key; did you mean {meant}?")]
    Misspelt { line: usize, meant: &'static str },
    #[error("line {0} has a key that neither treering nor ZooKeeper knows")]
    Unknown(usize),
    #[error("line {0}: with skipACL, every client may do anything")]
    AclsSkipped(usize),
    #[error("line {line}: {word:?} is not a four-letter word that is answered here")]
    UnknownWord { line: usize, word: String },
}
