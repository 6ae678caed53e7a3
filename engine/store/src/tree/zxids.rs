//! Tells damage to the tree's log in zxids, which is what its users know.

use std::fmt;

use treering_format::snapshot::Framed;
use treering_format::tree::{CONTENTS, Txn};
use treering_log::disk::Directory;
use treering_log::{Error as LogError, Reader};

use crate::offline::{Span, Unit};
use crate::{Error, transactions};

/// A range of transactions. An end is `None` if nothing beyond it can be read to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub struct Zxids {
    pub first: Option<u64>,
    pub last: Option<u64>,
}

impl fmt::Display for Zxids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Span { unit: Unit::Zxid, first: self.first, last: self.last }.fmt(f)
    }
}

/// Adds the zxids to an error about the log in `dir` if that is a tree's, from the entries around.
pub fn with_zxids(error: Error, dir: &Directory) -> Error {
    let Error::Log(cause @ LogError::Damaged(damage)) = &error else { return error };
    if !Reader::salvage(dir, u64::MAX).is_ok_and(|reader| reader.identity().contents == CONTENTS) {
        return error;
    }
    let zxids_in = |index: u64| -> Option<Vec<u64>> {
        let mut reader = Reader::salvage(dir, index).ok()?;
        let entry = reader.next_entry().ok()??;
        let txns = if entry.kind == Framed::ENTRY_KIND { entry.data } else { &[] };
        transactions(txns).map(|txn| Some(Txn::decode(txn.ok()?).ok()?.0.zxid)).collect()
    };
    let first = damage.first.and_then(|first| match first {
        ..=1 => Some(1),
        _ => (1..first).rev().map_while(zxids_in).find_map(|mut zxids| zxids.pop())?.checked_add(1),
    });
    let last = damage.last.and_then(|last| {
        (last.checked_add(1)?..u64::MAX).map_while(zxids_in).flatten().next()?.checked_sub(1)
    });
    match first.or(last) {
        Some(_) => Error::Unreadable { zxids: Zxids { first, last }, cause: cause.clone() },
        None => error,
    }
}
