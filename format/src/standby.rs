//! What an active and its standbys keep on disk, and say to each other.

use bincode::{BorrowDecode, Decode, Encode};

use crate::envelope::enveloped;
use crate::log::{Identity, MAX_ENTRY};

enveloped! {
    Fence: b"TRNGFENC", "fence";
    Promotion: b"TRNGPROM", "record of a promotion";
    Description: b"TRNGDESC", "description of a store";
    Lookup: b"TRNGLOOK", "answer about an entry";
    Parcel<'a>: b"TRNGPARC", "parcel of entries";
    Report: b"TRNGRPRT", "report of a standby";
}

/// Why a log may not acknowledge writes. It is the file's name that stops a writer, not this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Fence {
    /// It raised the fence itself, and every entry that it has is committed.
    Standby {
        /// The store that it copies, which it remembers even while it has no other file.
        identity: Identity,
        /// The random number with which it has begun to take over from its source.
        claim: Option<u64>,
    },
    /// A successor raised it.
    Deposed {
        /// The successor's number, which is never 0.
        claim: u64,
        /// The last entry that the successor took. Any later one was never acknowledged.
        cut: Option<u64>,
    },
}

impl Fence {
    /// Stands for one whose maker did not get to write its contents.
    pub const BLANK: Self = Self::Deposed { claim: 0, cut: None };

    /// Whether a successor raised it with this number.
    pub fn is_by(self, successor: u64) -> bool {
        matches!(self, Self::Deposed { claim, .. } if claim == successor)
    }
}

/// Says that a directory took over from another. It counts only while the directory has no fence.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Promotion {
    /// What it was a standby of.
    pub source: String,
    /// Whether it starts as the active even with that source, which it does until it is demoted.
    pub is_active: bool,
}

/// A store at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Description {
    /// Whose files it has.
    pub identity: Identity,
    /// `None` if it may acknowledge writes.
    pub fence: Option<Fence>,
    /// The salt of its open segment, which not even a copy of it has once that has been opened.
    pub salt: u64,
    /// The last entry before that segment.
    pub sealed: u64,
    /// The last entry that each snapshot covers, oldest first.
    pub snapshots: Vec<u64>,
}

/// What a log has at one index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Lookup {
    /// An entry with this checksum.
    Entry(u32),
    /// Nothing any more.
    Purged,
    /// Nothing yet.
    PastTheEnd,
}

impl Lookup {
    /// Each writer has zxids of its own, so logs that agree on one entry agree on all before it.
    pub fn of(entry: &[u8]) -> Self {
        Self::Entry(crc32fast::hash(entry))
    }
}

/// Entries on their way to a standby or a backup.
#[derive(Clone, Debug, PartialEq, Eq, Encode, BorrowDecode)]
pub struct Parcel<'a> {
    /// The index of the first, or of the next if there is none.
    pub first: u64,
    /// Whether the source had no more when these were read.
    pub is_all: bool,
    /// In order.
    pub entries: Vec<Packed<'a>>,
}

/// An entry in a [`Parcel`]. Only a cluster member's has a term or a kind other than 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, BorrowDecode)]
pub struct Packed<'a> {
    /// The term of the leader that made it.
    pub term: u64,
    /// What its data is.
    pub kind: u8,
    /// What was appended.
    pub data: &'a [u8],
}

impl Parcel<'_> {
    /// No more entries are added to one of this size.
    pub const FULL: usize = 1 << 20;
    /// So none is larger than this.
    pub const MAX_LEN: usize = 2 * Self::FULL + MAX_ENTRY;

    /// The index after its last entry.
    pub fn end(&self) -> u64 {
        self.first.saturating_add(self.entries.len() as u64)
    }
}

/// What a standby says of itself.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Report {
    /// For people: its host and its port for clients.
    pub name: String,
    /// The last entry that it has applied.
    pub applied: u64,
    /// Whether it is making the checkpoints, so that the active need not.
    pub is_checkpointing: bool,
    /// For how many milliseconds this holds.
    pub valid_ms: u32,
}
