//! What the offline tools do: read, check, restore and repair a store, and read the files of
//! ZooKeeper and HDFS.
//!
//! Everything starts from a [`Source`]. Reading one takes no lock, changes no byte, and is safe
//! beside a running server. Of what is shown here, only [`Source::repair`] writes anywhere but to
//! a new place.

// What is hidden is for treering's own server and tools, and may change in any release.

#[doc(hidden)]
pub mod backup;
mod error;
mod examine;
mod fault;
mod foreign;
mod found;
mod hdfs;
mod history;
mod listing;
mod recognise;
mod repair;
mod restore;
mod segments;
mod source;
mod store;
mod walk;
#[doc(hidden)]
pub mod zookeeper;

pub use error::{Error, Result};
pub use examine::{Depth, Report, SnapshotFile};
use fault::Flaw;
pub use fault::{Fault, Span, Unit};
pub use history::{Point, State};
pub use repair::{Plan, Remedy, Repaired};
pub use restore::Restored;
pub use source::Source;
pub use walk::{LogFile, Stamp, Walked};
pub use zookeeper::export::Exported;
#[doc(hidden)]
pub use {
    listing::{Listing, NodeView},
    source::Kind,
    walk::{Change, Step, Walk},
};
