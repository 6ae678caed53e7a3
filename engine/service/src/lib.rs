//! A server for ZooKeeper's clients. It needs Linux.
//!
//! ```
//! use std::io::{Read, Write};
//!
//! use treering_service::{Config, Listen, Server};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # let dir = scratch.path();
//! let mut config = Config::default();
//! config.data_dir = dir.into();
//! config.listen = Some(Listen { host: Some("127.0.0.1".into()), port: 0 });
//! config.admin = None;
//!
//! let server = Server::start(config)?;
//! let ((address, _), stopper) = (server.addresses()?[0], server.stopper());
//! let client = std::thread::spawn(move || {
//!     let (mut socket, mut answer) = (std::net::TcpStream::connect(address)?, String::new());
//!     socket.write_all(b"ruok")?;
//!     socket.read_to_string(&mut answer)?;
//!     stopper.stop();
//!     std::io::Result::Ok(answer)
//! });
//! server.run()?; // Until it is stopped.
//! assert_eq!(client.join().unwrap()?, "imok");
//! # Ok(())
//! # }
//! ```
//!
//! [`Config`] makes the server a standby or a member of a cluster. A [`Router`] serves one namespace
//! from many stores.
//!
//! What these pages show is the supported API. The crate also exports, hidden from them, what only
//! the `treering` program needs. That may change in any release.
//!
//! One thread owns the sockets, the tree and the log, so a write goes from a socket to the disk and
//! back with no hand-off. Follow one through `station`, `client::intake`, `client::write` and, once
//! it is durable, `client::release`.

mod admin;
mod auth;
mod client;
mod complaints;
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
mod threads;
mod tls;
mod words;

pub use admin::{CallError, Token};
pub use config::{AdminPort, Config, ConfigError, Listen, Place, Remark, Standby};
pub use error::Error;
use error::Result;
pub use route::{Flaw, Mount, MountError, Router, Table};
pub use server::{Server, Stopper};
pub use standby::StandbyError;
#[doc(hidden)]
pub use {
    admin::LocalAdmin,
    listener::reachable,
    quorum::{Cluster, LinkError},
    standby::{BackedUp, BackupError, Checkpointed, Keep, back_up, checkpoint, demote, promote},
};
