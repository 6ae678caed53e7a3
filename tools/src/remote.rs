//! What the commands that are ZooKeeper clients share: where the server is, who is asking, and the
//! session.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use jiff::SignedDuration;
use tokio::net::TcpStream;
use tokio::time::timeout;
use zookeeper_client::{
    AddWatchMode, Client, Connector, Error as ClientError, EventType, PersistentWatcher,
    SaslOptions, SessionState, TlsOptions, WatchedEvent,
};

/// Holds `user:password`. No option does, since any user can read a command line.
const AUTH_VARIABLE: &str = "TREERING_AUTH";
/// How long to wait for what is only a courtesy: a session's end, or the reason for a failure.
const COURTESY: Duration = Duration::from_secs(1);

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

fn explain(error: &ClientError) -> String {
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

/// The options of every command that is a client.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Remote {
    /// The servers, treering's or ZooKeeper's, and perhaps a node to take as the root
    #[arg(
        short,
        long,
        env = "TREERING_SERVER",
        default_value = "127.0.0.1:2181",
        value_name = "HOST:PORT[,...][/CHROOT]",
        value_parser = servers
    )]
    pub server: String,
    /// How long the session outlives its connection. The server may choose otherwise
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = duration)]
    pub session_timeout: Duration,
    /// Accept a server that takes no writes and may be behind, such as a standby
    #[arg(long)]
    read_only: bool,
    /// A file that holds user:password. Without one, TREERING_AUTH may hold the same
    #[arg(long, env = "TREERING_AUTH_FILE", value_name = "FILE")]
    auth_file: Option<PathBuf>,
    /// Log in by SASL DIGEST-MD5, instead of the digest scheme
    #[arg(long)]
    sasl: bool,
    /// Use TLS, and trust the authorities in this PEM file
    #[arg(long, env = "TREERING_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// A PEM file with the certificate to show
    #[arg(long, env = "TREERING_TLS_CERT", value_name = "FILE", requires = "tls_ca")]
    tls_cert: Option<PathBuf>,
    /// A PEM file with its key, unless the key is with the certificate
    #[arg(long, env = "TREERING_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl Remote {
    /// Does `work` in a session of its own, and ends that.
    pub fn run<T, E: From<Error>>(
        &self,
        work: impl AsyncFnOnce(&Client) -> Result<T, E>,
    ) -> Result<T, E> {
        block_on(async {
            let client = self.connect().await?;
            let result = work(&client).await;
            close(client).await;
            result
        })
    }

    /// Opens a session, trying each server once. It then moves between them by itself.
    pub async fn connect(&self) -> Result<Client, Error> {
        self.connect_by(self.connector()?).await
    }

    /// The same, but it moves on from a server that has been silent for `silence`.
    pub async fn connect_leaving_silence_after(&self, silence: Duration) -> Result<Client, Error> {
        self.connect_by(self.connector()?.with_connection_timeout(silence)).await
    }

    pub fn has_credentials(&self) -> bool {
        matches!(self.credentials(), Ok(Some(_)))
    }

    async fn connect_by(&self, connector: Connector) -> Result<Client, Error> {
        let connected = match self.tls_ca {
            Some(_) => connector.secure_connect(&self.server).await,
            None => connector.connect(&self.server).await,
        };
        let cause = match connected {
            Ok(client) => return Ok(client),
            Err(ClientError::NoHosts | ClientError::Timeout) => self.diagnose().await,
            Err(other) => explain(&other),
        };
        Err(Error::Connect { servers: self.server.clone(), cause })
    }

    fn connector(&self) -> Result<Connector, Error> {
        let mut connector = Client::connector()
            .with_session_timeout(self.session_timeout)
            .with_readonly(self.read_only)
            .with_fail_eagerly();
        connector = match (self.credentials()?, self.sasl) {
            (Some((user, password)), true) => {
                connector.with_sasl(SaslOptions::digest_md5(user, password))
            }
            (Some((user, password)), false) => {
                connector.with_auth("digest", format!("{user}:{password}").as_bytes())
            }
            (None, true) => return Err(Error::SaslWithoutCredentials),
            (None, false) => connector,
        };
        let Some(authorities) = &self.tls_ca else { return Ok(connector) };
        let not_pem = |file: &Path, cause| Error::Pem { file: file.into(), cause };
        let mut tls = TlsOptions::new()
            .with_pem_ca(&read(authorities)?)
            .map_err(|cause| not_pem(authorities, cause))?;
        if let Some(certificate) = &self.tls_cert {
            let key = self.tls_key.as_ref().unwrap_or(certificate);
            tls = tls
                .with_pem_identity(&read(certificate)?, &read(key)?)
                .map_err(|cause| not_pem(key, cause))?;
        }
        Ok(connector.with_tls(tls))
    }

    fn credentials(&self) -> Result<Option<(String, String)>, Error> {
        let (text, source) = match (&self.auth_file, env::var_os(AUTH_VARIABLE)) {
            (Some(file), _) => (read(file)?, file.display().to_string()),
            (None, Some(text)) if !text.is_empty() => {
                (text.into_string().unwrap_or_default(), AUTH_VARIABLE.into())
            }
            (None, _) => return Ok(None),
        };
        match text.trim().split_once(':') {
            Some((user, password)) if !user.is_empty() && text.trim().lines().count() == 1 => {
                Ok(Some((user.into(), password.into())))
            }
            _ => Err(Error::Credentials(source)),
        }
    }

    /// The library says only that no server would do, so this dials them again to learn why.
    async fn diagnose(&self) -> String {
        let mut failure = io::Error::from(io::ErrorKind::TimedOut);
        for host in self.server.split('/').next().unwrap_or_default().split(',') {
            match timeout(COURTESY, TcpStream::connect(host)).await {
                Ok(Ok(_)) => {
                    let mismatch = match self.tls_ca {
                        Some(_) => "not speak TLS, or one side may distrust the other",
                        None => "want TLS",
                    };
                    return format!(
                        "{host} takes connections but gives no session. It may be a standby, \
                         have no leader, or {mismatch}"
                    );
                }
                Ok(Err(error)) => failure = error,
                Err(_) => {}
            }
        }
        failure.to_string()
    }
}

/// A persistent watch that lasts as long as its session. The library's own, in 0.11, is not sent
/// again on a new connection, and panics if it is asked after the session's end.
pub struct Watch {
    client: Client,
    path: String,
    mode: AddWatchMode,
    watcher: Result<PersistentWatcher, ClientError>,
    /// A reconnection that is told of once the server has the watch again.
    reconnection: Option<WatchedEvent>,
}

impl Watch {
    pub async fn new(client: &Client, path: &str, mode: AddWatchMode) -> Result<Self, ClientError> {
        let watcher = Ok(client.watch(path, mode).await?);
        Ok(Self { client: client.clone(), path: path.into(), mode, watcher, reconnection: None })
    }

    /// The next change, or the connection's coming or going. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<WatchedEvent, ClientError> {
        loop {
            if let Some(event) = self.reconnection.clone() {
                // The first watcher gets the events, so the second is not kept.
                match self.client.watch(&self.path, self.mode).await {
                    Err(error) if is_lost_reply(&error) => continue,
                    result => drop(result?),
                }
                self.reconnection = None;
                return Ok(event);
            }
            let event = self.watcher.as_mut().map_err(|end| end.clone())?.changed().await;
            match (event.event_type, event.session_state) {
                (_, SessionState::AuthFailed) => self.watcher = Err(ClientError::AuthFailed),
                (_, end) if end.is_terminated() => self.watcher = Err(ClientError::SessionExpired),
                (EventType::Session, state) if state != SessionState::Disconnected => {
                    self.reconnection = Some(event);
                }
                _ => return Ok(event),
            }
        }
    }
}

/// Runs `work` on this thread.
pub fn block_on<T, E: From<Error>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(Error::Runtime)?;
    let result = runtime.block_on(work);
    // Dropping it would wait for a look-up of a name that nobody wants any more.
    runtime.shutdown_background();
    result
}

/// Ends a session now, and its ephemeral nodes with it. `client` must be its last handle.
pub async fn close(client: Client) {
    let mut states = client.state_watcher();
    drop(client);
    let ended = async {
        while !states.state().is_terminated() {
            states.changed().await;
        }
    };
    let _ = timeout(COURTESY, ended).await;
}

pub fn read(file: &Path) -> Result<String, Error> {
    let text =
        fs::read_to_string(file).map_err(|cause| Error::Read { file: file.into(), cause })?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// A connect string, without stray spaces and with every port spelt out.
fn servers(text: &str) -> Result<String, String> {
    let (hosts, root) = text.split_at(text.find('/').unwrap_or(text.len()));
    if root.starts_with("//") {
        return Err("give HOST:PORT, not a URL".into());
    }
    let with_port = |host: &str| match host.rsplit_once(':').filter(|_| !host.ends_with(']')) {
        None if !host.is_empty() => Ok(format!("{host}:2181")),
        Some((name, port)) if !name.is_empty() && matches!(port.parse::<u16>(), Ok(1..)) => {
            Ok(host.into())
        }
        _ => Err(format!("{host:?} is not HOST:PORT")),
    };
    let hosts: Vec<_> = hosts.split(',').map(str::trim).map(with_port).collect::<Result<_, _>>()?;
    let root = if root.is_empty() { String::new() } else { path(root.trim())? };
    Ok(hosts.join(",") + &root)
}

/// A node's path. It may end in a slash, as a directory's may.
pub fn path(text: &str) -> Result<String, String> {
    let path = text.strip_suffix('/').filter(|rest| rest.len() > 1).unwrap_or(text);
    match treering_format::tree::path::is_valid(path.as_bytes()) {
        true => Ok(path.into()),
        false if !path.starts_with('/') => Err("a path starts with /".into()),
        false => Err("a name in it is empty, . or .., or has a character that none may".into()),
    }
}

/// A length of time with its unit, from a millisecond to what the protocol's 31 bits of them hold.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text.trim().to_ascii_lowercase().parse::<SignedDuration>();
    let length = parsed.map_err(|_| "give a number with its unit, such as 500ms, 10s or 2m")?;
    match i32::try_from(length.as_millis()) {
        Ok(1..) => Ok(length.unsigned_abs()),
        _ => Err("give from 1ms to 596h".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_may_be_typed_loosely_but_not_wrongly() {
        assert_eq!(servers(" a, b:7 ,[::1]/app/ ").unwrap(), "a:2181,b:7,[::1]:2181/app");
        for wrong in ["", "a,,b", "a:0", "a:x", ":1", "zk://a:1", "a:1/x//y"] {
            assert!(servers(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_duration_has_a_unit_and_bounds() {
        assert_eq!(duration("1.5S"), Ok(Duration::from_millis(1500)));
        for wrong in ["10", "0s", "-1s", "1000h", "soon"] {
            assert!(duration(wrong).is_err(), "{wrong}");
        }
    }
}
