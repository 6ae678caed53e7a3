//! The names in a data directory. Segments and snapshots sort oldest first.

use std::fmt;

/// The subdirectory of a data directory that holds the segments.
pub const LOG_DIR: &str = "log";
/// The subdirectory of a data directory that holds the snapshots.
pub const SNAPSHOT_DIR: &str = "snapshots";
/// The socket in a standby's data directory, on which it takes commands.
pub const CONTROL_SOCKET: &str = "control";

/// The subdirectory of a backup in which a part is made or taken apart. Its contents mean nothing.
pub const UNFINISHED_PART: &str = ".unfinished";

/// The subdirectory of a backup that holds part `number`.
pub fn part_name(number: u64) -> String {
    format!("part-{number:06}")
}

/// Recognises exactly the names that [`part_name`] gives.
pub fn part_number(name: &str) -> Option<u64> {
    let number = name.strip_prefix("part-")?.parse::<u32>().ok()?.into();
    (part_name(number) == name).then_some(number)
}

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
    /// What makes it a cluster member's, there too.
    Member,
    /// The secret of the admin port, there too.
    Token,
    /// Where the admin port is, there too.
    AdminAddress,
    /// The record of a promotion, there too.
    Promotion,
    /// What makes it a backup, or a part of one, there too.
    Backup,
    /// Beside the segments: while it is there, nothing that is written to them is acknowledged.
    Fence,
    /// Beside the snapshots: a checkpoint that a standby has handed back, and nobody has checked.
    Offer(u64),
    /// There too: what a standby says of itself.
    Report(u64),
    /// There too: a request that the log be rolled.
    RollRequest,
}

impl FileName {
    /// Recognises exactly the numbered names that `Display` gives.
    pub fn parse(name: &str) -> Option<Self> {
        use FileName::{Offer, Packed, Partial, Report, Segment, Snapshot, Spare};
        let number = name.strip_prefix('.').unwrap_or(name).split_once('.')?.0.parse().ok()?;
        [Segment, Packed, Snapshot, Spare, Partial, Offer, Report]
            .map(|kind| kind(number))
            .into_iter()
            .find(|candidate| candidate.to_string() == name)
    }

    /// Whether it is a segment or a snapshot.
    pub fn holds_data(self) -> bool {
        matches!(self, Self::Segment(_) | Self::Packed(_) | Self::Snapshot(_))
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
            Self::Offer(number) => write!(f, ".{number}.offer"),
            Self::Report(number) => write!(f, ".{number}.report"),
            Self::RollRequest => f.write_str(".roll"),
            Self::Fence => f.write_str(".fence"),
            Self::Origin => f.write_str("imported-from-zookeeper"),
            Self::Backup => f.write_str("treering-backup"),
            Self::Member => f.write_str("member"),
            Self::Token => f.write_str("admin-token"),
            Self::AdminAddress => f.write_str("admin-address"),
            Self::Promotion => f.write_str("promoted"),
        }
    }
}
