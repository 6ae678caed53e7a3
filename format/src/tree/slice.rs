//! The body of one of the tree's snapshot slices.

use bincode::{BorrowDecode, Encode};

use super::{Acl, Family, Holder, Lease, Selection, Session};
use crate::{Sequence, codec};

/// A slice is a sequence of these, in key order. It needs no other slice to be understood.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, BorrowDecode)]
pub enum Item<'a> {
    /// The last zxid. It starts the first slice.
    Clock(u64),
    /// A session.
    Session(Session),
    /// Defines this slice's next ACL number. They count from 1; 0 is [`Acl::OPEN`].
    Acl(Acl<'a>),
    /// The next name on the way from the root to this slice's first node.
    Ancestor(&'a [u8]),
    /// A child of the last node or ancestor that is one level higher.
    Node {
        /// How many components its path has.
        depth: u16,
        /// The number of its ACL.
        acl: u32,
        /// `None` if it has never had a child.
        family: Option<Family>,
        /// An encoded [`NodeRecord`](super::NodeRecord).
        record: &'a [u8],
    },
    /// A holder of leases.
    Holder(Holder<'a>),
    /// Those of these leases whose tokens are below this zxid are void.
    Recall(Selection<'a>, u64),
    /// A lease, which may be void.
    Lease(Lease<'a>),
}

impl<'a> Item<'a> {
    /// Appends the item to a slice.
    #[inline]
    pub fn encode(&self, slice: &mut Vec<u8>) {
        codec::put(self, slice);
    }

    /// The items of a slice.
    pub fn decode_all(slice: &'a [u8]) -> Sequence<'a, Self> {
        Sequence::new(slice)
    }
}
