//! A durable log, fuzzy snapshots, recovery and purging around any state machine.
//!
//! [`TreeStore`] is ZooKeeper's tree of nodes, inside your program:
//!
//! ```
//! use treering_store::tree::{Create, TreeStore};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # let dir = scratch.path();
//! let tree = TreeStore::open(dir)?;
//! tree.create("/leader", b"oak", Create::PERSISTENT).wait()?; // Durable when it returns.
//! let (data, stat) = tree.get("/leader")?;
//! assert_eq!(data, b"oak");
//! tree.set("/leader", b"ash", Some(stat.version)).wait()?;
//! # Ok(())
//! # }
//! ```
//!
//! For a state of your own, implement [`StateMachine`] and open a [`Store`]; `examples/kv.rs` does.
//! Both are shared between threads. A program with an event loop can own an [`Engine`] instead.
//!
//! What these pages show is the supported API. The crate also exports, hidden from them, what only
//! treering's own server and tools need. That may change in any release.
//!
//! [`TreeStore`]: tree::TreeStore

mod driver;
mod engine;
mod error;
mod foresight;
mod machine;
mod merge;
pub mod offline;
mod options;
mod recover;
#[doc(hidden)]
pub mod snapshot;
mod store;
pub mod tree;

pub use driver::Pending;
pub use engine::{Engine, transactions};
pub use error::{Error, Result};
pub use machine::StateMachine;
pub use options::Options;
pub use store::Store;
pub use treering_format::Malformed;
pub use treering_format::log::Contents;
pub use treering_format::snapshot::Scope;
pub use treering_log as log;
#[doc(hidden)]
pub use {
    foresight::Foresight,
    merge::{Merged, merge},
    options::Dirs,
    recover::{Rebuilt, rebuild},
};
