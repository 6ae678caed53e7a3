//! Why a command failed.

use std::io;
use std::path::PathBuf;

use treering_log::Error as LogError;
use treering_store::Error as StoreError;
use treering_store::offline::Error as OfflineError;

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Service(treering_service::Error),
    #[error(
        "{} cannot be used:{}",
        file.display(),
        causes.iter().map(|cause| format!("\n  {cause}")).collect::<String>()
    )]
    Config { file: PathBuf, causes: Vec<treering_service::ConfigError> },
    #[error(transparent)]
    Offline(#[from] OfflineError),
    #[error(transparent)]
    Remote(#[from] crate::remote::Error),
    #[error(transparent)]
    Lease(#[from] crate::lease::Error),
    #[error(transparent)]
    Failover(#[from] crate::failover::Error),
    #[error(transparent)]
    Bench(#[from] crate::bench::Error),
    #[error("{0}")]
    Usage(String),
    #[error("{} is damaged", .0.display())]
    Unsound(PathBuf),
    #[error("{0}")]
    Unhealthy(&'static str),
    #[error("the members were not changed: {0}")]
    Reconfig(treering_service::LinkError),
    #[error(transparent)]
    Standby(#[from] treering_service::StandbyError),
    #[error("no checkpoint was made for {from}: {cause}")]
    Checkpoint { from: String, cause: Box<treering_service::StandbyError> },
    #[error("cannot back up {from}: {cause}")]
    Backup { from: String, cause: Box<treering_service::BackupError> },
    #[error("cannot handle signals: {0}")]
    Signals(io::Error),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
}

impl From<LogError> for Error {
    fn from(error: LogError) -> Self {
        Self::Store(error.into())
    }
}

impl From<treering_service::Error> for Error {
    fn from(error: treering_service::Error) -> Self {
        if let treering_service::Error::Store(error) = error {
            Self::Store(error)
        } else {
            Self::Service(error)
        }
    }
}

impl Error {
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe)
    }

    /// 1 where the command ran and the answer is bad, and 2 where it could not run.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Unhealthy(_) => 1,
            Self::Lease(error) => error.exit_status(),
            Self::Remote(error) if error.is_refusal() => 1,
            Self::Failover(error) if error.is_finding() => 1,
            Self::Bench(error) if error.is_finding() => 1,
            _ if self.is_damage() => 1,
            _ => 2,
        }
    }

    pub fn is_damage(&self) -> bool {
        match self {
            Self::Unsound(_) => true,
            Self::Store(error) => error.is_damage(),
            Self::Backup { cause, .. } => cause.is_damage(),
            Self::Offline(cause)
            | Self::Service(treering_service::Error::ZooKeeperFiles { cause, .. }) => {
                cause.is_damage()
            }
            _ => false,
        }
    }
}
