//! A log with one owner and no thread of its own between that owner and the disk.

use std::time::Instant;

use treering_format::log::{Identity, LogState, Record};

use super::committer::Committer;
use super::stage::Stage;
use crate::disk::{Bell, Directory};
use crate::{Meters, Position, Result, Tailer};

/// A log for an event loop. [`Recovery::finish`](crate::Recovery::finish) makes one.
///
/// The loop calls [`reap`](Self::reap) and [`flush`](Self::flush) whenever it has pushed records,
/// the [`bell`](Self::bell) has rung, or the [`deadline`](Self::deadline) has come. Only a roll
/// blocks it. After an error from either, the log is closed. Keep it on one thread: io_uring
/// cancels the writes of a thread that exits.
pub struct Writer {
    pub(crate) stage: Stage,
    pub(crate) committer: Committer,
}

impl Writer {
    pub(super) fn new(stage: Stage, committer: Committer) -> Self {
        tracing::info!(
            "{}: writing by {}",
            committer.chain.dir().path().display(),
            committer.describe_io()
        );
        Self { stage, committer }
    }

    /// Gives `record` its place in the log, and returns the state after it. The caller bounds how
    /// much is staged, and refuses what can wait while [`check_room`](Self::check_room) fails.
    #[inline]
    pub fn push(&mut self, record: &Record<'_>) -> Result<&LogState> {
        self.stage.push(record)?;
        Ok(self.stage.state())
    }

    /// Whether `flush` would start a write at once if `bytes` more were pushed.
    pub fn wants(&self, bytes: usize) -> bool {
        self.committer.wants(self.stage.bytes() + bytes)
    }

    /// Starts writing what has been pushed, as far as the disk is ready for it.
    pub fn flush(&mut self, now: Instant) -> Result<()> {
        self.committer.start(now, |committer| committer.pick(&mut self.stage))
    }

    /// The size of what has been pushed, and is not being written yet.
    pub fn staged_bytes(&self) -> usize {
        self.stage.bytes()
    }

    /// Whether no write is outstanding.
    pub fn is_idle(&self) -> bool {
        self.committer.is_idle()
    }

    /// If the log is idle, makes the next batch durable on this thread. For an owner that has
    /// nothing else to do, that is quicker than being woken.
    pub fn flush_and_wait(&mut self, now: Instant) -> Result<()> {
        let batch = self.is_idle().then(|| self.stage.take()).flatten();
        batch.map_or(Ok(()), |batch| self.committer.write_now(batch, now))
    }

    /// Takes note of finished writes, which moves [`durable`](Self::durable) on.
    pub fn reap(&mut self, now: Instant) -> Result<()> {
        self.committer.reap(now)
    }

    /// Has the segment sealed by the next flush that can, unless it has no entry.
    pub fn request_roll(&mut self) {
        self.committer.chain.request_roll();
    }

    /// Closes the log if it was fenced more than 20 ms ago. A commit always looks for a fence; call
    /// this before answering from what was committed earlier.
    #[inline]
    #[doc(hidden)]
    pub fn check_fence(&mut self, now: Instant) -> Result<()> {
        self.committer.check_fence(now)
    }

    /// Changes [`Options::ignores_fence`](crate::Options::ignores_fence). Heeding a fence that is
    /// there closes the log at once.
    #[doc(hidden)]
    pub fn heed_fence(&mut self, heeds: bool, now: Instant) -> Result<()> {
        self.committer.heed_fence(heeds, now)
    }

    /// The log with everything that has been pushed.
    pub fn staged(&self) -> &LogState {
        self.stage.state()
    }

    /// The log as far as it is durable.
    pub fn durable(&self) -> &LogState {
        self.committer.durable()
    }

    /// Fails if the disk is too full for `bytes` more than is staged, or for anything at all.
    #[inline]
    pub fn check_room(&self, bytes: usize) -> Result<()> {
        self.committer.chain.upkeep().spares.check_room(self.stage.bytes() + bytes)
    }

    /// Rings when a write or some background work has finished.
    pub fn bell(&self) -> &Bell {
        self.committer.chain.bell()
    }

    /// When `flush` next has something to do unprompted.
    pub fn deadline(&self) -> Option<Instant> {
        self.committer.deadline()
    }

    /// The store that the log belongs to.
    pub fn identity(&self) -> Identity {
        self.committer.chain.identity()
    }

    /// Where the log is.
    pub fn directory(&self) -> &Directory {
        self.committer.chain.dir()
    }

    /// How its writes have gone.
    #[doc(hidden)]
    pub fn meters(&self) -> &Meters {
        &self.committer.meters
    }

    /// Says whether writes go through io_uring or, with the reason, the plain way.
    pub fn describe_io(&self) -> String {
        self.committer.describe_io()
    }

    /// See [`Log::tail`](crate::Log::tail).
    pub fn tail(&self, from: Option<Position>) -> Result<Tailer> {
        Tailer::beside(self.committer.progress.clone(), self.directory(), from)
    }

    /// Blocks until everything pushed is durable and vouched for.
    pub fn drain(&mut self, now: Instant) -> Result<()> {
        self.committer.drain(now, || self.stage.take())
    }
}
