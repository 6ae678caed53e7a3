//! Calls a server's admin port or its control socket, and blocks for the answer.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::{Method, Request, StatusCode, header};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::socket::ControlSocket;
use super::{Pieces, Token, read_pieces};
use crate::threads::new_runtime;

/// Far above any answer that does not come in pieces.
const MAX_ANSWER: usize = 16 << 20;

/// Why a server did not do what it was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// There was no answer.
    #[error("{0}")]
    Unreachable(#[from] io::Error),
    /// It wants another token.
    #[error(
        "it does not take this token; give the one in its admin-token, or in its admin.tokenFile"
    )]
    Token,
    /// It said why not.
    #[error("{0}")]
    Refused(String),
}

pub(crate) enum Target {
    /// The server that has this data directory.
    Socket(PathBuf),
    Port {
        host: String,
        port: u16,
        is_secure: bool,
        token: Token,
    },
}

pub(crate) struct Client {
    target: Target,
    tls: Option<TlsConnector>,
}

impl Client {
    pub fn new(target: Target) -> Self {
        let tls = match &target {
            Target::Port { is_secure: true, token, .. } => Some(token.tls().client.into()),
            _ => None,
        };
        Self { target, tls }
    }

    /// Makes a request with the body that `make` gives, and returns the whole answer.
    pub fn call(
        &self,
        (method, path): (Method, &str),
        patience: Duration,
        make: impl FnOnce() -> Body,
    ) -> Result<Vec<u8>, CallError> {
        let whole = async { Ok(read_all(self.ask(method, path, make()).await?).await?) };
        let runtime = new_runtime()?;
        let answer = runtime.block_on(within(patience, whole));
        runtime.shutdown_background();
        answer
    }

    /// Gets an answer that comes in pieces.
    pub fn fetch(&self, path: &str, patience: Duration) -> Result<Pieces<io::Error>, CallError> {
        let runtime = new_runtime()?;
        let body =
            runtime.block_on(within(patience, self.ask(Method::GET, path, Body::empty())))?;
        Ok(read_pieces(body, patience, move |wait| runtime.block_on(wait)))
    }

    async fn ask(&self, method: Method, path: &str, body: Body) -> Result<Body, CallError> {
        let request = Request::builder().method(method).uri(path);
        let (request, sender) = match &self.target {
            Target::Socket(dir) => {
                let dir = std::fs::File::open(dir)?;
                let socket = UnixStream::connect(ControlSocket::address(&dir)).await?;
                (request.header(header::HOST, "localhost"), open(socket).await)
            }
            Target::Port { host, port, token, .. } => {
                let socket = TcpStream::connect((host.trim_matches(['[', ']']), *port)).await?;
                socket.set_nodelay(true)?;
                let sender = match &self.tls {
                    Some(tls) => open(secure(tls, socket).await?).await,
                    None => open(socket).await,
                };
                let request = request.header(header::HOST, format!("{host}:{port}"));
                (
                    request.header(header::AUTHORIZATION, format!("Bearer {}", token.expose())),
                    sender,
                )
            }
        };
        let request = request.body(body).map_err(io::Error::other)?;
        let response = sender?.send_request(request).await.map_err(io::Error::other)?;
        let (status, body) = (response.status(), Body::new(response.into_body()));
        match status {
            StatusCode::OK => Ok(body),
            StatusCode::UNAUTHORIZED => Err(CallError::Token),
            StatusCode::CONFLICT => {
                let why = String::from_utf8_lossy(&read_all(body).await?).into_owned();
                Err(CallError::Refused(why.replace(char::is_control, " ")))
            }
            _ => Err(CallError::Refused(format!("it answers {status}; is that an admin port?"))),
        }
    }
}

async fn within<T>(
    patience: Duration,
    work: impl Future<Output = Result<T, CallError>>,
) -> Result<T, CallError> {
    let silent = |_| io::Error::new(ErrorKind::TimedOut, format!("no answer in {patience:?}"));
    timeout(patience, work).await.map_err(silent)?
}

async fn secure(
    tls: &TlsConnector,
    socket: TcpStream,
) -> Result<impl AsyncRead + AsyncWrite + use<>, CallError> {
    let unnamed = ServerName::from(socket.peer_addr()?.ip());
    tls.connect(unnamed, socket).await.map_err(|error| {
        match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(_)) => CallError::Token,
            _ => error.into(),
        }
    })
}

async fn open(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> io::Result<http1::SendRequest<Body>> {
    let (sender, connection) =
        http1::handshake(TokioIo::new(socket)).await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    Ok(sender)
}

async fn read_all(body: Body) -> io::Result<Vec<u8>> {
    to_bytes(body, MAX_ANSWER).await.map(Vec::from).map_err(io::Error::other)
}
