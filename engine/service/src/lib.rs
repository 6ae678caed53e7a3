//! A server for ZooKeeper's clients.
//!
//! One thread owns the sockets, the tree and the log, so a write goes from a socket to the disk and
//! back with no hand-off. Follow one through `server`, `client::intake`, `client::write` and, once
//! it is durable, `client::release`.

mod auth;
mod client;
mod config;
mod listener;
mod pace;
mod server;
mod stats;
mod tls;
mod words;

use std::io;

pub use config::{Config, ConfigError, Listen, Remark};
pub use server::{Server, Stopper};

/// Why a server could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] treering_store::Error),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: Listen, cause: io::Error },
    #[error("cannot wait for clients: {0}")]
    Poll(#[from] io::Error),
    #[error("{} holds ZooKeeper's files, and cannot be served: {cause}", dir.display())]
    ZooKeeperFiles { dir: std::path::PathBuf, cause: treering_store::offline::Error },
}

type Result<T, E = Error> = std::result::Result<T, E>;
