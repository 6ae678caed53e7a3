//! One connection with its session: frames out, frames in, and pings in between.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use rustls::client::Resumption;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{timeout, timeout_at};
use tokio_rustls::TlsConnector;
use treering_format::Malformed;
use treering_format::wire::{Connect, Read, Request, Response, split_frame, xid};

use super::Error;
use crate::remote::{self, Remote};

/// Each read has room for at least this much.
const READ_ROOM: usize = 8 << 10;

trait Stream: AsyncRead + AsyncWrite {}

impl<T: AsyncRead + AsyncWrite> Stream for T {}

pub struct Dialler {
    servers: Vec<String>,
    tls: Option<TlsConnector>,
    /// `user:password`.
    pub credentials: Option<String>,
    session_timeout: Duration,
    read_only: bool,
}

impl Dialler {
    pub fn new(remote: &Remote) -> Result<Self, Error> {
        if remote.sasl {
            return Err(Error::Usage("bench logs in by the digest scheme only, not by --sasl"));
        }
        Ok(Self {
            servers: remote.hosts().map(String::from).collect(),
            tls: tls_connector(remote)?,
            credentials: remote.credentials()?.map(|(user, password)| format!("{user}:{password}")),
            session_timeout: remote.session_timeout,
            read_only: remote.read_only,
        })
    }

    /// Opens a session. The clients take the servers in turn.
    pub async fn dial(&self, client: usize) -> Result<Link, Error> {
        let server = &self.servers[client % self.servers.len()];
        let connected = timeout(self.session_timeout, self.connect(server)).await;
        let stream = connected.unwrap_or_else(|late| Err(late.into()));
        let mut link = Link {
            stream: stream.map_err(|cause| Error::Connect { server: server.clone(), cause })?,
            output: Vec::new(),
            sent: 0,
            input: Vec::new(),
            taken: 0,
            asked: 0,
            answered: 0,
            patience: self.session_timeout,
            heard: Instant::now(),
        };
        let connect = Connect {
            last_zxid: 0,
            timeout_ms: self.session_timeout.as_millis() as i32,
            session: 0,
            password: &[0; 16],
            read_only: Some(self.read_only),
        };
        connect.encode(&mut link.output);
        let granted = timeout(self.session_timeout, link.granted_timeout()).await;
        link.patience = granted.ok().flatten().ok_or_else(|| Error::NoSession(server.clone()))?;
        if let Some(credentials) = &self.credentials {
            let (scheme, credentials) = (b"digest", credentials.as_bytes());
            link.encode(xid::AUTH, &Request::Auth { scheme, credentials });
        }
        Ok(link)
    }

    async fn connect(&self, server: &str) -> io::Result<Pin<Box<dyn Stream>>> {
        let socket = TcpStream::connect(server).await?;
        socket.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return Ok(Box::pin(socket)) };
        let host =
            server.rsplit_once(':').map_or(server, |(host, _)| host).trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(Box::pin(tls.connect(name, socket).await?))
    }
}

fn tls_connector(remote: &Remote) -> Result<Option<TlsConnector>, Error> {
    let Some(authorities) = &remote.tls_ca else { return Ok(None) };
    let certificates = |file| {
        CertificateDer::pem_slice_iter(remote::read(file)?.as_bytes())
            .collect::<Result<Vec<_>, _>>()
            .map_err(unusable)
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(authorities)?);
    let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().map_err(unusable)?;
    let config = config.with_root_certificates(roots);
    let mut config = match &remote.tls_cert {
        None => config.with_no_client_auth(),
        Some(own) => {
            let key = remote::read(remote.tls_key.as_ref().unwrap_or(own))?;
            let key = PrivateKeyDer::from_pem_slice(key.as_bytes());
            let key = key.map_err(unusable)?;
            let config = config.with_client_auth_cert(certificates(own)?, key);
            config.map_err(unusable)?
        }
    };
    // Each connection stands for another client.
    config.resumption = Resumption::disabled();
    Ok(Some(Arc::new(config).into()))
}

fn unusable(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Tls(cause.into())
}

pub struct Link {
    stream: Pin<Box<dyn Stream>>,
    output: Vec<u8>,
    sent: usize,
    input: Vec<u8>,
    taken: usize,
    /// The xids of the last request and of the last reply.
    asked: i32,
    answered: i32,
    /// The session's timeout.
    patience: Duration,
    heard: Instant,
}

/// What a server sends, other than answers to pings.
pub enum Message<'a> {
    Reply(Response<'a>),
    Event,
}

impl Link {
    /// Queues a request, which the next [`exchange`](Self::exchange) sends.
    #[inline]
    pub fn ask(&mut self, request: &Request<'_>) {
        self.asked = following(self.asked);
        self.encode(self.asked, request);
    }

    #[inline]
    fn encode(&mut self, xid: i32, request: &Request<'_>) {
        request.encode(xid, &mut self.output, |path, _| [path, b""]);
    }

    /// The next message of those that have come. Replies are checked to be in order.
    #[inline]
    pub fn next(&mut self) -> Result<Option<Message<'_>>, Error> {
        while let Some((body, _)) = split_frame(&self.input[self.taken..]) {
            self.taken += 4 + body.len();
            let response = Response::decode(body)?;
            match response.xid {
                xid::EVENT => return Ok(Some(Message::Event)),
                xid::AUTH if response.error != 0 => {
                    return Err(Error::Refused {
                        request: "the login".into(),
                        code: response.error,
                    });
                }
                xid::PING | xid::AUTH => {}
                xid if self.answered != self.asked && xid == following(self.answered) => {
                    self.answered = xid;
                    return Ok(Some(Message::Reply(response)));
                }
                _ => return Err(Malformed::Invalid("a reply is out of order").into()),
            }
        }
        Ok(None)
    }

    /// Sends what is queued. Returns the time once more has come, or by `until`.
    pub async fn exchange(&mut self, until: Option<Instant>) -> Result<Instant, Error> {
        let ping_at = Instant::now() + self.patience / 3;
        let deadline = until.map_or(ping_at, |until| until.min(ping_at));
        let received = timeout_at(deadline.into(), poll_fn(|cx| self.poll_exchange(cx))).await;
        let now = Instant::now();
        if let Ok(received) = received {
            self.heard = now;
            received?;
        } else if now >= self.heard + self.patience {
            return Err(Error::Silent(self.patience));
        } else if now >= self.heard + self.patience / 3 {
            self.encode(xid::PING, &Request::Read(Read::Ping));
        }
        Ok(now)
    }

    /// Ends the session, and its ephemeral nodes with it.
    pub async fn close(mut self) -> Result<(), Error> {
        self.ask(&Request::CloseSession);
        while self.answered != self.asked {
            self.exchange(None).await?;
            while self.next()?.is_some() {}
        }
        Ok(())
    }

    async fn granted_timeout(&mut self) -> Option<Duration> {
        loop {
            poll_fn(|cx| self.poll_exchange(cx)).await.ok()?;
            if let Some((body, _)) = split_frame(&self.input) {
                self.taken = 4 + body.len();
                let session = Response::connected(body).ok()?.0?;
                return Some(Duration::from_millis(session.timeout_ms.into()));
            }
        }
    }

    /// Reads even while it cannot write, since a server stops reading when its replies pile up.
    fn poll_exchange(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.sent < self.output.len()
            && let Poll::Ready(count) =
                self.stream.as_mut().poll_write(cx, &self.output[self.sent..])
        {
            self.sent += count?;
        }
        let _ = self.stream.as_mut().poll_flush(cx)?;
        if self.sent > self.output.len() / 2 {
            self.output.drain(..std::mem::take(&mut self.sent));
        }
        self.input.drain(..std::mem::take(&mut self.taken));
        self.input.reserve(READ_ROOM);
        let count =
            ready!(tokio_util::io::poll_read_buf(self.stream.as_mut(), cx, &mut self.input))?;
        if self.input.len() == self.input.capacity() {
            self.input.reserve(self.input.len());
        }
        let closed = || io::Error::new(ErrorKind::UnexpectedEof, "the server closed it");
        Poll::Ready(if count > 0 { Ok(()) } else { Err(closed()) })
    }
}

/// Negative xids are taken.
fn following(xid: i32) -> i32 {
    xid % i32::MAX + 1
}
