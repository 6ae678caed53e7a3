//! Background work on sealed segments: compacting them and retiring them.
//!
//! A failure here loses nothing, so it is reported and the log goes on.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use treering_format::compress::Zstd;
use treering_format::log::{BatchHeader, FIRST_BATCH, LogState, SEAL_OFFSET, SegmentHeader};
use treering_format::names::FileName;

use super::spares::Spares;
use crate::disk::{Access, Bell, Directory, Handle};
use crate::progress::Progress;
use crate::read::catalog;
use crate::{Error, Result, Scanner};

/// Compaction merges batches up to about this size.
const PACKED_BATCH: usize = 256 << 10;

pub(crate) struct Upkeep {
    pub dir: Directory,
    pub spares: Spares,
    pub bell: Bell,
    pub progress: Arc<Progress>,
    /// The last entry that has durably been purged since the log was opened. Files that an earlier
    /// opening left wait for the next purge, which gives tailers time to hold them again.
    purged: AtomicU64,
}

impl Upkeep {
    pub fn new(dir: Directory, spares: Spares, bell: Bell) -> Self {
        Self {
            dir,
            spares,
            progress: Progress::new(bell.clone()).into(),
            bell,
            purged: AtomicU64::new(0),
        }
    }

    pub fn prepare_spare(&self) {
        report("prepare a segment", self.spares.prepare());
        self.bell.ring();
    }

    pub fn note_purged(&self, index: u64) {
        self.purged.fetch_max(index, Relaxed);
    }

    pub fn has_purged(&self) -> bool {
        self.purged.load(Relaxed) > 0
    }

    pub fn retire(&self) {
        let retired = self.progress.holds.respecting(|held| {
            let needed = held.min(self.purged.load(Relaxed) + 1);
            let keep = catalog::locate(&self.dir, needed)?.segment.header.sequence;
            // Oldest first and one at a time, so that a crash leaves no gap.
            for sequence in catalog::sequences(&self.dir)?.into_iter().take_while(|&old| old < keep)
            {
                self.dir.remove(FileName::Packed(sequence))?;
                self.dir.sync()?;
                self.spares.recycle(FileName::Segment(sequence))?;
            }
            Ok(())
        });
        report("remove purged segments", retired);
    }

    /// Replaces a sealed segment by one with no padding and compressed batches.
    pub fn compact(&self, sequence: u64) {
        let (raw, partial) = (FileName::Segment(sequence), FileName::Partial(sequence));
        let compact = || {
            let Some(source) = self.dir.find(raw, Access::Read)? else { return Ok(()) };
            let mut packed = self.dir.open(partial, Access::Create)?;
            pack(Scanner::open_file(source)?, &packed)?;
            self.dir.publish(&mut packed, partial, FileName::Packed(sequence))?;
            self.spares.recycle(raw)
        };
        report(
            "compact a segment",
            compact().or_else(|error| self.dir.remove(partial).and(Err(error))),
        );
    }
}

fn pack(mut source: Scanner, out: &Handle) -> Result<()> {
    let header = SegmentHeader { packed: true, len: 0, ..*source.header() };
    let Ok(Some(seal)) = source.segment().seal else {
        return Err(Error::misuse("only a sealed segment can be compacted"));
    };
    let mut bytes = header.encode();
    bytes.resize(SEAL_OFFSET as usize, 0);
    bytes.extend(seal.encode());
    bytes.resize(FIRST_BATCH as usize, 0);
    out.write(&bytes, 0)?;

    let (mut offset, mut zstd) = (FIRST_BATCH, Zstd::default());
    loop {
        let before: LogState = *source.state();
        bytes.clear();
        while bytes.len() < PACKED_BATCH
            && let Some(scanned) = source.next_record()?
        {
            scanned.record.encode(&mut bytes);
        }
        if bytes.is_empty() {
            return Ok(());
        }
        let (stored, raw_len) = zstd.pack(&bytes);
        let batch = BatchHeader { raw_len, ..BatchHeader::new(stored, &before, seal.records) };
        out.write(&[&batch.encode(header.salt, offset), stored].concat(), offset)?;
        offset += (BatchHeader::LEN + stored.len()) as u64;
    }
}

fn report(what: &str, result: Result<()>) {
    if let Err(error) = result {
        tracing::warn!("could not {what}: {error}");
    }
}
