//! What can go wrong, where, and what to do about it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use treering_format::Malformed;
use treering_format::log::{Contents, MAX_ENTRY};

/// The result of an operation on a log.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation on a log failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs)]
pub enum Error {
    /// The system refused. If this was a write or a sync, the log is closed and must be reopened.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: Arc<io::Error> },
    /// Another writer has the directory.
    #[error("{} is in use by another writer; stop that one, or use another directory", .0.display())]
    Locked(PathBuf),
    /// Something that had been durable is wrong or gone.
    #[error(
        "{0}. This is not a torn write, and nothing was changed. \
         Run `treering verify`, which says what can be recovered and how"
    )]
    Damaged(Box<Damage>),
    /// A file is whole, but from a newer release.
    #[error("{}: {}", file.display(), Malformed::Version(*version))]
    UnknownVersion { file: PathBuf, version: u32 },
    /// The log holds another program's entries, or another version of this one's.
    #[error("{} holds {found}, not {expected}", dir.display())]
    OtherContents { dir: PathBuf, found: Contents, expected: Contents },
    /// A member's log was opened as a standalone one.
    #[error("{} is a cluster member's log, and alone it might lack acknowledged writes", .0.display())]
    Replicated(PathBuf),
    /// The log is a standby's, or a standby has taken over from it.
    #[error(
        "{} is fenced: it is a standby's log, or a standby has taken over from it, so it must not \
         acknowledge writes. Serve it with --standby-of, and `treering promote` it if it is to be active",
        .0.display()
    )]
    Fenced(PathBuf),
    /// There is no segment to read.
    #[error("{} holds no log", .0.display())]
    NoLog(PathBuf),
    /// The entries asked for are no longer there.
    #[error("entries {wanted} to {} have been purged; the log now starts at {first}", first - 1)]
    Purged { wanted: u64, first: u64 },
    /// Entries that a reader has returned were withdrawn since.
    #[error("the entries after {after} were withdrawn while they were being read")]
    Withdrawn { after: u64 },
    /// A saved position belongs to another log.
    #[error("the position is in history {expected:016x}, but this log is history {found:016x}")]
    OtherHistory { expected: u64, found: u64 },
    /// The entry was refused, and the log goes on.
    #[error("an append of {0} bytes is over the limit of {MAX_ENTRY}")]
    TooLarge(usize),
    /// The entry was refused. The log takes entries again once there is room.
    #[error("the disk that holds {} is full; writes are refused until there is room", .0.display())]
    Full(PathBuf),
    /// The call breaks the rule that is named, and had no effect.
    #[error("{0}")]
    Misuse(Malformed),
    /// The log has been closed.
    #[error("the log is closed")]
    Closed,
}

impl Error {
    /// Describes a failure to do `action` to `path`, for use with `map_err`.
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause: cause.into() }
    }

    /// Describes bytes at `offset` in `file` that do not decode.
    pub fn malformed(file: &Path, offset: u64, cause: Malformed) -> Self {
        let file = file.into();
        match cause {
            Malformed::Version(version) => Self::UnknownVersion { file, version },
            _ => Damage { file, fault: Some((offset, cause)), first: None, last: None }.into(),
        }
    }

    pub(crate) fn misuse(rule: &'static str) -> Self {
        Self::Misuse(Malformed::Invalid(rule))
    }

    /// Says which entries are affected, if this is damage.
    pub fn affecting(mut self, first: Option<u64>, last: Option<u64>) -> Self {
        if let Self::Damaged(damage) = &mut self {
            (damage.first, damage.last) = (first, last);
        }
        self
    }

    /// The message without its advice, for where the caller has dealt with the fault.
    pub fn brief(&self) -> String {
        if let Self::Damaged(damage) = self { damage.to_string() } else { self.to_string() }
    }

    /// The kind of system error behind this one, if there is one.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        if let Self::Io { cause, .. } = self { Some(cause.kind()) } else { None }
    }

    /// Whether the cause is a full disk or quota.
    pub fn is_out_of_space(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Full(_)) || matches!(self.io_kind(), Some(StorageFull | QuotaExceeded))
    }
}

/// Where durable data is wrong or gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    /// The file concerned.
    pub file: PathBuf,
    /// The offset and what is wrong there, or `None` if the file is missing.
    pub fault: Option<(u64, Malformed)>,
    /// The first entry that cannot be read, where that is known.
    pub first: Option<u64>,
    /// The last one, where that is known. It is before `first` if no entry is affected.
    pub last: Option<u64>,
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage.into())
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fault {
            Some((offset, cause)) => write!(f, "{}, byte {offset}: {cause}", self.file.display())?,
            None => write!(f, "{} is missing", self.file.display())?,
        }
        match (self.first, self.last) {
            (Some(first), Some(last)) if last < first => write!(f, " (just after entry {last})"),
            (Some(first), Some(last)) => write!(f, " (entries {first} to {last})"),
            (Some(first), None) => write!(f, " (entries from {first} on)"),
            (None, Some(last)) => write!(f, " (entries up to {last})"),
            (None, None) => Ok(()),
        }
    }
}
