//! What can go wrong in a store.

use std::path::PathBuf;

use treering_format::Malformed;
use treering_format::snapshot::Framed;
use treering_format::wire::Code;

use crate::tree::Zxids;

/// The result of an operation on a store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation on a store failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs)]
pub enum Error {
    /// Something went wrong with a file, be it the log's or a snapshot.
    #[error(transparent)]
    Log(#[from] treering_log::Error),
    /// The tree's log is damaged, and these transactions are affected.
    #[error("{zxids} cannot be read: {cause}")]
    Unreadable { zxids: Zxids, cause: treering_log::Error },
    /// The snapshots that can be read and the log do not meet.
    #[error(
        "no sound snapshot in {} covers entries {wanted} to {}, and the log starts at entry {first}{}. \
         Nothing was changed. Restore the missing files from a backup",
        snapshots.display(),
        first - 1,
        unusable.iter().map(|why| format!("; {why}")).collect::<String>()
    )]
    Gap { snapshots: PathBuf, wanted: u64, first: u64, unusable: Vec<String> },
    /// There is a snapshot, and the log that went with it is gone or ends too soon.
    #[error(
        "{} covers entry {index}, but {} {}, so later writes may be missing. Nothing was changed. \
         Check where the log is kept (dataLogDir, --data-log-dir), or restore it from a backup",
        snapshot.display(),
        log.display(),
        last.map_or("holds no log".into(), |last| format!("ends at entry {last}"))
    )]
    LogBehind { snapshot: PathBuf, index: u64, log: PathBuf, last: Option<u64> },
    /// The log is kept apart, and the data directory that it was opened with has never seen it.
    #[error(
        "{} holds a log, but {} does not exist, so the log may be another store's. \
         Check both directories; if they are right, make the missing one",
        log.display(),
        snapshots.display()
    )]
    StrayLog { log: PathBuf, snapshots: PathBuf },
    /// A snapshot and the log are of different stores or histories.
    #[error("{} belongs to another store than the log does; move it away", .0.display())]
    OtherStore(PathBuf),
    /// Serving a backup would fork its history, and purge what it is there to keep.
    #[error(
        "{0} is a backup, which is never served or changed in place. Restore it, and serve the new \
         directory: treering restore {0} [--until-time T] --out NEW_DIR"
    )]
    Backup(PathBuf),
    /// The state machine would not take a transaction that had been committed.
    #[error("entry {index} of the log cannot be applied: {cause}")]
    Unapplicable { index: u64, cause: Malformed },
    /// The state machine's `capture` broke its contract.
    #[error("a snapshot's slice is over 128 MiB, or does not move on from its first key")]
    BadCapture,
    /// The transaction was not logged.
    #[error("a transaction of {0} bytes is over the limit of {max}", max = Framed::MAX_LEN)]
    TooLarge(usize),
    /// The tree refused a request, and nothing changed. `op` counts the operations of a multi from 0.
    #[error("{path}: {code}")]
    Refused { code: Code, path: String, op: usize },
}

impl Error {
    /// The tree's reason, if this is a refusal.
    pub fn code(&self) -> Option<Code> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    /// Whether stored data is wrong or missing.
    pub fn is_damage(&self) -> bool {
        use Error::*;
        matches!(
            self,
            Log(treering_log::Error::Damaged(_))
                | Unreadable { .. }
                | Gap { .. }
                | LogBehind { .. }
                | OtherStore(_)
        )
    }

    /// The message without any advice to verify, for where that is being done.
    pub fn brief(&self) -> String {
        match self {
            Self::Log(error) => error.brief(),
            Self::Unreadable { zxids, cause } => {
                format!("{}: {zxids} cannot be read", cause.brief())
            }
            other => other.to_string(),
        }
    }

    pub(crate) const CLOSED: Self = Self::Log(treering_log::Error::Closed);
}
