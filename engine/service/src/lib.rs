//! A server for ZooKeeper's clients.
//!
//! One thread owns the sockets, the tree and the log, so a write goes from a socket to the disk and
//! back with no hand-off. Follow one through `station`, `client::intake`, `client::write` and, once
//! it is durable, `client::release`.

mod auth;
mod client;
mod config;
mod error;
mod listener;
mod pace;
mod ports;
mod quorum;
mod route;
mod server;
mod station;
mod stats;
mod tls;
mod words;

pub use config::{Config, ConfigError, Listen, Remark};
pub use error::Error;
use error::Result;
pub use quorum::{Cluster, LinkError};
pub use route::{Flaw, Mount, MountError, Router, Table};
pub use server::{Server, Stopper};
