//! A server for ZooKeeper's clients.
//!
//! One thread owns the sockets, the tree and the log, so a write goes from a socket to the disk and
//! back with no hand-off. Follow one through `station`, `client::intake`, `client::write` and, once
//! it is durable, `client::release`.

mod admin;
mod auth;
mod client;
mod config;
mod error;
mod excuse;
mod intercom;
mod listener;
mod monitor;
mod pace;
mod ports;
mod quorum;
mod route;
mod server;
mod standby;
mod station;
mod stats;
mod tls;
mod words;

pub use admin::{CallError, LocalAdmin, Token};
pub use config::{AdminPort, Config, ConfigError, Listen, Place, Remark, Standby};
pub use error::Error;
use error::Result;
pub use quorum::{Cluster, LinkError};
pub use route::{Flaw, Mount, MountError, Router, Table};
pub use server::{Server, Stopper};
pub use standby::{
    BackedUp, BackupError, Checkpointed, Keep, StandbyError, back_up, checkpoint, demote, promote,
};
