//! What can come between a standby and its source.

use std::path::PathBuf;
use std::time::Duration;

use treering_format::Malformed;

use crate::intercom::Gone;
use crate::{CallError, Place};

/// Why a source cannot be followed, or a promotion or a checkpoint failed. "It" is the source.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs)]
pub enum StandbyError {
    #[error(transparent)]
    Store(#[from] treering_store::Error),
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("what it sent cannot be read: {0}")]
    Malformed(#[from] Malformed),
    #[error("a URL needs its server's token: give --token-file, or set TREERING_TOKEN")]
    NoToken,
    #[error("it holds no store. If it has a dataLogDir, name that in standby.dataLogDir")]
    NoStore,
    #[error("it is a cluster member's; a cluster takes observers, not standbys")]
    Member,
    #[error("it is this very directory")]
    Itself,
    #[error(
        "it is another store than this directory holds. Nothing was changed; to copy it, start with an empty directory"
    )]
    OtherStore,
    #[error(
        "it has another history than this directory: one of them was restored, repaired or \
         promoted by force. Nothing was changed; to copy it, start with an empty directory"
    )]
    OtherHistory,
    #[error(
        "its entry {0} is missing, or is not the one that this directory has, so its files may have been \
         put back from a copy. Nothing was changed; to copy it, start with an empty directory"
    )]
    Diverged(u64),
    #[error("it is not the active: it is a standby, or a standby has taken over from it")]
    NotActive,
    #[error(
        "another standby has taken over from it, or has begun to; promote that one, or follow it"
    )]
    Taken,
    #[error(
        "it has entries that this directory lacks, so this one's files may have been put back from a copy"
    )]
    Ahead,
    #[error("its server did not {0}")]
    Unanswered(&'static str),
    #[error("its server refused the checkpoint, and says why in its own messages")]
    NotAdopted,
    #[error("{} holds a store of its own; give an empty directory", .0.display())]
    NotACopy(PathBuf),
    #[error(
        "no standby is running in {}: {cause}. Give the data directory of a server that was started with --standby-of",
        dir.display()
    )]
    NotRunning { dir: PathBuf, cause: std::io::Error },
    #[error("the server is stopping")]
    Stopping,
    #[error("the promotion was called off by a demotion")]
    CalledOff,
    #[error("a standby has taken over meanwhile")]
    Overtaken,
    #[error("cannot take over from {from}: {cause}.{}", if .cause.yields_to_force() { at_stake(*.zxid, *.lag) } else { String::new() })]
    NotPromoted { from: Place, cause: Box<Self>, zxid: Option<u64>, lag: Option<Duration> },
}

fn at_stake(zxid: Option<u64>, lag: Option<Duration>) -> String {
    let Some(zxid) = zxid else { return " This standby has no data yet".into() };
    let level = match lag {
        Some(lag) => format!("was last level with it {:.1} s ago", lag.as_secs_f64()),
        None => "has not been level with it since it started".into(),
    };
    format!(
        " This standby has every write up to zxid {zxid:#x}, and {level}. With --force, any write \
         that was acknowledged after that zxid is lost, and every session ends. First make sure that \
         the old active is stopped, and stays so"
    )
}

impl StandbyError {
    /// Whether a forced promotion goes ahead in spite of it.
    pub(super) fn yields_to_force(&self) -> bool {
        use treering_store::{Error::Log, log::Error::Full};
        !matches!(self, Self::Taken | Self::Store(Log(Full(_))))
    }

    /// Whether trying again cannot help.
    pub(super) fn is_final(&self) -> bool {
        use StandbyError::*;
        matches!(
            self,
            Call(CallError::Token)
                | NoToken
                | Member
                | Itself
                | OtherStore
                | OtherHistory
                | Diverged(_)
                | NotACopy(_)
                | Stopping
        )
    }
}

impl From<treering_store::log::Error> for StandbyError {
    fn from(error: treering_store::log::Error) -> Self {
        Self::Store(error.into())
    }
}

impl From<std::io::Error> for StandbyError {
    fn from(error: std::io::Error) -> Self {
        Self::Call(error.into())
    }
}

impl From<Gone> for StandbyError {
    fn from(_: Gone) -> Self {
        Self::Stopping
    }
}
