//! The segment that is being written: what fits in it, and when it gives way to the next.

use std::sync::Arc;
use std::time::Instant;

use treering_format::log::{BLOCK, FIRST_BATCH, Identity, LogState};

use super::spares::Spare;
use super::stage::Batch;
use super::upkeep::Upkeep;
use super::workshop::{Active, Workshop};
use crate::Result;
use crate::disk::{Bell, Buffer, Directory, Handle};
use crate::progress::Progress;

/// Every batch leaves room behind it for the mark that vouches for it.
const MARK: u64 = BLOCK as u64;
/// One part in this many of a segment is left unused, for a restart on a full disk to start in.
const SLACK: u64 = 64;
/// Batches larger than this on average are as fast on blocks that were never written.
const PREWRITING_PAYS_BELOW: u64 = 256 << 10;

/// How much of a batch the active segment takes.
pub(crate) enum Fit {
    Whole,
    Entries(u64),
    None,
}

pub(crate) struct Chain {
    active: Active,
    is_roll_requested: bool,
    workshop: Workshop,
}

impl Chain {
    /// Starts the first segment of this opening of the log.
    pub fn start(
        workshop: Workshop,
        spare: Spare,
        recovered: Option<&Active>,
        before: LogState,
        carried: Vec<Batch>,
    ) -> Result<(Self, LogState)> {
        let now = (workshop.options.platform.clock)();
        let (active, state) = workshop.begin(spare, recovered, before, carried, now)?;
        Ok((Self { active, is_roll_requested: false, workshop }, state))
    }

    /// The length of a segment that can take batches of `stored_len` bytes.
    pub fn len_for(stored_len: u64) -> u64 {
        let used = FIRST_BATCH + stored_len + MARK;
        (used + used.div_ceil(SLACK - 1)).next_multiple_of(BLOCK as u64)
    }

    pub fn spare(&self, stored_len: u64) -> Result<Spare> {
        self.workshop.spares().take(Self::len_for(stored_len), u64::MAX)
    }

    /// Moves to a new segment, and returns the state after `opening`.
    pub fn roll(
        &mut self,
        spare: Spare,
        state: LogState,
        opening: Vec<Batch>,
        now: Instant,
    ) -> Result<LogState> {
        let mean_batch = self.active.offset / self.active.batches.max(1);
        self.workshop.spares().set_prewriting(mean_batch < PREWRITING_PAYS_BELOW);
        let (active, state) =
            self.workshop.begin(spare, Some(&self.active), state, opening, now)?;
        (self.active, self.is_roll_requested) = (active, false);
        // A hold may have moved on, or the purged entries may have been in the old segment.
        self.retire_purged();
        Ok(state)
    }

    pub fn fit(&self, batch: &Batch, now: Instant) -> Fit {
        let Active { header, offset, entries, .. } = &self.active;
        let room = self.workshop.options.segment_entries.saturating_sub(*entries);
        if batch.payload().is_empty() {
            Fit::Whole
        } else if batch.moves_index
            || offset + batch.stored_len() + MARK > header.len - header.len / SLACK
        {
            Fit::None
        } else if self.workshop.spares().is_full() {
            // This segment is the reserve, which outranks the limits on count and age.
            Fit::Whole
        } else if room == 0 || self.roll_due().is_some_and(|due| due <= now) {
            Fit::None
        } else if batch.entries > room {
            Fit::Entries(room)
        } else {
            Fit::Whole
        }
    }

    /// Makes a roll due, unless the segment has no entry.
    pub fn request_roll(&mut self) {
        self.is_roll_requested = self.active.first_entry.is_some();
    }

    /// When the segment has its fill of entries or of time.
    pub fn roll_due(&self) -> Option<Instant> {
        let first_entry = self.active.first_entry.filter(|_| !self.workshop.spares().is_full())?;
        let options = &self.workshop.options;
        match self.is_roll_requested || self.active.entries >= options.segment_entries {
            true => Some(first_entry),
            false => first_entry.checked_add(options.segment_age),
        }
    }

    /// Gives `batch` the next blocks of the segment, and returns their offset and contents.
    pub fn place(&mut self, batch: Batch, durable: u64, now: Instant) -> (u64, Buffer) {
        let (offset, blocks) = self.active.place(batch, durable, now);
        if (offset..self.active.offset).contains(&(self.active.header.len / 2)) {
            self.workshop.spares().assess();
        }
        (offset, blocks)
    }

    /// Has the files removed that hold only purged entries.
    pub fn retire_purged(&self) {
        if self.workshop.upkeep.has_purged() {
            let upkeep = self.workshop.upkeep.clone();
            self.workshop.worker.run(move || upkeep.retire());
        }
    }

    /// Has a spare made if there is none.
    pub fn tend(&self, now: Instant) {
        if self.workshop.spares().start_preparing(now) {
            let upkeep = self.workshop.upkeep.clone();
            self.workshop.worker.run(move || upkeep.prepare_spare());
        }
    }

    pub fn tend_due(&self) -> Option<Instant> {
        self.workshop.spares().next_try()
    }

    /// How many records the active segment's header vouches for.
    pub fn vouched_by_header(&self) -> u64 {
        self.active.header.before.records
    }

    pub fn now(&self) -> Instant {
        (self.workshop.options.platform.clock)()
    }

    pub fn file(&self) -> &Handle {
        &self.active.file
    }

    pub fn identity(&self) -> Identity {
        self.workshop.identity
    }

    pub fn upkeep(&self) -> &Arc<Upkeep> {
        &self.workshop.upkeep
    }

    pub fn dir(&self) -> &Directory {
        &self.workshop.upkeep.dir
    }

    pub fn bell(&self) -> &Bell {
        &self.workshop.upkeep.bell
    }

    pub fn progress(&self) -> Arc<Progress> {
        self.workshop.upkeep.progress.clone()
    }
}
