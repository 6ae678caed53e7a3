//! One member of a cluster. Consensus is openraft's, over our own log and snapshots.
//!
//! It all runs on the thread that has the clients and the tree, so a write still has no hand-off.
//! Follow one from a follower's `client::uplink` through `follow`, `lead`, `log_store` and `appends`,
//! and at each member through `answer` and `log_store` again.

mod admin;
mod answer;
mod appends;
mod audit;
mod errands;
mod follow;
mod formation;
mod home;
mod lead;
mod link;
mod links;
mod log_store;
mod machine;
mod network;
mod node;
mod overview;
mod peer;
mod run;
mod shared;
#[cfg(test)]
mod simulation;
mod steward;
mod types;

pub use admin::Cluster;
pub use link::LinkError;
use node::Node;
pub(crate) use overview::{KnownMember, Overview};
pub(crate) use run::Membership;
