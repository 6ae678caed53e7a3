//! Why a server could not start, or had to stop.

use std::io;
use std::path::PathBuf;

use treering_format::Malformed;

use crate::{Listen, Place, StandbyError};

/// Why a server could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] treering_store::Error),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: Listen, cause: io::Error },
    #[error("cannot wait for clients: {0}")]
    Poll(#[from] io::Error),
    #[error("{} holds ZooKeeper's files, and cannot be served: {cause}", dir.display())]
    ZooKeeperFiles { dir: PathBuf, cause: treering_store::offline::Error },
    #[doc(hidden)]
    #[error("the configuration has no server.N lines for a cluster")]
    NotACluster,
    #[error(
        "{} is member {found}'s directory, but its myid says {number}. \
         Correct myid, or empty the directory but for that file", dir.display()
    )]
    OtherMember { dir: PathBuf, found: u64, number: u64 },
    #[error(
        "{} holds a member's log, but not the file `member` that says whose. \
         If the other members have a leader, empty the directory but for myid", .0.display()
    )]
    NoMemberFile(PathBuf),
    #[error(
        "{}: {cause}. If the other members have a leader, empty its directory but for myid", path.display()
    )]
    BadMemberFile { path: PathBuf, cause: Malformed },
    #[error("the log and the snapshots of {} are gone", .0.display())]
    FilesGone(PathBuf),
    #[error(
        "this directory holds data, and the other members have formed a cluster with other data. \
         Nothing was changed. To join them, move log/ and snapshots/ away"
    )]
    OtherState,
    #[error(transparent)]
    Mount(#[from] crate::MountError),
    #[error("{}: {cause}", path.display())]
    Token { path: PathBuf, cause: &'static str },
    #[error("cannot make the socket for commands in {}: {cause}", dir.display())]
    Control { dir: PathBuf, cause: io::Error },
    #[doc(hidden)]
    #[error(
        "no server with an admin port has run in {}; give its --data-dir or its --config", .0.display()
    )]
    NoAdminPort(PathBuf),
    #[doc(hidden)]
    #[error("cannot ask the server of {}: {cause}", dir.display())]
    Admin { dir: PathBuf, cause: crate::CallError },
    #[error("a member of a cluster cannot be a standby")]
    MemberAsStandby,
    #[error("cannot be a standby of {place}: {cause}")]
    Source { place: Place, cause: Box<StandbyError> },
    #[error("the forced promotion failed: {0}")]
    Forced(treering_store::offline::Error),
    #[error("consensus has failed: {0}")]
    Consensus(String),
}

impl From<treering_store::log::Error> for Error {
    fn from(error: treering_store::log::Error) -> Self {
        Self::Store(error.into())
    }
}

impl Error {
    /// Whether a store's files are wrong or missing.
    pub(crate) fn is_damage(&self) -> bool {
        matches!(self, Self::FilesGone(_))
            || matches!(self, Self::Store(error) if error.is_damage())
    }

    /// The message without its advice.
    pub(crate) fn brief(&self) -> String {
        if let Self::Store(error) = self { error.brief() } else { self.to_string() }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
