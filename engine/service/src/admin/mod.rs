//! The operator's way in: HTTP on the admin port and on a socket in the data directory.
//!
//! It has a thread of its own, and reaches the tree only through the [`Intercom`](crate::intercom::Intercom).

mod client;
mod door;
mod pieces;
mod token;

use std::net::SocketAddr;
use std::path::Path;

use axum::Router;
use tokio::runtime;
use tokio::sync::oneshot;

pub use client::CallError;
pub(crate) use client::{Client, Target};
pub(crate) use pieces::{Pieces, read_pieces, send_pieces};
pub use token::Token;

use crate::listener::Bound;
use crate::{Config, Error, Result};
use door::ControlSocket;

/// Dropping it closes its port and its socket.
pub(crate) struct Admin {
    pub address: Option<SocketAddr>,
    _socket: Option<ControlSocket>,
    _open: oneshot::Sender<()>,
}

impl Admin {
    /// Serves `on_port` to those who have the token, and any `on_socket` to the server's own user.
    pub fn start(config: &Config, on_port: Router, on_socket: Option<Router>) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let entered = runtime.enter();
        let port = open_port(config)?;
        let address = port.as_ref().map(|(listener, _)| listener.local_addr()).transpose()?;
        if let Some((listener, token)) = port {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            runtime.spawn(door::serve_port(listener, token, on_port));
        }
        let serve_socket = |dir: &Path, routes| {
            let (socket, listener) = ControlSocket::bind(dir)
                .map_err(|cause| Error::Control { dir: dir.into(), cause })?;
            runtime.spawn(door::serve_socket(listener, routes));
            Ok::<_, Error>(socket)
        };
        let socket = on_socket.map(|routes| serve_socket(&config.data_dir, routes)).transpose()?;
        drop(entered);

        let (open, closed) = oneshot::channel();
        if address.is_some() || socket.is_some() {
            std::thread::Builder::new().name("treering-admin".into()).spawn(move || {
                let _ = runtime.block_on(closed);
                runtime.shutdown_background();
            })?;
        }
        Ok(Self { address, _socket: socket, _open: open })
    }
}

/// A server that was not asked for this port does without it rather than not start.
fn open_port(config: &Config) -> Result<Option<(std::net::TcpListener, Token)>> {
    let Some(admin) = &config.admin else { return Ok(None) };
    let opened = Bound::new(&mut admin.listen.clone()).and_then(Bound::listen).and_then(|port| {
        let token = admin.token.clone().map_or_else(|| Token::of_server(config), Ok)?;
        Ok((port, token))
    });
    match opened {
        Err(error) if !admin.is_required => {
            tracing::info!("there is no admin port (admin.serverPort): {error}");
            Ok(None)
        }
        opened => opened.map(Some),
    }
}
