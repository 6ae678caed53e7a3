//! Why a client's command failed.

use std::io;
use std::path::PathBuf;

use zookeeper_client::Error as ClientError;

use super::AUTH_VARIABLE;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", file.display())]
    Read { file: PathBuf, cause: io::Error },
    #[error("{0} must hold one line, user:password")]
    Credentials(String),
    #[error("--sasl needs --auth-file or {AUTH_VARIABLE}")]
    SaslWithoutCredentials,
    #[error("{} is not the PEM file that TLS needs: {cause}", file.display())]
    Pem { file: PathBuf, cause: ClientError },
    #[error("cannot connect to {servers}: {cause}")]
    Connect { servers: String, cause: String },
    #[error("{path}: {}", explain(cause))]
    Request { path: String, cause: ClientError },
    #[error("cannot start: {0}")]
    Runtime(io::Error),
}

impl Error {
    /// For `map_err`, on a request about `path`.
    pub fn at<E: Into<ClientError>>(path: &str) -> impl FnOnce(E) -> Self {
        move |cause| Self::Request { path: path.into(), cause: cause.into() }
    }

    /// Whether the server answered no, because of what its tree holds.
    pub fn is_refusal(&self) -> bool {
        use ClientError::*;
        let Self::Request { cause, .. } = self else { return false };
        matches!(
            cause,
            NoNode
                | NodeExists
                | NotEmpty
                | BadVersion
                | NoAuth
                | NoChildrenForEphemerals
                | QuotaExceeded
        )
    }
}

/// Whether the connection broke under a request, which may or may not have been carried out. The
/// session lives on, and the next request waits for a new connection.
pub fn is_lost_reply(error: &ClientError) -> bool {
    // The library reports a reset or a silent connection by a message alone. A session "moves" when
    // a server that was paused takes up an old attempt to connect, and the live connection is closed.
    matches!(
        error,
        ClientError::ConnectionLoss | ClientError::Custom(_) | ClientError::SessionMoved
    )
}

pub(super) fn explain(error: &ClientError) -> String {
    match error {
        ClientError::NoNode => "no such node",
        ClientError::NodeExists => "the node exists already",
        ClientError::NotEmpty => "the node has children",
        ClientError::BadVersion => "the node has another version",
        ClientError::NoAuth => "permission denied",
        ClientError::NoChildrenForEphemerals => "an ephemeral node cannot have children",
        ClientError::QuotaExceeded => "a quota would be exceeded",
        ClientError::NotReadOnly => "this server takes no writes",
        ClientError::AuthFailed => "the server wants other credentials",
        ClientError::Unimplemented => "this server does not have that turned on",
        &ClientError::BadArguments(&"server error") => "the server does not allow that",
        ClientError::BadArguments(reason) => reason,
        lost if is_lost_reply(lost) => "the connection broke, so the outcome is not known",
        other => return other.to_string(),
    }
    .into()
}
