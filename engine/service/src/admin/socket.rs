//! The socket for commands in a data directory. Only the server's own user and root may use it.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use axum::Router;
use tokio::net::UnixListener;
use tokio::time::sleep;
use treering_format::names::CONTROL_SOCKET;

use super::door::converse;
use crate::ports::ACCEPT_RETRY;

/// The socket's name, which is removed when this is dropped.
pub(super) struct ControlSocket(PathBuf);

impl ControlSocket {
    /// The directory must be locked, so that a socket which is there already is a dead server's.
    pub fn bind(dir: &Path) -> io::Result<(Self, UnixListener)> {
        let path = dir.join(CONTROL_SOCKET);
        let _ = fs::remove_file(&path);
        let listener = UnixListener::bind(Self::address(&File::open(dir)?))?;
        Ok((Self(path), listener))
    }

    /// An address has room for about a hundred bytes, and the directory's own path may be longer.
    pub fn address(dir: &File) -> String {
        format!("/proc/self/fd/{}/{CONTROL_SOCKET}", dir.as_raw_fd())
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

pub(super) async fn serve_socket(listener: UnixListener, routes: Router) {
    let own = rustix::process::geteuid().as_raw();
    loop {
        match listener.accept().await {
            Ok((socket, _))
                if socket.peer_cred().is_ok_and(|peer| [own, 0].contains(&peer.uid())) =>
            {
                tokio::spawn(converse(socket, routes.clone()));
            }
            Ok(_) => {}
            Err(_) => sleep(ACCEPT_RETRY).await,
        }
    }
}
