//! Group commit: writes batches as the disk has room for them, and reports them durable in order.
//!
//! There is no timer. What is staged while the disk is busy forms the next batch.
//!
//! Invariant: `vouched <= durable <= placed`, and nothing past `durable` is ever reported.
//! A failed write or sync ends the log: the kernel may have dropped the pages, so a retry proves nothing.
//!
//! So does a fence. It is looked for after a sync and before the report, and a successor raises it
//! before reading the log. So either we see the fence, or the successor sees the batch.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use treering_format::log::LogState;

use super::chain::{Chain, Fit};
use super::stage::{Batch, Pool, Stage};
use crate::disk::{Queue, Write};
use crate::progress::Progress;
use crate::{Error, Meters, Options, Result};

/// A log that has been idle this long writes a mark to vouch for its last batch.
pub(crate) const MARK_DELAY: Duration = Duration::from_millis(2);
/// Overlapping writes hide the disk's latency, but each costs processor time and makes the next one
/// smaller. So a batch joins others only if it is as large as they are together, or this large.
const WORTH_JOINING: usize = 128 << 10;
/// How often a batch that has no room is tried again.
const ROOM_RETRY: Duration = Duration::from_millis(250);
/// How long an owner that only reads may go on after a fence was raised.
const FENCE_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) struct Committer {
    // Declared first, so that writes have finished before the chain gives up its lock.
    queue: Box<dyn Queue>,
    pub chain: Chain,
    pool: Pool,
    /// Batches that have left the stage, but wait for a new segment.
    blocked: VecDeque<Batch>,
    in_flight: VecDeque<Flight>,
    /// The tag of the oldest outstanding write.
    first_tag: u64,
    placed: LogState,
    durable: LogState,
    /// The highest voucher that has been sent to the disk.
    vouched: u64,
    last_commit: Instant,
    /// Set while a roll waits for room on the disk.
    retry_at: Option<Instant>,
    /// When `check_fence` next looks, or `None` if one is ignored.
    fence_due: Option<Instant>,
    failure: Option<Error>,
    pub meters: Meters,
    pub progress: Arc<Progress>,
}

/// A write that has not been reported.
struct Flight {
    after: LogState,
    bytes: usize,
    /// `None` once it has finished.
    began: Option<Instant>,
}

impl Committer {
    pub fn new(
        chain: Chain,
        queue: Box<dyn Queue>,
        state: LogState,
        pool: Pool,
        options: &Options,
    ) -> Self {
        let progress = chain.progress();
        progress.advance(state.records);
        Self {
            vouched: chain.vouched_by_header(),
            last_commit: chain.now(),
            fence_due: (!options.ignores_fence).then(|| chain.now()),
            queue,
            chain,
            pool,
            blocked: VecDeque::new(),
            in_flight: VecDeque::new(),
            first_tag: 0,
            placed: state,
            durable: state,
            retry_at: None,
            failure: None,
            meters: Meters::default(),
            progress,
        }
    }

    pub fn durable(&self) -> &LogState {
        &self.durable
    }

    pub fn describe_io(&self) -> String {
        self.queue.describe()
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty() && self.blocked.is_empty()
    }

    /// Whether a batch of `bytes` would be started now.
    pub fn wants(&self, bytes: usize) -> bool {
        let outstanding = self.in_flight.iter().map(|flight| flight.bytes);
        self.blocked.is_empty()
            && self.in_flight.len() < self.queue.depth()
            && bytes >= outstanding.sum::<usize>().clamp(1, WORTH_JOINING)
    }

    /// Whether to ask [`wants`](Self::wants) again, now that the stage has grown. The end of each
    /// write is another chance.
    pub fn may_want_more(bytes_before: usize, bytes: usize) -> bool {
        let steps = [1, WORTH_JOINING / 8, WORTH_JOINING / 2, WORTH_JOINING];
        steps.iter().any(|step| (bytes_before + 1..=bytes).contains(step))
    }

    /// The stage's next batch, if it is wanted now.
    pub fn pick(&self, stage: &mut Stage) -> Option<Batch> {
        self.wants(stage.bytes()).then(|| stage.take())?
    }

    /// Takes note of the writes that have finished.
    pub fn reap(&mut self, now: Instant) -> Result<()> {
        self.guarded(|this| {
            while let Some((mut write, result)) = this.queue.reap() {
                write.done += this.chain.file().wrote(result)?;
                if write.done < write.buffer.len() {
                    this.submit(write)?;
                } else {
                    let began = this.in_flight[(write.tag - this.first_tag) as usize].began.take();
                    this.note_synced(began.unwrap_or(now));
                    this.pool.give(write.buffer);
                }
            }
            let finished =
                this.in_flight.iter().take_while(|flight| flight.began.is_none()).count();
            this.first_tag += finished as u64;
            let newest = this.in_flight.drain(..finished).next_back();
            newest.map_or(Ok(()), |flight| this.commit(flight.after, now))
        })
    }

    /// Looks for a fence, unless that was done a moment ago.
    #[inline]
    pub fn check_fence(&mut self, now: Instant) -> Result<()> {
        if self.fence_due.is_some_and(|due| due <= now) {
            self.heed_fence(true, now)
        } else {
            Ok(())
        }
    }

    /// Starts or stops heeding a fence. To start is to look for one.
    pub fn heed_fence(&mut self, heeds: bool, now: Instant) -> Result<()> {
        self.fence_due = heeds.then_some(now);
        self.guarded(|this| this.look_for_fence(now))
    }

    /// Starts whatever is due: writes of the batches that `staged` offers, a roll, or a mark.
    pub fn start(
        &mut self,
        now: Instant,
        mut staged: impl FnMut(&Self) -> Option<Batch>,
    ) -> Result<()> {
        self.guarded(|this| {
            if this.blocked.is_empty() && this.retry_at.is_some_and(|at| at <= now) {
                this.stall_until(None);
            }
            while this.in_flight.len() < this.queue.depth()
                && let Some(batch) = this.blocked.pop_front().or_else(|| staged(this))
                && let Some(batch) = this.make_room(batch, now)?
            {
                this.send(batch, now)?;
            }
            if this.is_idle() && this.chain.roll_due().is_some_and(|due| due <= now) {
                this.roll(0, now)?;
            }
            if this.mark_due().is_some_and(|due| due <= now) {
                this.send(Batch::new(this.placed, &this.pool), now)?;
            }
            this.chain.tend(now);
            Ok(())
        })
    }

    /// Writes a batch on this thread, which saves two hand-offs. The committer must be idle.
    pub fn write_now(&mut self, batch: Batch, now: Instant) -> Result<()> {
        self.guarded(|this| {
            if let Some(batch) = this.make_room(batch, now)? {
                let (write, began) = (this.place(batch, now), this.chain.now());
                this.chain.file().write(&write.buffer, write.offset)?;
                this.chain.file().sync()?;
                this.note_synced(began);
                this.pool.give(write.buffer);
                this.commit(this.placed, now)?;
            }
            Ok(())
        })
    }

    /// Blocks until all that `staged` has is durable and vouched for.
    pub fn drain(&mut self, now: Instant, mut staged: impl FnMut() -> Option<Batch>) -> Result<()> {
        loop {
            self.reap(now)?;
            if !self.in_flight.is_empty() {
                self.chain.bell().wait(None);
            } else if let Some(batch) = self.blocked.pop_front().or_else(&mut staged) {
                self.write_now(batch, now)?;
                if self.retry_at.is_some() && !self.blocked.is_empty() {
                    return Err(Error::Full(self.chain.dir().path().into()));
                }
            } else if self.mark_due().is_some() {
                self.write_now(Batch::new(self.placed, &self.pool), now)?;
            } else {
                return Ok(());
            }
        }
    }

    /// When `start` next has something to do that no ring of the bell will announce.
    pub fn deadline(&self) -> Option<Instant> {
        let roll = self.retry_at.or(self.chain.roll_due()).filter(|_| self.in_flight.is_empty());
        [self.mark_due(), roll, self.chain.tend_due()].into_iter().flatten().min()
    }

    pub fn mark_due(&self) -> Option<Instant> {
        let needed = self.in_flight.is_empty() && self.vouched < self.durable.records;
        needed.then(|| self.last_commit + MARK_DELAY)
    }

    /// Returns as much of `batch` as can be written now, rolling if it must and blocking the rest.
    fn make_room(&mut self, mut batch: Batch, now: Instant) -> Result<Option<Batch>> {
        loop {
            match self.chain.fit(&batch, now) {
                Fit::Whole => return Ok(Some(batch)),
                Fit::Entries(count) => {
                    let [head, tail] = batch.split(count, &self.pool);
                    self.blocked.push_front(tail);
                    batch = head;
                }
                Fit::None => {
                    let needed = batch.stored_len();
                    self.blocked.push_front(batch);
                    let could_roll =
                        self.in_flight.is_empty() && self.retry_at.is_none_or(|at| at <= now);
                    if could_roll {
                        self.roll(needed, now)?;
                    }
                    // Rolled or stalled, the segment may now take what it would not.
                    match could_roll.then(|| self.blocked.pop_front()).flatten() {
                        Some(next) => batch = next,
                        None => return Ok(None),
                    }
                }
            }
        }
    }

    /// Starts a new segment with room for `needed` bytes, or stalls if the disk lacks that.
    fn roll(&mut self, needed: u64, now: Instant) -> Result<()> {
        let spare = match self.chain.spare(needed) {
            Err(error) if error.is_out_of_space() => {
                self.stall_until(Some(now + ROOM_RETRY));
                return Ok(());
            }
            spare => spare?,
        };
        self.stall_until(None);
        let opens = self.blocked.front().is_some_and(|batch| batch.moves_index);
        let opening: Vec<_> = self.blocked.drain(..usize::from(opens)).collect();
        self.placed = self.chain.roll(spare, self.placed, opening, now)?;
        self.vouched = self.chain.vouched_by_header();
        self.commit(self.placed, now)?;
        // The stage may have more, and the opening batch leaves no write to announce that.
        self.chain.bell().ring();
        Ok(())
    }

    fn stall_until(&mut self, retry_at: Option<Instant>) {
        self.retry_at = retry_at;
        self.chain.upkeep().spares.set_stalled(retry_at.is_some());
    }

    fn place(&mut self, batch: Batch, now: Instant) -> Write {
        if !batch.payload().is_empty() {
            self.meters.batch_bytes.note(batch.payload().len() as u64);
        }
        (self.placed, self.vouched) = (batch.after, self.durable.records);
        let (offset, buffer) = self.chain.place(batch, self.vouched, now);
        let tag = self.first_tag + self.in_flight.len() as u64;
        Write { file: self.chain.file().file.clone(), offset, buffer, done: 0, tag }
    }

    fn send(&mut self, batch: Batch, now: Instant) -> Result<()> {
        let (bytes, write) = (batch.payload().len(), self.place(batch, now));
        self.in_flight.push_back(Flight {
            after: self.placed,
            bytes,
            began: Some(self.chain.now()),
        });
        self.submit(write)
    }

    fn submit(&mut self, write: Write) -> Result<()> {
        self.queue.submit(write).map_err(Error::io("write", &self.chain.file().path))
    }

    fn note_synced(&mut self, began: Instant) {
        let took = self.chain.now().saturating_duration_since(began);
        self.meters.sync_micros.note(took.as_micros() as u64);
    }

    fn commit(&mut self, state: LogState, now: Instant) -> Result<()> {
        // A mark acknowledges nothing.
        if state.records > self.durable.records {
            self.look_for_fence(now)?;
        }
        if state.purged != self.durable.purged {
            self.chain.upkeep().note_purged(state.purged.index);
            self.chain.retire_purged();
        }
        (self.durable, self.last_commit) = (state, now);
        self.progress.advance(state.records);
        Ok(())
    }

    fn look_for_fence(&mut self, now: Instant) -> Result<()> {
        let Some(due) = &mut self.fence_due else { return Ok(()) };
        *due = now + FENCE_INTERVAL;
        self.chain.dir().check_unfenced()
    }

    /// Runs `step` unless the log has failed, and makes its failure final.
    fn guarded(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        step(self).inspect_err(|error| {
            self.failure = Some(error.clone());
            self.progress.end(error.clone());
        })
    }
}

impl Drop for Committer {
    fn drop(&mut self) {
        self.progress.end(Error::Closed);
    }
}
