//! What the tree of nodes puts into log entries and snapshot slices.

mod acl;
mod action;
mod key;
mod lease;
mod node;
pub mod path;
mod slice;
mod txn;

pub use acl::{Acl, Grant, Permissions};
pub use action::Action;
pub use key::Key;
pub use lease::{ANY_HOLDER, Holder, Lease, LeaseEffect, Limits, Owner, Selection};
pub use node::{Family, Lifetime, Meta, NodeRecord, Session, Stat};
pub use slice::Item;
pub use txn::{Effect, Txn};

use crate::log::Contents;

/// Marks the files of a store that holds the tree.
pub const CONTENTS: Contents = Contents::new("treering.tree", 1);
