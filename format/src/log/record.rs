//! The records in a batch, and the state that they add up to.

use std::io::Write;

use bincode::{BorrowDecode, Decode, Encode};

use crate::{Malformed, Sequence, codec};

/// Names one entry. Indexes start at 1, so the default stands for "before the first".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct LogId {
    /// The term of the leader that made the entry; 0 in a standalone log.
    pub term: u64,
    /// Its place in the log.
    pub index: u64,
}

/// A member's vote in an election.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Vote {
    /// The election's term.
    pub term: u64,
    /// Who was voted for.
    pub candidate: u128,
    /// Whether a quorum is known to have voted the same way.
    pub granted: bool,
}

/// One step in the life of a log. Records take effect in the order in which they stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, BorrowDecode)]
pub enum Record<'a> {
    /// The entry at the next index.
    Entry {
        /// See [`LogId::term`].
        term: u64,
        /// A label of the writer's choosing.
        kind: u8,
        /// The writer's bytes.
        data: &'a [u8],
    },
    /// Entries up to this one are no longer needed. Past the last entry, it moves the log there.
    Purge(LogId),
    /// Replaces the vote.
    Vote(Vote),
    /// Entries after this one are withdrawn.
    TruncateAfter(LogId),
    /// A quorum holds the entries up to this one.
    Commit(LogId),
}

impl<'a> Record<'a> {
    /// Appends the record to a payload.
    #[inline]
    pub fn encode(&self, payload: &mut impl Write) {
        codec::put(self, payload);
    }

    /// The records of a payload.
    pub fn decode_all(payload: &'a [u8]) -> Sequence<'a, Self> {
        Sequence::new(payload)
    }
}

/// What all the records so far add up to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct LogState {
    /// How many records there have ever been. Unlike an index, this never goes back.
    pub records: u64,
    /// The newest entry, whether or not it has been purged.
    pub last: LogId,
    /// The newest entry that has been purged.
    pub purged: LogId,
    /// In a replicated log, the newest entry that is known to be committed.
    pub committed: LogId,
    /// The latest vote.
    pub vote: Option<Vote>,
}

impl LogState {
    /// Counters never pass this, so that arithmetic on them cannot overflow.
    pub const MAX_COUNT: u64 = i64::MAX as u64;

    /// Takes one more record into account, or changes nothing if it may not come next.
    #[inline]
    pub fn advance(&mut self, record: &Record<'_>) -> Result<(), Malformed> {
        let refuse = |rule| Err(Malformed::Invalid(rule));
        match *record {
            _ if self.records.max(self.last.index) >= Self::MAX_COUNT => {
                return refuse("the log has no index left");
            }
            Record::Entry { term, .. } => self.last = LogId { term, index: self.last.index + 1 },
            Record::Purge(id) if id.index > Self::MAX_COUNT => {
                return refuse("an index is too large");
            }
            Record::Purge(id) if id.index <= self.purged.index => {}
            Record::Purge(id) if id.index <= self.last.index => self.purged = id,
            Record::Purge(id) => (self.purged, self.last) = (id, id),
            Record::Vote(vote) => self.vote = Some(vote),
            Record::TruncateAfter(id) | Record::Commit(id) if id.index > self.last.index => {
                return refuse("the entry named is past the end of the log");
            }
            Record::TruncateAfter(id) if id.index < self.committed.index.max(self.purged.index) => {
                return refuse("committed or purged entries cannot be withdrawn");
            }
            Record::TruncateAfter(id) => self.last = id,
            Record::Commit(id) if id.index <= self.committed.index => {}
            Record::Commit(id) => self.committed = id,
        }
        self.records += 1;
        Ok(())
    }
}
