//! What the members of a cluster store, and what they send each other.

mod forward;
mod link;
mod member;
mod roster;

use std::sync::Arc;

use bincode::{Decode, Encode};

pub use forward::{Answer, Ask, Then};
pub use link::{Change, Hello, Refusal, Report, Request, Response};
pub use member::{Charter, MemberFile, Seed};
pub use roster::{Member, MemberId, Roster};

use crate::log::LogId;
use crate::snapshot::Framed;

/// An entry of a replicated log.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Entry {
    /// Its term and index.
    pub id: LogId,
    /// One of the kinds below.
    pub kind: u8,
    /// Shared, since it is held for the disk, the state and each follower at once.
    pub data: Arc<Vec<u8>>,
}

impl Entry {
    /// Transactions, as in a standalone log.
    pub const TRANSACTIONS: u8 = Framed::ENTRY_KIND;
    /// Nothing. A leader commits one to learn that all before it is committed.
    pub const BLANK: u8 = 1;
    /// A [`Roster`].
    pub const ROSTER: u8 = 2;
    /// A key of the state, at which each member is to take an [`Audit`].
    pub const AUDIT: u8 = 3;
}

/// The checksum of one slice of the state, as it was when an entry asked for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Audit {
    /// That entry's index.
    pub index: u64,
    /// The CRC-32 of the slice.
    pub digest: u32,
}

impl Audit {
    /// How much of the state a slice takes.
    pub const SLICE_BYTES: usize = 256 << 10;

    /// The audit of `slice`.
    pub fn new(index: u64, slice: &[u8]) -> Self {
        Self { index, digest: crc32fast::hash(slice) }
    }
}
