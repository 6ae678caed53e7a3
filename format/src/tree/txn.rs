//! The tree's transactions. They hold results, not requests, so applying one decides nothing.

use bincode::{BorrowDecode, Decode, Encode};

use super::{Acl, LeaseEffect, Lifetime, Session};
use crate::{Malformed, Sequence, codec};

/// What a transaction starts with. Its effects follow; a refused request has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Txn {
    /// Its number. Each is greater than the one before.
    pub zxid: u64,
    /// When it was decided, in milliseconds since 1970.
    pub time: u64,
    /// The session that it was decided for, or 0.
    pub session: u64,
}

impl Txn {
    /// Starts a transaction in `out`.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        codec::put(self, out);
    }

    /// Splits a transaction into its start and its effects.
    #[inline]
    pub fn decode(mut bytes: &[u8]) -> Result<(Self, Sequence<'_, Effect<'_>>), Malformed> {
        Ok((codec::take(&mut bytes)?, Sequence::new(bytes)))
    }
}

/// One change. `created` is the parent's [`Family::created`](super::Family::created) after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, BorrowDecode)]
#[expect(missing_docs)]
pub enum Effect<'a> {
    Create {
        path: &'a [u8],
        created: u64,
        lifetime: Lifetime,
        acl: Acl<'a>,
        data: Option<&'a [u8]>,
    },
    Delete {
        path: &'a [u8],
        created: u64,
    },
    SetData {
        path: &'a [u8],
        version: i32,
        data: Option<&'a [u8]>,
    },
    SetAcl {
        path: &'a [u8],
        aversion: i32,
        acl: Acl<'a>,
    },
    /// Opens a session or changes its timeout.
    PutSession(Session),
    /// Ends the session with this id. Its ephemeral nodes have been deleted.
    CloseSession(u64),
    Lease(LeaseEffect<'a>),
}

impl<'a> Effect<'a> {
    /// The node that it changes, if any.
    #[inline]
    pub fn node_path(&self) -> Option<&'a [u8]> {
        match *self {
            Self::Create { path, .. }
            | Self::Delete { path, .. }
            | Self::SetData { path, .. }
            | Self::SetAcl { path, .. } => Some(path),
            Self::PutSession(_) | Self::CloseSession(_) | Self::Lease(_) => None,
        }
    }

    /// Appends the effect to a transaction.
    #[inline]
    pub fn encode(&self, txn: &mut Vec<u8>) {
        codec::put(self, txn);
    }
}
