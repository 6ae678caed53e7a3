//! The requests of a follower's clients that the leader decides, and its answers.

use std::net::IpAddr;

use bincode::{BorrowDecode, Decode, Encode};

use crate::tree::Session;
use crate::{Sequence, codec};

/// One step of what a follower forwards.
#[derive(Clone, PartialEq, Eq, Encode, BorrowDecode)]
#[expect(missing_docs)]
pub enum Ask<'a> {
    /// The connection that the next requests are from.
    From {
        /// The follower's number for it, which is never used twice.
        serial: u64,
        session: u64,
        address: Option<IpAddr>,
        is_super: bool,
        identities: Vec<(&'a str, &'a [u8])>,
    },
    /// The body of a first frame. It gets an [`Answer`].
    Greeting(&'a [u8]),
    /// The body of a write or of a closeSession. It gets an [`Answer`].
    Request(&'a [u8]),
    /// A session has been heard from.
    Heard { session: u64, timeout_ms: u32 },
}

/// What the leader has decided.
#[derive(Clone, Copy, PartialEq, Eq, Encode, BorrowDecode)]
pub struct Answer<'a> {
    /// The frame for the client, if any.
    pub reply: &'a [u8],
    /// It may go out once this transaction is applied.
    pub awaited: u64,
    /// What becomes of the connection.
    pub then: Then,
}

/// See [`Answer::then`].
#[derive(Clone, Copy, PartialEq, Eq, Encode, Decode)]
#[expect(missing_docs)]
pub enum Then {
    GoOn,
    Close,
    Serve(Session),
}

impl<'a> Ask<'a> {
    /// Appends it to a batch.
    #[inline]
    pub fn encode(&self, batch: &mut Vec<u8>) {
        codec::put(self, batch);
    }

    /// The steps of a batch.
    pub fn decode_all(batch: &'a [u8]) -> Sequence<'a, Self> {
        Sequence::new(batch)
    }
}

impl<'a> Answer<'a> {
    /// Appends it to a batch.
    #[inline]
    pub fn encode(&self, batch: &mut Vec<u8>) {
        codec::put(self, batch);
    }

    /// The answers of a batch.
    pub fn decode_all(batch: &'a [u8]) -> Sequence<'a, Self> {
        Sequence::new(batch)
    }
}
