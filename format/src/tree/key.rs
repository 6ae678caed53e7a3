//! The ordered key space that the tree's snapshot slices tile.

use super::Selection;
use crate::snapshot::Scope;

/// A part of the tree's state. Keys sort as listed; nodes sort by component, parents first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key<'a> {
    /// The last zxid.
    Clock,
    /// A session, by its id.
    Session(u64),
    /// A node, by its path.
    Node(&'a [u8]),
    /// A holder of leases, by its name.
    Holder(&'a [u8]),
    /// The recall of some leases.
    Recall(Selection<'a>),
    /// A lease, by the bytes of its path.
    Lease(&'a [u8]),
}

const SESSION: u8 = 1;
const NODE: u8 = 2;
const HOLDER: u8 = 3;
const RECALL: u8 = 4;
const LEASE: u8 = 5;

impl<'a> Key<'a> {
    /// The key as bytes that sort in the same order.
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Clock => Vec::new(),
            Self::Session(id) => [&[SESSION][..], &id.to_be_bytes()].concat(),
            Self::Node(path) => node_bytes(path).collect(),
            Self::Holder(name) => [&[HOLDER], *name].concat(),
            Self::Recall(Selection { holder, prefix }) => {
                [&[RECALL], *holder, &[0], prefix].concat()
            }
            Self::Lease(path) => [&[LEASE], *path].concat(),
        }
    }

    /// Undoes [`encode`](Self::encode), putting a node's path into `path`.
    pub fn decode(bytes: &'a [u8], path: &'a mut Vec<u8>) -> Option<Self> {
        match bytes {
            [] => Some(Self::Clock),
            [SESSION, id @ ..] => Some(Self::Session(u64::from_be_bytes(id.try_into().ok()?))),
            [NODE, rest @ ..] => {
                *path = rest.iter().map(|&byte| if byte == 0 { b'/' } else { byte }).collect();
                Some(Self::Node(path))
            }
            [HOLDER, name @ ..] => Some(Self::Holder(name)),
            [RECALL, rest @ ..] => {
                let (holder, rest) = rest.split_at(memchr::memchr(0, rest)?);
                Some(Self::Recall(Selection { holder, prefix: &rest[1..] }))
            }
            [LEASE, path @ ..] => Some(Self::Lease(path)),
            _ => None,
        }
    }

    /// Whether `scope` covers this key.
    #[inline]
    pub fn is_in(&self, scope: Scope<'_>) -> bool {
        match (scope, self) {
            (Scope::All, _) => true,
            (Scope::Below(limit), Self::Node(path)) => node_bytes(path).lt(limit.iter().copied()),
            _ => scope.covers(&self.encode()),
        }
    }
}

/// Slashes become zeros, which no name holds, so that `/a/b` sorts before `/a-b`.
fn node_bytes(path: &[u8]) -> impl Iterator<Item = u8> {
    [NODE].into_iter().chain(path.iter().map(|&byte| if byte == b'/' { 0 } else { byte }))
}
