//! What a standalone engine does as a standby, and as the active that has one.

use std::time::Instant;

use treering_format::snapshot::Framed;
use treering_log::Record;

use super::Engine;
use crate::snapshot::Incoming;
use crate::{Result, StateMachine};

#[doc(hidden)]
impl<M: StateMachine> Engine<M> {
    /// Logs the next entry as another store has it, to be applied like one of its own. Nothing
    /// that has been proposed may be waiting.
    pub fn copy(&mut self, entry: &[u8]) -> Result<()> {
        self.log.push(&Record::Entry { term: 0, kind: Framed::ENTRY_KIND, data: entry })?;
        let mut buffer = self.spare_buffers.pop().unwrap_or_default();
        buffer.extend_from_slice(entry);
        self.unapplied.push_back(buffer);
        self.backlog += entry.len();
        Ok(())
    }

    /// See [`Writer::check_fence`](treering_log::Writer::check_fence).
    #[inline]
    pub fn check_fence(&mut self, now: Instant) -> Result<()> {
        Ok(self.log.check_fence(now)?)
    }

    /// See [`Writer::heed_fence`](treering_log::Writer::heed_fence).
    pub fn heed_fence(&mut self, heeds: bool, now: Instant) -> Result<()> {
        Ok(self.log.heed_fence(heeds, now)?)
    }

    /// Has the next step seal the log's open segment.
    pub fn request_roll(&mut self) {
        self.log.request_roll();
    }

    /// Until then, it starts a snapshot only on request, or once the log is far longer than it
    /// would otherwise have let it grow.
    pub fn hold_snapshots(&mut self, until: Option<Instant>) {
        self.snapshotter.schedule.held_until = until;
    }

    /// Whether only a hold keeps a snapshot from starting.
    pub fn wants_snapshot(&mut self, now: Instant) -> bool {
        self.snapshotter.is_held_back(now)
    }

    /// Whether its last snapshot failed.
    pub fn is_failing_to_snapshot(&self) -> bool {
        self.snapshotter.schedule.is_retrying()
    }

    /// Verifies a snapshot from elsewhere in the background. If it is sound, it counts as the
    /// store's own, and the log is purged behind it.
    pub fn adopt(&mut self, offer: Incoming) {
        self.snapshotter.adopt::<M>(offer, self.applied.index);
    }
}
