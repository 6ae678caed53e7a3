//! A snapshot file: a header, slices of the state, the entries that were applied while those were
//! captured, a manifest, and the manifest's offset.

use std::io::Write;
use std::ops::Range;

use bincode::{BorrowDecode, Decode, Encode};

use crate::compress::Zstd;
use crate::envelope::Envelope;
use crate::log::{Identity, LogId};
use crate::{Malformed, Sequence, codec};

/// The largest chunk, compressed or not.
pub const MAX_CHUNK: usize = 128 << 20;
/// A header is no longer than this.
pub const MAX_HEADER: usize = 256;
/// The length of the manifest's offset, which ends the file.
pub const TRAILER: usize = 8;

const HEADER: Envelope = Envelope { magic: *b"TRNGSNAP", name: "snapshot header" };
const MANIFEST: Envelope = Envelope { magic: *b"TRNGMANI", name: "snapshot manifest" };

/// The bytes that start a snapshot of the store `identity`.
pub fn encode_header(identity: &Identity) -> Vec<u8> {
    HEADER.wrap(identity)
}

/// The store that the snapshot starting with `bytes` belongs to.
pub fn decode_header(bytes: &[u8]) -> Result<Identity, Malformed> {
    HEADER.open(bytes)
}

/// A stretch of the file that is checked and expanded on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Chunk {
    /// Where it starts.
    pub offset: u64,
    /// Its length as stored.
    pub stored_len: u32,
    /// Its length after decompression, or 0 if it is not compressed.
    pub raw_len: u32,
    /// The CRC-32 of the stored bytes.
    pub crc: u32,
}

impl Chunk {
    /// Describes `raw` as a chunk at `offset`, and gives the bytes to store there.
    pub fn pack<'a>(raw: &'a [u8], offset: u64, zstd: &'a mut Zstd) -> (Self, &'a [u8]) {
        let (stored, raw_len) = zstd.pack(raw);
        let crc = crc32fast::hash(stored);
        (Self { offset, stored_len: stored.len() as u32, raw_len, crc }, stored)
    }

    /// Its place in the file.
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + u64::from(self.stored_len)
    }

    /// Checks the stored bytes.
    pub fn verify(&self, stored: &[u8]) -> Result<(), Malformed> {
        (crc32fast::hash(stored) == self.crc).then_some(()).ok_or(Malformed::Checksum)
    }

    /// Checks and expands the stored bytes.
    pub fn unpack<'a>(&self, stored: &'a [u8], zstd: &'a mut Zstd) -> Result<&'a [u8], Malformed> {
        self.verify(stored)?;
        if self.raw_len == 0 { Ok(stored) } else { zstd.unpack(stored, self.raw_len as usize) }
    }
}

/// The state from one key up to the next slice's key, at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Slice {
    /// The first key that it covers. The first slice has the empty key.
    pub from: Vec<u8>,
    /// The index of the last entry that had been applied when it was captured.
    pub applied: u64,
    /// Its body, which the state machine encodes.
    pub chunk: Chunk,
}

/// The index of a snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Manifest {
    /// The entry that the whole file brings the state up to.
    pub last: LogId,
    /// A cluster's encoded [`Roster`](crate::quorum::Roster) at that entry; empty in a standalone one.
    pub membership: Vec<u8>,
    /// In key order, which is also the order in which they were captured.
    pub slices: Vec<Slice>,
    /// Chunks of log records: the entries after the first slice's `applied`, up to `last`.
    pub entries: Vec<Chunk>,
}

impl Manifest {
    /// The end of a file whose chunks end at `offset`.
    pub fn encode(&self, offset: u64) -> Vec<u8> {
        let mut bytes = MANIFEST.wrap(self);
        bytes.extend(offset.to_le_bytes());
        bytes
    }

    /// Decodes the manifest that `bytes` starts with, which stands at `offset`.
    pub fn decode(bytes: &[u8], offset: u64) -> Result<Self, Malformed> {
        let manifest: Self = MANIFEST.open(bytes)?;
        let slices = &manifest.slices;
        let tiled = slices.first().is_some_and(|first| first.from.is_empty())
            && slices.is_sorted_by(|a, b| a.from < b.from && a.applied <= b.applied)
            && slices.last().is_some_and(|newest| newest.applied == manifest.last.index)
            && manifest.last.index <= crate::log::LogState::MAX_COUNT;
        let in_bounds = manifest.chunks().all(|chunk| {
            chunk.offset <= offset
                && chunk.range().end <= offset
                && chunk.stored_len.max(chunk.raw_len) as usize <= MAX_CHUNK
        });
        let in_order = || manifest.chunks().is_sorted_by(|a, b| a.range().end <= b.offset);
        if !(tiled && in_bounds && in_order()) {
            return Err(Malformed::Invalid(
                "the manifest's slices are out of order or out of range",
            ));
        }
        Ok(manifest)
    }

    /// The size of the slices before compression.
    pub fn state_bytes(&self) -> u64 {
        self.slices
            .iter()
            .map(|Slice { chunk, .. }| u64::from(chunk.stored_len.max(chunk.raw_len)))
            .sum()
    }

    /// Every chunk, in file order.
    pub fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        self.slices.iter().map(|slice| &slice.chunk).chain(&self.entries)
    }
}

/// The keys that a transaction may change.
///
/// While a snapshot is loaded, the slices that were captured after a transaction already show its
/// effects. Slices are captured in key order, so those that still need it are all below one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope<'a> {
    /// Every key, as always outside the loading of a snapshot.
    All,
    /// The keys that sort before this one.
    Below(&'a [u8]),
}

impl Scope<'_> {
    /// Whether the effects on `key` are to be applied.
    #[inline]
    pub fn covers(&self, key: &[u8]) -> bool {
        match self {
            Self::All => true,
            Self::Below(limit) => key < *limit,
        }
    }
}

/// One of the transactions that make up a store's log entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, BorrowDecode)]
pub struct Framed<'a>(pub &'a [u8]);

impl<'a> Framed<'a> {
    /// The kind of the entries that hold transactions.
    pub const ENTRY_KIND: u8 = 0;
    /// The largest transaction.
    pub const MAX_LEN: usize = 32 << 20;

    /// Appends the transaction to an entry.
    #[inline]
    pub fn encode(&self, entry: &mut impl Write) {
        codec::put(self, entry);
    }

    /// The transactions of an entry.
    pub fn decode_all(entry: &'a [u8]) -> Sequence<'a, Self> {
        Sequence::new(entry)
    }
}
