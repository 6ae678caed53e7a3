//! The way to the other members. A simulation replaces it.

use std::io;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

/// An idle link to a machine that has vanished is closed some while after this.
const KEEPALIVE: Duration = Duration::from_secs(30);

pub(super) trait Duplex: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Duplex for T {}

pub(super) type Stream = Box<dyn Duplex>;

pub(super) trait Network {
    fn connect<'a>(&'a self, host: &'a str, port: u16) -> LocalBoxFuture<'a, io::Result<Stream>>;
    fn accept(&self) -> LocalBoxFuture<'_, io::Result<Stream>>;
}

/// A tool has no listener.
pub(super) struct Tcp(pub Option<TcpListener>);

impl Network for Tcp {
    fn connect<'a>(&'a self, host: &'a str, port: u16) -> LocalBoxFuture<'a, io::Result<Stream>> {
        Box::pin(async move { prepare(TcpStream::connect((host, port)).await?) })
    }

    fn accept(&self) -> LocalBoxFuture<'_, io::Result<Stream>> {
        Box::pin(async {
            prepare(self.0.as_ref().ok_or(io::ErrorKind::Unsupported)?.accept().await?.0)
        })
    }
}

fn prepare(socket: TcpStream) -> io::Result<Stream> {
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    Ok(Box::new(socket))
}
