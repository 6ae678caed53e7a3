//! What the commands that are ZooKeeper clients share: where the server is, who is asking, and the
//! session.

mod error;
mod parse;
mod watch;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use tokio::net::TcpStream;
use tokio::time::timeout;
use zookeeper_client::{Client, Connector, Error as ClientError, SaslOptions, TlsOptions};

use error::explain;
pub use error::{Error, is_lost_reply};
pub use parse::{duration, path};
pub use watch::Watch;

/// Holds `user:password`. No option does, since any user can read a command line.
const AUTH_VARIABLE: &str = "TREERING_AUTH";
/// How long to wait for what is only a courtesy: a session's end, or the reason for a failure.
const COURTESY: Duration = Duration::from_secs(1);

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
        value_parser = parse::servers
    )]
    pub server: String,
    /// How long the session outlives its connection. The server may choose otherwise
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = duration)]
    pub session_timeout: Duration,
    /// Accept a server that takes no writes and may be behind, such as a standby
    #[arg(long)]
    pub read_only: bool,
    /// A file that holds user:password. Without one, TREERING_AUTH may hold the same
    #[arg(long, env = "TREERING_AUTH_FILE", value_name = "FILE")]
    auth_file: Option<PathBuf>,
    /// Log in by SASL DIGEST-MD5, instead of the digest scheme
    #[arg(long)]
    pub sasl: bool,
    /// Use TLS, and trust the authorities in this PEM file
    #[arg(long, env = "TREERING_TLS_CA", value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
    /// A PEM file with the certificate to show
    #[arg(long, env = "TREERING_TLS_CERT", value_name = "FILE", requires = "tls_ca")]
    pub tls_cert: Option<PathBuf>,
    /// A PEM file with its key, unless the key is with the certificate
    #[arg(long, env = "TREERING_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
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

    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        self.server.split('/').next().unwrap_or_default().split(',')
    }

    pub fn chroot(&self) -> &str {
        self.server.find('/').map_or("/", |at| &self.server[at..])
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

    pub fn credentials(&self) -> Result<Option<(String, String)>, Error> {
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
        for host in self.hosts() {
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
