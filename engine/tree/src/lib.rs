//! ZooKeeper's data model as a deterministic state machine, with no I/O and no clock.
//!
//! A write takes three steps. [`Tree::decide`] checks it against the tree and the changes that are
//! not committed yet, and yields a transaction that holds the results. The caller logs that. Once
//! it is committed, [`Tree::apply`] makes it visible. Reads see only what has been applied.

mod access;
mod acls;
mod apply;
mod capture;
mod children;
mod decide;
mod diff;
mod expiry;
mod foresee;
mod history;
mod leases;
mod ledger;
mod loose;
mod node;
mod overlay;
mod planting;
mod quota;
mod reign;
mod restore;
mod sessions;
mod tree;
mod walk;
mod watches;

pub use access::Credentials;
pub use apply::Change;
pub use decide::{Caller, Outcome, Refusal, Rules};
pub use diff::Difference;
pub use expiry::Expiry;
pub use leases::{LeaseReader, Leases, Monitor, Page};
pub use node::Node;
pub use planting::Planting;
pub use quota::Usage;
pub use restore::Slice;
pub use sessions::Closing;
pub use tree::Tree;
pub use watches::{WatchKind, Watches};
