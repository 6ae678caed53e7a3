//! Why `treering lease` failed.

use std::io;

use treering_format::tree::ANY_HOLDER;
use zookeeper_client::Error as ClientError;

use crate::output::escape::to_word;
use crate::remote;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Remote(#[from] remote::Error),
    #[error("{0} has no leases. It must be a treering server, named without a chroot")]
    Unsupported(String),
    #[error("{path} is leased to {holder}")]
    Taken { path: String, holder: String },
    #[error("{path} is not leased{}", holder.as_ref().map_or(String::new(), |name| format!(" to {name}")))]
    NotHeld { path: String, holder: Option<String> },
    #[error(
        "{0} cannot be leased here. A router refuses a path that is on another store or in a mount \
         with a root: name that store's servers, and the path that the node has there"
    )]
    Elsewhere(String),
    #[error(
        "{0} has too many leases in a row that you may not read. List a longer prefix, or one holder's"
    )]
    TooManyHidden(String),
    #[error("there is no holder {0}: it was never made, was released, or passed its hard limit")]
    NoHolder(String),
    #[error("there is a holder {0} already")]
    HolderExists(String),
    #[error("the holder {0} has another secret, or belongs to a session")]
    NotTheHolder(String),
    #[error("{0}, so the command was stopped")]
    Lost(Box<Error>),
    #[error("no renewal was acknowledged in time")]
    Silence,
    #[error("the command was not run: {0}")]
    NotRun(Box<Error>),
    #[error("cannot {doing}: {cause}")]
    Process { doing: String, cause: io::Error },
    #[error("the command ended with status {0}")]
    Exited(u8),
}

impl Error {
    /// Whether the server answered no.
    pub fn is_refusal(&self) -> bool {
        match self {
            Self::Remote(error) => error.is_refusal(),
            Self::Taken { .. } | Self::NotHeld { .. } => true,
            Self::NoHolder(_) | Self::HolderExists(_) | Self::NotTheHolder(_) => true,
            _ => false,
        }
    }

    pub fn exit_status(&self) -> u8 {
        /// `EX_TEMPFAIL`, which few commands use for themselves.
        const TRY_LATER: u8 = 75;
        match self {
            Self::Exited(status) => *status,
            Self::Lost(_) | Self::NotRun(_) => TRY_LATER,
            _ if self.is_refusal() => 1,
            _ => 2,
        }
    }

    pub(super) fn about_holder(name: &str, cause: ClientError) -> Self {
        match cause {
            ClientError::NoNode => Self::NoHolder(name.into()),
            ClientError::NoAuth => Self::NotTheHolder(name.into()),
            cause => remote::Error::at(name)(cause).into(),
        }
    }

    pub(super) fn about_lease(holder: &[u8], path: &str, cause: ClientError) -> Self {
        match cause {
            ClientError::NoNode | ClientError::BadVersion => Self::NotHeld {
                path: path.into(),
                holder: (holder != ANY_HOLDER).then(|| to_word(holder)),
            },
            cause => remote::Error::at(path)(cause).into(),
        }
    }
}
