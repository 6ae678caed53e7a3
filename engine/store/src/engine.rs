//! Decide, log, apply: a state machine and its log under one owner.
//!
//! Invariant: the machine shows exactly the entries up to `applied`, and all of those are durable.

mod replica;
mod standby;

use std::collections::VecDeque;
use std::path::Path;
use std::time::Instant;

use treering_format::Malformed;
use treering_format::snapshot::{Framed, Scope};
use treering_log::disk::Bell;
use treering_log::{Histogram, LogId, Record, Writer};

use crate::foresight::Foresight;
use crate::recover::{Opened, open};
use crate::snapshot::{Checkpoint, Snapshotter};
use crate::{Error, Options, Result, StateMachine};
use replica::Replica;

/// An entry is closed at this size even if the disk is not ready for it.
const ENTRY_BYTES: usize = 512 << 10;
/// Callers stop proposing while this much is not applied.
const MAX_BACKLOG: usize = 16 << 20;
const SPARE_BUFFERS: usize = 8;

/// A store for an event loop, with no thread between its owner and the disk.
///
/// The loop calls [`step`](Self::step) whenever it has proposed something, the [`bell`](Self::bell)
/// has rung, or the deadline from the last step has come. An error from a step is final.
pub struct Engine<M: StateMachine> {
    // Declared first, so that its worker has stopped before the log gives up its lock.
    snapshotter: Snapshotter,
    log: Writer,
    machine: M,
    txn: Vec<u8>,
    /// The transactions that will make up the next entry.
    open_entry: Vec<u8>,
    /// The entries after `applied` that the log has been given.
    unapplied: VecDeque<Vec<u8>>,
    spare_buffers: Vec<Vec<u8>>,
    backlog: usize,
    applied: LogId,
    proposed: u64,
    entry_transactions: Histogram,
    /// The size of a transaction that was decided and could not be logged.
    oversized: Option<usize>,
    /// As a manifest has it.
    membership: Vec<u8>,
    /// `None` in a standalone store.
    replica: Option<Replica>,
    foresight: Foresight,
}

impl<M: StateMachine> Engine<M> {
    /// Opens the store in the data directory `dir`, making it if there is none. The state is that
    /// of the newest sound snapshot and the log after it. A refusal changes no file.
    pub fn open(dir: impl AsRef<Path>, options: Options) -> Result<Self> {
        Self::new(open::<M>(dir.as_ref(), &options, None)?, dir.as_ref(), options)
    }

    fn new(Opened { rebuilt, log, lock }: Opened<M>, dir: &Path, options: Options) -> Result<Self> {
        Ok(Self {
            snapshotter: Snapshotter::new(options.dirs(dir), lock, options, &log, &rebuilt)?,
            log,
            machine: rebuilt.machine,
            txn: Vec::new(),
            open_entry: Vec::new(),
            unapplied: VecDeque::new(),
            spare_buffers: Vec::new(),
            backlog: 0,
            applied: rebuilt.last,
            proposed: 0,
            entry_transactions: Histogram::default(),
            oversized: None,
            membership: rebuilt.membership,
            replica: None,
            foresight: Foresight::default(),
        })
    }

    /// The committed state.
    #[inline]
    pub fn machine(&self) -> &M {
        &self.machine
    }

    /// The last entry that has been applied.
    pub fn applied(&self) -> LogId {
        self.applied
    }

    /// How many transactions have been proposed since the store was opened.
    pub fn proposed(&self) -> u64 {
        self.proposed
    }

    /// How many transactions each entry has had, of those applied since the store was opened.
    #[doc(hidden)]
    pub fn entry_transactions(&self) -> &Histogram {
        &self.entry_transactions
    }

    /// The log underneath.
    pub fn log(&self) -> &Writer {
        &self.log
    }

    /// Rings when there is something for [`step`](Self::step) to do.
    pub fn bell(&self) -> &Bell {
        self.log.bell()
    }

    /// Whether the disk is so far behind that callers should wait before they propose more.
    #[inline]
    pub fn is_backlogged(&self) -> bool {
        self.backlog > MAX_BACKLOG
    }

    /// Fails while the disk is too full for more transactions.
    #[inline]
    pub fn check_room(&self) -> Result<()> {
        Ok(self.log.check_room(self.open_entry.len())?)
    }

    /// Has `decide` write one transaction, which will be applied after all those proposed before.
    /// Call [`check_room`](Self::check_room) first, unless it deserves the disk's reserve.
    ///
    /// One over 32 MiB ends the store, since later decisions might rest on it.
    #[inline]
    pub fn propose<R>(&mut self, decide: impl FnOnce(&mut M, &mut Vec<u8>) -> R) -> Result<R> {
        self.txn.clear();
        let decision = decide(&mut self.machine, &mut self.txn);
        if self.txn.len() > Framed::MAX_LEN {
            self.oversized = Some(self.txn.len());
        }
        self.oversized.map_or(Ok(()), |len| Err(Error::TooLarge(len)))?;
        let len_before = self.open_entry.len();
        Framed(&self.txn).encode(&mut self.open_entry);
        self.backlog += self.open_entry.len() - len_before;
        self.proposed += 1;
        if self.open_entry.len() >= ENTRY_BYTES {
            self.close_entry()?;
        }
        Ok(decision)
    }

    /// The size of what the next flush has to write.
    pub fn unflushed_bytes(&self) -> usize {
        if self.replica.is_none() { self.open_entry.len() } else { self.log.staged_bytes() }
    }

    /// Starts writing what has been proposed, if the disk is ready for it. A step does this too.
    pub fn flush(&mut self, now: Instant) -> Result<()> {
        self.log.reap(now)?;
        if self.replica.is_none() && self.log.wants(self.open_entry.len()) {
            self.close_entry()?;
        }
        Ok(self.log.flush(now)?)
    }

    /// Like [`flush`](Self::flush), but see [`Writer::flush_and_wait`].
    pub fn flush_and_wait(&mut self, now: Instant) -> Result<()> {
        self.log.reap(now)?;
        if self.replica.is_none() && self.log.is_idle() {
            self.close_entry()?;
        }
        Ok(self.log.flush_and_wait(now)?)
    }

    /// Does all that is due, and returns when more will be. `on_applied` is called after each
    /// transaction, with the state as that one left it.
    pub fn step(
        &mut self,
        now: Instant,
        on_applied: impl FnMut(&M, M::Output),
    ) -> Result<Option<Instant>> {
        if let Some(len) = self.oversized {
            // That error says "not logged", so it must not reach those who came before.
            return self.drain(now, on_applied).and(Err(Error::TooLarge(len)));
        }
        if self.commit_due().is_some_and(|due| due <= now) {
            self.log_commit()?;
        }
        // The disk gets its next write first, so that it works while we apply.
        self.flush(now)?;
        self.apply_durable(on_applied)?;
        let obsolete = self.snapshotter.step(&self.machine, (self.applied, &self.membership), now);
        match (obsolete, &mut self.replica) {
            (Some(_), Some(replica)) => replica.obsolete = obsolete,
            (Some(obsolete), None) => {
                self.log.push(&Record::Purge(obsolete))?;
                self.log.flush(now)?;
            }
            (None, _) => {}
        }
        // A roll makes entries durable too, and the snapshotter may want to go straight on.
        let is_overdue =
            self.replica.is_none() && self.applied.index < self.log.durable().last.index;
        let own = is_overdue.then_some(now).or(self.commit_due());
        Ok([own, self.log.deadline(), self.snapshotter.deadline(now)].into_iter().flatten().min())
    }

    /// How far behind the newest snapshot is.
    #[doc(hidden)]
    pub fn checkpoint(&self) -> Checkpoint {
        self.snapshotter.checkpoint
    }

    /// The index of the last entry that the newest sound snapshot covers.
    pub fn snapshot_index(&self) -> u64 {
        self.snapshotter.newest
    }

    /// Has a snapshot started as soon as none is running.
    pub fn request_snapshot(&mut self) {
        self.snapshotter.schedule.request();
    }

    /// How the last snapshot ended, once: the index of the last entry that it covers, or an error.
    pub fn take_snapshot_outcome(&mut self) -> Option<Result<u64>> {
        self.snapshotter.take_outcome()
    }

    /// Blocks until everything proposed is durable and applied. Call it before dropping the engine.
    pub fn drain(&mut self, now: Instant, on_applied: impl FnMut(&M, M::Output)) -> Result<()> {
        self.close_entry()?;
        self.log_commit()?;
        self.log.drain(now)?;
        self.apply_durable(on_applied)
    }

    fn close_entry(&mut self) -> Result<()> {
        if let (Some(replica), false) = (&mut self.replica, self.open_entry.is_empty()) {
            replica.proposals.push_back(std::mem::take(&mut self.open_entry));
        } else if !self.open_entry.is_empty() {
            self.log.push(&Record::Entry {
                term: 0,
                kind: Framed::ENTRY_KIND,
                data: &self.open_entry,
            })?;
            let next = self.spare_buffers.pop().unwrap_or_default();
            self.unapplied.push_back(std::mem::replace(&mut self.open_entry, next));
        }
        Ok(())
    }

    fn apply_durable(&mut self, mut on_applied: impl FnMut(&M, M::Output)) -> Result<()> {
        if self.replica.is_some() {
            return self.apply_committed(on_applied);
        }
        while self.applied.index < self.log.durable().last.index
            && let Some(mut entry) = self.unapplied.pop_front()
        {
            let id = LogId { index: self.applied.index + 1, ..self.applied };
            let count = self.apply_transactions(id, &entry, &mut on_applied)?;
            self.note_applied(id, entry.len(), count);
            if self.spare_buffers.len() < SPARE_BUFFERS && entry.capacity() <= 4 * ENTRY_BYTES {
                entry.clear();
                self.spare_buffers.push(entry);
            }
        }
        Ok(())
    }

    /// Returns their number.
    fn apply_transactions(
        &mut self,
        LogId { index, .. }: LogId,
        entry: &[u8],
        on_applied: impl FnMut(&M, M::Output),
    ) -> Result<u64> {
        apply_entry(&mut self.machine, entry, Scope::All, &mut self.foresight, on_applied)
            .inspect(|&count| self.entry_transactions.note(count))
            .map_err(|cause| Error::Unapplicable { index, cause })
    }

    fn note_applied(&mut self, id: LogId, bytes: usize, transactions: u64) {
        self.applied = id;
        self.backlog -= bytes;
        self.snapshotter.note_applied(bytes as u64, transactions);
    }
}

/// The transactions in one entry of a store's log.
#[inline]
pub fn transactions(entry: &[u8]) -> impl Iterator<Item = Result<&[u8], Malformed>> {
    Framed::decode_all(entry).map(|framed| framed.map(|Framed(txn)| txn))
}

/// Applies the transactions of one entry, fetching ahead where that pays. Returns their number.
#[inline]
pub(crate) fn apply_entry<M: StateMachine>(
    machine: &mut M,
    entry: &[u8],
    scope: Scope<'_>,
    foresight: &mut Foresight,
    mut on_applied: impl FnMut(&M, M::Output),
) -> Result<u64, Malformed> {
    let (mut txns, mut count) = (Framed::decode_all(entry), 0);
    while let rest = txns.rest()
        && let Some(framed) = txns.next()
    {
        if entry.len() >= Foresight::WORTH_IT {
            foresight.before_item(|| {
                machine.foresee(transactions(rest).flatten().take(Foresight::STRIDE))
            });
        }
        let output = machine.apply(framed?.0, scope)?;
        on_applied(machine, output);
        count += 1;
    }
    foresight.pause();
    Ok(count)
}
