//! What the offline tools do: read, check, restore and repair a store, and read the files of
//! ZooKeeper and HDFS.
//!
//! Everything starts from a [`Source`]. Reading one takes no lock, changes no byte, and is safe
//! beside a running server. Only [`Source::repair`] writes anywhere but to a new place.

pub mod backup;
mod error;
mod examine;
mod fault;
mod foreign;
mod found;
mod hdfs;
mod history;
mod recognise;
mod repair;
mod restore;
mod segments;
mod source;
mod store;
mod tally;
mod walk;
pub mod zookeeper;

pub use error::{Error, Result};
pub use examine::{Depth, Report, SnapshotFile};
pub use fault::{Fault, Flaw, Span, Unit};
pub use history::{Point, State};
pub use repair::{Plan, Remedy, Repaired};
pub use restore::Restored;
pub use source::{Kind, Source};
pub use tally::{Subtree, Tally, largest_subtrees};
pub use walk::{Change, LogFile, Stamp, Step, Walk, Walked};
