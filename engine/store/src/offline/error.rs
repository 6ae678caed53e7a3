//! Why an offline tool could not do its work.

use std::path::PathBuf;

use treering_format::foreign::hdfs::OLDEST_LAYOUT;
use treering_log::Contents;

use super::Fault;

/// The result of an offline operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an offline operation failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs)]
pub enum Error {
    #[error("{0}. Nothing was changed. Run `treering verify` to see what can be recovered")]
    Damaged(Box<Fault>),
    #[error(transparent)]
    Store(crate::Error),
    #[error(
        "{} is not a data directory, log or snapshot of treering or ZooKeeper, nor an HDFS edit log",
        .0.display()
    )]
    Unrecognised(PathBuf),
    #[error("{} is an HDFS namespace image (fsimage), which is not supported; edit logs are", .0.display())]
    HdfsImage(PathBuf),
    #[error(
        "{} is an HDFS edit log of layout {layout}, which is not supported; \
         layout {OLDEST_LAYOUT} (Hadoop 2.4) and later are",
        file.display()
    )]
    OldLayout { file: PathBuf, layout: i32 },
    #[error("{} is a ZooKeeper log of version {version}, which is not supported; version 2 is", file.display())]
    OtherVersion { file: PathBuf, version: i32 },
    #[error(
        "{} holds snapshots but no log. If the log is kept elsewhere (dataLogDir), name that with \
         --data-log-dir; to use a snapshot alone, name its file",
        .0.display()
    )]
    NoLog(PathBuf),
    #[error("both {} and {} hold ZooKeeper's logs; move away those that it did not use", .0.display(), .1.display())]
    TwoLogs(PathBuf, PathBuf),
    #[error("{} is {is}, and this needs {needed}", path.display())]
    WrongKind { path: PathBuf, is: &'static str, needed: &'static str },
    #[error("{} holds {}, which only the program that wrote it can rebuild", .0.display(), .1)]
    NotATree(PathBuf, Contents),
    #[error(
        "{} is a cluster member's, and repairs itself from the others when it starts; if they are \
         gone for good, add --out NEW_DIR",
        .0.display()
    )]
    Member(PathBuf),
    #[error(
        "{} is a standby's, or a standby has taken over from it. With --standby-of it repairs itself \
         from the active; if that is gone for good, add --out NEW_DIR",
        .0.display()
    )]
    Fenced(PathBuf),
    #[error("zxid {wanted:#x} is past the end of the log, which is zxid {last:#x}")]
    AfterTheEnd { wanted: u64, last: u64 },
    #[error(
        "zxid {wanted:#x} is before the oldest state that can be rebuilt; \
         `treering inspect` shows the range"
    )]
    BeforeTheStart { wanted: u64 },
    #[error(
        "the log has no transaction from that time or earlier; `treering inspect` shows its range"
    )]
    TooEarly,
    #[error("that is before the oldest state in the backup, which is zxid {first:#x}")]
    BeforeTheBackup { first: u64 },
    #[error(
        "that is in a gap of the backup, which has nothing between zxids {last:#x} and {next:#x}. \
         For the last state before the gap, restore {}",
        part.display()
    )]
    InGap { part: PathBuf, last: u64, next: u64 },
    #[error(
        "the server's files were put back, so it used that zxid twice. Restore {} for the first time, or {}",
        .0[0].display(), .0[1].display()
    )]
    InTwoParts([PathBuf; 2]),
    #[error("{} is a backup whose first run has not fetched a snapshot yet", .0.display())]
    EmptyBackup(PathBuf),
    #[error("{} is not empty; name a new or empty directory", .0.display())]
    NotEmpty(PathBuf),
    #[error("nothing can be recovered from {}; restore it from a backup", .0.display())]
    BeyondRepair(PathBuf),
    #[error(
        "ZooKeeper has written to {} since it was imported, so the two now hold different data. \
         To go on with treering's, move that directory away. To import ZooKeeper's again, move \
         {} and {} away",
        zookeeper.display(), log.display(), snapshots.display()
    )]
    Diverged { zookeeper: PathBuf, log: PathBuf, snapshots: PathBuf },
    #[error(
        "the store beside {} was not imported from there. \
         Move away whichever of the two is not to be served",
        .0.display()
    )]
    NotImported(PathBuf),
    #[error("ZooKeeper is still writing to {}; stop it first", .0.display())]
    StillWriting(PathBuf),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Damaged(fault.into())
    }
}

impl From<crate::Error> for Error {
    fn from(error: crate::Error) -> Self {
        Fault::in_store(&error).map_or(Self::Store(error), Self::from)
    }
}

impl From<treering_log::Error> for Error {
    fn from(error: treering_log::Error) -> Self {
        crate::Error::from(error).into()
    }
}

impl Error {
    /// Whether stored data is wrong or missing.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged(_) | Self::BeyondRepair(_))
    }

    /// The damage, or else the error as it was.
    pub(super) fn into_fault(self) -> Result<Fault> {
        if let Self::Damaged(fault) = self { Ok(*fault) } else { Err(self) }
    }

    /// Whether a file was not there. Beside a running server, that means that it has been purged.
    pub(super) fn is_not_found(&self) -> bool {
        matches!(self, Self::Store(crate::Error::Log(error))
            if error.io_kind() == Some(std::io::ErrorKind::NotFound))
    }
}
