//! What the offline commands take on the command line.

mod time;

use std::path::{Path, PathBuf};

use treering_format::tree::path;
use treering_log::Error as LogError;
use treering_store::Options;
use treering_store::offline::{self, Point, Source, backup};

pub use time::parse as time;

use crate::error::Result;
use crate::output::{self, Format, progress};

/// The options of every offline command.
#[derive(clap::Args)]
pub struct Common {
    /// The server's dataLogDir, if it has one
    #[arg(long, value_name = "DIR")]
    pub data_log_dir: Option<PathBuf>,
    /// How to print the result
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Text)]
    pub format: Format,
}

impl Common {
    pub fn options(&self) -> Options {
        Options { log_home: self.data_log_dir.clone(), ..Options::default() }
    }

    /// Recognises `path`, and has long work on it shown.
    pub fn open(&self, path: &Path) -> Result<Source> {
        self.open_by(|path, options| Source::open(path, options), path)
    }

    pub fn open_by(
        &self,
        open: fn(&Path, Options) -> offline::Result<Source>,
        path: &Path,
    ) -> Result<Source> {
        for path in self.data_log_dir.as_deref().into_iter().chain([path]) {
            let metadata = path.metadata().map_err(LogError::io("open", path))?;
            // Opening a pipe would wait for its writer.
            if !(metadata.is_dir() || metadata.is_file()) {
                return Err(offline::Error::Unrecognised(path.into()).into());
            }
        }
        if let [_, .., newest] = &backup::parts(path, &self.options())?[..] {
            output::warn(format_args!(
                "the backup has a gap, and this reads only {}; name an earlier part to read that",
                newest.path.display()
            ));
        }
        Ok(open(path, self.options())?.reporting(progress::show))
    }

    /// The command line that runs `command` on the same files.
    pub fn command_line(&self, command: &str, path: &Path) -> String {
        let log_home =
            self.data_log_dir.iter().map(|dir| format!(" --data-log-dir {}", quote(dir)));
        format!("treering {command} {}{}", quote(path), log_home.collect::<String>())
    }
}

/// A path as a shell takes it.
pub fn quote(path: &Path) -> String {
    let path = path.to_string_lossy();
    shlex::try_quote(&path).unwrap_or_default().into()
}

/// Where in a log to begin.
#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Start {
    /// Begin at this zxid, in hex (0x2a) or decimal
    #[arg(long, value_name = "N", value_parser = number, alias = "from-txid")]
    pub from_zxid: Option<u64>,
    /// Begin at this time, such as "2027-01-02 08:40", "08:40 UTC" or "10 minutes ago"
    #[arg(long, value_name = "T", value_parser = time, alias = "since", allow_hyphen_values = true)]
    pub from_time: Option<u64>,
}

/// Where in a log to end.
#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Until {
    /// End with this zxid, in hex (0x2a) or decimal
    #[arg(long, value_name = "N", value_parser = number, aliases = ["to-zxid", "until-txid", "to-txid"])]
    pub until_zxid: Option<u64>,
    /// End at this time, such as "2027-01-02 08:40", "08:40 UTC" or "10 minutes ago"
    #[arg(long, value_name = "T", value_parser = time, aliases = ["until", "to-time"], allow_hyphen_values = true)]
    pub until_time: Option<u64>,
}

impl Start {
    pub fn point(&self) -> Option<Point> {
        self.from_zxid.map(Point::Zxid).or(self.from_time.map(Point::Time))
    }
}

impl Until {
    pub fn point(&self) -> Point {
        self.until_zxid.map(Point::Zxid).or(self.until_time.map(Point::Time)).unwrap_or(Point::End)
    }
}

/// A zxid or a session id: decimal if it can be, and else hex, as in ZooKeeper's file names.
pub fn number(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    // Java prints an id whose top bit is set as a negative number.
    let decimal = || text.parse().or_else(|_| text.parse().map(i64::cast_unsigned));
    let parsed = match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => decimal().or_else(|_| u64::from_str_radix(&text, 16)),
    };
    parsed.map_err(|_| "give a 64-bit number in decimal, or in hex such as 0x2a".into())
}

/// Some of the paths of a tree.
#[derive(Clone)]
pub enum Paths {
    /// A node and all below it.
    Subtree(Vec<u8>),
    /// All that start with these bytes.
    Prefix(Vec<u8>),
}

impl Paths {
    pub fn parse(text: &str) -> Result<Self, String> {
        let path = format!("/{}", text.trim().trim_start_matches('/'));
        Ok(match path.strip_suffix('*') {
            Some(prefix) => Self::Prefix(prefix.into()),
            None => Self::Subtree(path.trim_end_matches('/').into()),
        })
    }

    /// A node whose subtree has them all.
    pub fn top(&self) -> &[u8] {
        match self {
            Self::Subtree(top) if !top.is_empty() => top,
            Self::Subtree(path) | Self::Prefix(path) => {
                path::split(path).map_or(b"/", |(parent, _)| parent)
            }
        }
    }

    #[inline]
    pub fn contain(&self, path: &[u8]) -> bool {
        match self {
            Self::Subtree(top) => path::is_within(path, top),
            Self::Prefix(prefix) => path.starts_with(prefix),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_taken_in_hex_or_decimal() {
        for text in ["42", " 42 ", "0x2a", "0X2A", "2a", "0x00_2a"] {
            assert_eq!(number(text), Ok(42), "{text}");
        }
        assert_eq!(number("-1"), Ok(u64::MAX));
        assert!(
            ["", "0x", "forty", "4.2", "0x1ffffffffffffffff"]
                .map(number)
                .iter()
                .all(Result::is_err)
        );
    }

    #[test]
    fn a_path_stands_for_its_subtree_unless_it_ends_with_a_star() {
        let matches = |text| {
            let paths = Paths::parse(text).unwrap();
            ["/", "/a", "/a/b", "/ab"].map(|path| paths.contain(path.as_bytes()))
        };
        assert_eq!(matches("/"), [true; 4]);
        assert_eq!(matches("/a*"), [false, true, true, true]);
        for text in ["/a", "/a/", "a", " /a "] {
            assert_eq!(matches(text), [false, true, true, false], "{text}");
        }
    }
}
