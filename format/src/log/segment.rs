//! The first two blocks of a segment.

use std::fmt;

use bincode::{Decode, Encode};

use super::LogState;
use crate::Malformed;
use crate::envelope::Envelope;

/// What a log's entries hold, so that one program does not take another's data for its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Contents {
    name: [u8; 16],
    version: u32,
}

impl Contents {
    /// Bytes that only their writer understands.
    pub const OPAQUE: Self = Self::new("opaque", 1);

    /// Version `version` of the encoding called `name`.
    ///
    /// # Panics
    /// If `name` is longer than 16 bytes.
    pub const fn new(name: &str, version: u32) -> Self {
        let mut padded = [0; 16];
        padded.split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
        Self { name: padded, version }
    }
}

impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.split(|&byte| byte == 0).next().unwrap_or_default();
        write!(f, "{} version {}", name.escape_ascii(), self.version)
    }
}

/// What all the files of one store have in common.
#[derive(Clone, Copy, Debug, Eq, Encode, Decode)]
pub struct Identity {
    /// Drawn at random when the store is made.
    pub store: u128,
    /// Drawn at random whenever indexes may come to mean other entries than they did.
    pub history: u64,
    /// Whether entries are committed by a commit record, and not by being durable.
    pub replicated: bool,
    /// What the entries hold.
    pub contents: Contents,
}

/// A store stays itself when it grows into a cluster, so `replicated` is not compared.
impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        (self.store, self.history, self.contents) == (other.store, other.history, other.contents)
    }
}

/// A segment's first block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct SegmentHeader {
    /// The store that it belongs to.
    pub identity: Identity,
    /// Its number: 1 for the first segment, then one more each.
    pub sequence: u64,
    /// Drawn at random for each use of a file, and repeated in each batch.
    pub salt: u64,
    /// The salt of the segment before; 0 in the first.
    pub predecessor_salt: u64,
    /// Whether the batches stand back to back, and not on block boundaries.
    pub packed: bool,
    /// The log where this segment takes over. It is the predecessor's exact end.
    pub before: LogState,
    /// The index that its first entry has or will have.
    pub first_index: u64,
    /// How many records the log has with the batches that were synced together with this header.
    pub synced: u64,
    /// The file is at least this long, so a shorter one has been cut. 0 if it is packed.
    pub len: u64,
}

impl SegmentHeader {
    const ENVELOPE: Envelope = Envelope { magic: *b"TRNG-SEG", name: "segment header" };

    /// The start of the block; the rest is zero.
    pub fn encode(&self) -> Vec<u8> {
        Self::ENVELOPE.wrap(self)
    }

    /// Decodes the header that `block` starts with.
    pub fn decode(block: &[u8]) -> Result<Self, Malformed> {
        let header: Self = Self::ENVELOPE.open(block)?;
        let LogState { records, last, purged, .. } = header.before;
        let counts = [
            header.sequence,
            header.first_index.wrapping_sub(1),
            records,
            last.index,
            purged.index,
        ];
        if header.sequence == 0 || counts.iter().any(|&count| count > LogState::MAX_COUNT) {
            return Err(Malformed::Invalid("a segment header is out of range"));
        }
        Ok(header)
    }
}

/// A segment's second block, zero until its successor is durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Seal {
    /// The salt of the segment that is sealed.
    pub salt: u64,
    /// The sequence number of its successor.
    pub successor: u64,
    /// How many records the log has at the end of this segment.
    pub records: u64,
    /// The index of the log's last entry there.
    pub last_index: u64,
}

impl Seal {
    const ENVELOPE: Envelope = Envelope { magic: *b"TRNGSEAL", name: "seal" };

    /// The seal that `successor` puts on the segment before it.
    pub fn by(successor: &SegmentHeader) -> Self {
        Self {
            salt: successor.predecessor_salt,
            successor: successor.sequence,
            records: successor.before.records,
            last_index: successor.before.last.index,
        }
    }

    /// The start of the block; the rest is zero.
    pub fn encode(&self) -> Vec<u8> {
        Self::ENVELOPE.wrap(self)
    }

    /// Decodes the seal block of the segment `header`. `None` means that it is blank.
    pub fn decode(block: &[u8], header: &SegmentHeader) -> Result<Option<Self>, Malformed> {
        if block.iter().all(|&byte| byte == 0) {
            return Ok(None);
        }
        let seal: Self = Self::ENVELOPE.open(block)?;
        if (seal.salt, seal.successor) != (header.salt, header.sequence + 1) {
            return Err(Malformed::Invalid("the seal is another segment's"));
        }
        Ok(Some(seal))
    }
}
