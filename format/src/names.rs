//! The names in a data directory. Segments and snapshots sort oldest first.

use std::fmt;

/// The subdirectory of a data directory that holds the segments.
pub const LOG_DIR: &str = "log";
/// The subdirectory of a data directory that holds the snapshots.
pub const SNAPSHOT_DIR: &str = "snapshots";
/// The file in a data directory that makes it a cluster member's.
pub const MEMBER_FILE: &str = "member";

/// A file that treering makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileName {
    /// A segment as it was written, by its sequence number.
    Segment(u64),
    /// A sealed segment after compaction.
    Packed(u64),
    /// A snapshot, by the index of the last entry that it covers.
    Snapshot(u64),
    /// Room for a future segment. Its contents mean nothing.
    Spare(u64),
    /// A file that is not finished. Its contents mean nothing.
    Partial(u64),
    /// The record of an import, in the data directory itself.
    Origin,
}

impl FileName {
    /// Recognises exactly the numbered names that `Display` gives.
    pub fn parse(name: &str) -> Option<Self> {
        let number = name.strip_prefix('.').unwrap_or(name).split_once('.')?.0.parse().ok()?;
        [Self::Segment, Self::Packed, Self::Snapshot, Self::Spare, Self::Partial]
            .map(|kind| kind(number))
            .into_iter()
            .find(|candidate| candidate.to_string() == name)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Files that hold no data are hidden, so that `log/*` is the log and nothing else.
        match self {
            Self::Segment(sequence) => write!(f, "{sequence:012}.seg"),
            Self::Packed(sequence) => write!(f, "{sequence:012}.segz"),
            Self::Snapshot(index) => write!(f, "{index:020}.snap"),
            Self::Spare(number) => write!(f, ".{number}.spare"),
            Self::Partial(number) => write!(f, ".{number}.partial"),
            Self::Origin => f.write_str("imported-from-zookeeper"),
        }
    }
}
