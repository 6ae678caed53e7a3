//! Records that have their place in the log, and wait in memory for the next write.

use std::collections::VecDeque;
use std::sync::Arc;

use crossbeam::queue::ArrayQueue;
use treering_format::log::{BLOCK, BatchHeader, LogState, MAX_ENTRY, Record};

use crate::disk::Buffer;
use crate::{Error, Options, Result};

/// A batch is closed before it passes this size, unless it has only one record.
const BATCH_BYTES: usize = 1 << 20;

/// Buffers that have been written and can be filled again.
#[derive(Clone)]
pub(crate) struct Pool(Arc<ArrayQueue<Buffer>>);

impl Pool {
    pub fn new() -> Self {
        Self(Arc::new(ArrayQueue::new(8)))
    }

    pub fn give(&self, buffer: Buffer) {
        if buffer.capacity() <= 2 * BATCH_BYTES {
            let _ = self.0.push(buffer);
        }
    }
}

/// The records of one write.
pub(crate) struct Batch {
    /// Room for the header, then the payload.
    buffer: Buffer,
    pub before: LogState,
    pub after: LogState,
    pub entries: u64,
    /// Indexes rise one by one within a segment, so a record that moves them starts a new one.
    pub moves_index: bool,
}

impl Batch {
    /// A batch with no records. Written as it is, it is a mark.
    pub fn new(before: LogState, pool: &Pool) -> Self {
        let mut buffer = pool.0.pop().unwrap_or_default();
        buffer.set_len(BatchHeader::LEN);
        Self { buffer, before, after: before, entries: 0, moves_index: false }
    }

    /// Adds `record`, which leaves the log in the state `after`.
    #[inline]
    fn push(&mut self, record: &Record<'_>, after: &LogState) {
        record.encode(&mut self.buffer);
        self.entries += u64::from(matches!(record, Record::Entry { .. }));
        self.after = *after;
    }

    pub fn payload(&self) -> &[u8] {
        &self.buffer[BatchHeader::LEN..]
    }

    /// The room that it takes in a segment.
    pub fn stored_len(&self) -> u64 {
        self.buffer.len().next_multiple_of(BLOCK) as u64
    }

    /// Two batches with the same records, the first of which has `entries` entries.
    pub fn split(self, entries: u64, pool: &Pool) -> [Self; 2] {
        let mut halves = [Self::new(self.before, pool), Self::new(self.before, pool)];
        let mut state = self.before;
        for record in Record::decode_all(self.payload()) {
            let record = record.expect("we encoded it");
            state.advance(&record).expect("it was accepted once");
            let half = usize::from(halves[0].entries == entries);
            halves[half].push(&record, &state);
        }
        halves[1].before = halves[0].after;
        pool.give(self.buffer);
        halves
    }

    /// The blocks to write at `offset` in the segment with this `salt`.
    pub fn into_blocks(mut self, salt: u64, offset: u64, durable: u64) -> Buffer {
        let header = BatchHeader::new(self.payload(), &self.before, durable);
        self.buffer[..BatchHeader::LEN].copy_from_slice(&header.encode(salt, offset));
        self.buffer.pad();
        self.buffer
    }
}

pub(crate) struct Stage {
    state: LogState,
    batches: VecDeque<Batch>,
    bytes: usize,
    batch_bytes: usize,
    replicated: bool,
    pool: Pool,
}

impl Stage {
    pub fn new(state: LogState, options: &Options, pool: Pool) -> Self {
        let batch_bytes = BATCH_BYTES.min(options.segment_bytes as usize / 4);
        Self {
            state,
            batches: VecDeque::new(),
            bytes: 0,
            batch_bytes,
            replicated: options.replicated,
            pool,
        }
    }

    /// The log with every staged record in it.
    pub fn state(&self) -> &LogState {
        &self.state
    }

    /// The size of the staged payloads.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns `len`, if that much may be appended at once.
    #[inline]
    pub fn admit(len: usize) -> Result<usize> {
        if len <= MAX_ENTRY { Ok(len) } else { Err(Error::TooLarge(len)) }
    }

    #[inline]
    pub fn push(&mut self, record: &Record<'_>) -> Result<()> {
        let before = self.state;
        let (len, moves_index) = match *record {
            Record::Entry { data, .. } => (Self::admit(data.len())?, false),
            Record::Purge(id) if id.index <= before.last.index => (0, false),
            Record::Purge(_) if !self.replicated => {
                return Err(Error::misuse("there is no such entry to purge"));
            }
            _ if !self.replicated => {
                return Err(Error::misuse("only a replicated log takes this record"));
            }
            Record::Purge(_) | Record::TruncateAfter(_) => (0, true),
            Record::Vote(_) | Record::Commit(_) => (0, false),
        };
        self.state.advance(record).map_err(Error::Misuse)?;
        let has_room =
            |batch: &Batch| !batch.moves_index && batch.buffer.len() + len <= self.batch_bytes;
        if moves_index || !self.batches.back().is_some_and(has_room) {
            self.batches.push_back(Batch { moves_index, ..Batch::new(before, &self.pool) });
        }
        let batch = self.batches.back_mut().expect("there is one now");
        let len_before = batch.buffer.len();
        batch.push(record, &self.state);
        self.bytes += batch.buffer.len() - len_before;
        Ok(())
    }

    /// The oldest batch. Later records go into another.
    pub fn take(&mut self) -> Option<Batch> {
        self.batches.pop_front().inspect(|batch| self.bytes -= batch.payload().len())
    }
}
