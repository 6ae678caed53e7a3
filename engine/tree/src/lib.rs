//! ZooKeeper's data model as a deterministic state machine, with no I/O and no clock.
//!
//! Its items may change in any release, unless `treering-store` exports them too.
//!
//! A write takes three steps. [`Tree::decide`] checks it against the tree and the changes that are
//! not committed yet, and yields a transaction that holds the results. The caller logs that. Once
//! it is committed, [`Tree::apply`] makes it visible. Reads see only what has been applied.
//!
//! ```
//! use treering_format::snapshot::Scope;
//! use treering_format::tree::Acl;
//! use treering_format::wire::{Op, opcode};
//! use treering_tree::{Caller, Credentials, Rules, Tree};
//!
//! let (mut tree, mut txn, time) = (Tree::default(), Vec::new(), 1_800_000_000_000);
//! let caller = Caller { session: 0, credentials: &Credentials::default(), rules: Rules::default() };
//! let create = Op::Create {
//!     path: b"/leader",
//!     data: Some(b"oak"),
//!     acl: Acl::OPEN,
//!     flags: 0,
//!     ttl_ms: -1,
//!     opcode: opcode::CREATE,
//! };
//! tree.decide(&caller, &[create], time, &mut txn, |_, _| {}).expect("the name is free");
//! assert!(tree.node(b"/leader").is_none()); // Now `txn` goes to the log.
//!
//! tree.apply(&txn, Scope::All)?;
//! let (data, stat) = tree.node(b"/leader").expect("it is applied").read();
//! assert_eq!((data, stat.version), (Some(&b"oak"[..]), 0));
//! # Ok::<(), treering_format::Malformed>(())
//! ```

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
mod interner;
mod leases;
mod ledger;
mod loose;
mod name;
mod node;
mod overlay;
mod planting;
mod quota;
mod reign;
mod restore;
mod sessions;
mod spans;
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
