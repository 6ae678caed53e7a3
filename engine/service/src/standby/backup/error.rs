//! Why a backup was not made, or could not go on.

use std::path::PathBuf;

use treering_store::log::{Contents, Error as LogError};
use treering_store::offline;

use crate::{CallError, StandbyError};

/// Why a run of [`back_up`](super::back_up) failed. "It" is the source. What the backup had is still there.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs)]
pub enum BackupError {
    /// Fetching failed.
    #[error(transparent)]
    Source(StandbyError),
    /// The backup's own files cannot be read or written.
    #[error(transparent)]
    Own(#[from] offline::Error),
    #[error("it holds no store. If it has a dataLogDir, name that with --source-log-dir")]
    NoStore,
    #[error("it holds {0}, and only a tree can be backed up")]
    NotATree(Contents),
    #[error("a standby has taken over from it; back that one up instead")]
    Deposed,
    #[error(
        "it has yet to get or to commit entry {0}, which the backup has; try a server that is further on"
    )]
    Behind(u64),
    #[error("it is another store than {} is a backup of; give a new directory", .0.display())]
    OtherStore(PathBuf),
    #[error(
        "it has a history that the backup has moved on from, as an active has after a forced promotion. \
         If it really is the one to keep, give a new directory"
    )]
    Superseded,
    #[error("it is a part of this very backup")]
    Itself,
    #[error("{} is neither empty nor a whole backup; give a new directory", .0.display())]
    NotABackup(PathBuf),
    #[error("another backup is being written to {}", .0.display())]
    Busy(PathBuf),
}

impl BackupError {
    /// Whether trying again cannot help.
    pub(super) fn is_final(&self) -> bool {
        match self {
            Self::Source(StandbyError::Call(CallError::Token) | StandbyError::NoToken) => true,
            Self::Source(_) | Self::NoStore | Self::Deposed | Self::Behind(_) => false,
            _ => true,
        }
    }

    /// Whether stored data is wrong or missing, on either side.
    pub fn is_damage(&self) -> bool {
        match self {
            Self::Source(StandbyError::Store(error)) => error.is_damage(),
            Self::Own(error) => error.is_damage(),
            _ => false,
        }
    }
}

impl From<StandbyError> for BackupError {
    fn from(error: StandbyError) -> Self {
        if let StandbyError::NoStore = error { Self::NoStore } else { Self::Source(error) }
    }
}

impl From<treering_store::Error> for BackupError {
    fn from(error: treering_store::Error) -> Self {
        Self::Own(error.into())
    }
}

impl From<LogError> for BackupError {
    fn from(error: LogError) -> Self {
        Self::Own(error.into())
    }
}
