//! Turns a spare file into the next segment.
//!
//! A roll goes in this order, with nothing in flight:
//! 1. write the header and any opening batches into a spare file, and sync it;
//! 2. rename it, and sync the directory: a segment's name never stands for half a header;
//! 3. seal the predecessor, and sync that: from now on, losing the new file is noticed.
//!
//! Only then is anything in the new segment acknowledged.

use std::sync::Arc;
use std::time::Instant;

use treering_format::log::{FIRST_BATCH, Identity, LogState, SEAL_OFFSET, Seal, SegmentHeader};
use treering_format::names::FileName;

use super::spares::{Spare, Spares};
use super::stage::Batch;
use super::upkeep::Upkeep;
use crate::disk::{Buffer, Handle, Lock};
use crate::{Options, Result, Worker};

/// A segment that is open for writing, or was when the log was last open.
pub(crate) struct Active {
    pub file: Handle,
    pub header: SegmentHeader,
    pub offset: u64,
    pub payload_bytes: u64,
    pub batches: u64,
    pub entries: u64,
    pub first_entry: Option<Instant>,
}

impl Active {
    pub fn new(file: Handle, header: SegmentHeader) -> Self {
        Self {
            file,
            header,
            offset: FIRST_BATCH,
            payload_bytes: 0,
            batches: 0,
            entries: 0,
            first_entry: None,
        }
    }

    pub fn place(&mut self, batch: Batch, durable: u64, now: Instant) -> (u64, Buffer) {
        let offset = self.offset;
        self.offset += batch.stored_len();
        self.payload_bytes += batch.payload().len() as u64;
        self.batches += 1;
        self.entries += batch.entries;
        self.first_entry = self.first_entry.or((batch.entries > 0).then_some(now));
        (offset, batch.into_blocks(self.header.salt, offset, durable))
    }
}

/// Writes the seal that `successor` implies into the segment `file`.
pub(crate) fn seal(file: &Handle, successor: &SegmentHeader) -> Result<()> {
    let mut block = Buffer::default();
    block.extend(&Seal::by(successor).encode());
    block.pad();
    file.write(&block, SEAL_OFFSET)?;
    file.sync()
}

/// What it takes to make segments.
pub(crate) struct Workshop {
    pub identity: Identity,
    pub options: Options,
    pub upkeep: Arc<Upkeep>,
    pub worker: Worker,
    // Declared last, so that it is held until the worker has finished.
    pub _lock: Lock,
}

impl Workshop {
    pub fn spares(&self) -> &Spares {
        &self.upkeep.spares
    }

    /// Makes the segment after `predecessor`, and returns it with the state after `opening`.
    pub fn begin(
        &self,
        spare: Spare,
        predecessor: Option<&Active>,
        before: LogState,
        opening: Vec<Batch>,
        now: Instant,
    ) -> Result<(Active, LogState)> {
        self.spares().assess();
        let after = opening.last().map_or(before, |batch| batch.after);
        let moved = opening.first().filter(|batch| batch.moves_index).map(|batch| batch.after);
        let header = SegmentHeader {
            identity: self.identity,
            sequence: predecessor.map_or(1, |old| old.header.sequence + 1),
            // Never 0, which is what unwritten blocks hold.
            salt: (self.options.platform.random)().max(1),
            predecessor_salt: predecessor.map_or(0, |old| old.header.salt),
            packed: false,
            before,
            first_index: moved.unwrap_or(before).last.index + 1,
            synced: after.records,
            len: spare.len,
        };
        let mut active = Active::new(spare.file, header);
        let mut head = Buffer::zeroed(FIRST_BATCH as usize);
        let encoded = header.encode();
        head[..encoded.len()].copy_from_slice(&encoded);
        active.file.write(&head, 0)?;
        for batch in opening {
            let (offset, blocks) = active.place(batch, before.records, now);
            active.file.write(&blocks, offset)?;
        }
        self.upkeep.dir.publish(
            &mut active.file,
            spare.name,
            FileName::Segment(header.sequence),
        )?;

        if let Some(old) = predecessor {
            seal(&old.file, &header)?;
            if old.payload_bytes < old.header.len / 4 {
                let (upkeep, sequence) = (self.upkeep.clone(), old.header.sequence);
                self.worker.run(move || upkeep.compact(sequence));
            }
        }
        Ok((active, after))
    }
}

impl Drop for Workshop {
    fn drop(&mut self) {
        self.spares().stop_preparing();
    }
}
