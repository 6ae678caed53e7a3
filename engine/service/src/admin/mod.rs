//! The operator's way in: HTTP on the admin port and on a socket in the data directory.
//!
//! It has a thread of its own, and reaches the tree only through the [`Intercom`].

mod client;
mod door;
mod local;
mod pieces;
mod socket;
mod token;

use std::net::SocketAddr;
use std::path::Path;

use axum::Router;
use tokio::sync::oneshot;
use treering_format::names::FileName;
use treering_store::log::disk::Access;

pub use client::CallError;
pub(crate) use client::{Client, Target};
pub(crate) use door::{HasToken, refusal};
pub use local::LocalAdmin;
pub(crate) use pieces::{Pieces, read_pieces, send_pieces};
pub use token::Token;

use crate::intercom::Intercom;
use crate::listener::{Bound, reachable};
use crate::monitor::Lookout;
use crate::threads::{new_runtime, spawn};
use crate::{Config, Error, Result};
use socket::ControlSocket;

/// Dropping it closes its port and its socket.
pub(crate) struct Admin {
    pub address: Option<SocketAddr>,
    _socket: Option<ControlSocket>,
    _open: oneshot::Sender<()>,
}

impl Admin {
    /// Besides the monitor's routes, serves `on_port` to those who have the token, and any
    /// `on_socket` to the server's own user.
    pub fn start(
        config: &Config,
        intercom: Intercom,
        on_port: Router,
        on_socket: Option<Router>,
    ) -> Result<Self> {
        let runtime = new_runtime()?;
        let entered = runtime.enter();
        let port = open_port(config)?;
        let address = port.as_ref().map(|(listener, _)| listener.local_addr()).transpose()?;
        if let Some((listener, token)) = port {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            let lookout = Lookout::new(config, intercom);
            let guarded = on_port.merge(lookout.guarded_routes());
            runtime.spawn(door::serve_port(listener, token, lookout.open_routes(), guarded));
        }
        if let Err(error) = publish(config, address) {
            tracing::info!("`treering admin` will not find the admin port: {error}");
        }
        let serve_socket = |dir: &Path, routes| {
            let (socket, listener) = ControlSocket::bind(dir)
                .map_err(|cause| Error::Control { dir: dir.into(), cause })?;
            runtime.spawn(socket::serve_socket(listener, routes));
            Ok::<_, Error>(socket)
        };
        let socket = on_socket.map(|routes| serve_socket(&config.data_dir, routes)).transpose()?;
        drop(entered);

        let (open, closed) = oneshot::channel();
        if address.is_some() || socket.is_some() {
            spawn("admin", move || {
                let _ = runtime.block_on(closed);
                runtime.shutdown_background();
            })?;
        }
        Ok(Self { address, _socket: socket, _open: open })
    }
}

/// Leaves the address in the data directory. It counts only while the server runs, so it is not synced.
fn publish(config: &Config, address: Option<SocketAddr>) -> Result<()> {
    let dir = config.store.log.platform.directory(&config.data_dir);
    let Some(address) = address.map(reachable) else {
        return Ok(dir.remove(FileName::AdminAddress)?);
    };
    Ok(dir
        .open(FileName::AdminAddress, Access::Create)?
        .write(format!("{address}\n").as_bytes(), 0)?)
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
