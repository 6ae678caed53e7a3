//! A log that many threads share.
//!
//! Appenders stage records under a short lock, and one thread drives the disk. An appender that
//! finds the disk idle, and would only wait, does the write itself instead.
//!
//! The threads that a commit wakes will mostly append again at once. So a small batch is held
//! until the last of them is running, and they share one sync instead of taking turns.

use std::iter::once;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use treering_format::log::{Identity, LogId, LogState, Record};

use crate::progress::Progress;
use crate::write::committer::{Committer, MARK_DELAY};
use crate::write::stage::Stage;
use crate::write::upkeep::Upkeep;
use crate::{
    Entry, Error, Options, Pending, Position, Reader, Recovery, Result, Tailer, Writer, lock,
};

/// Appenders wait while more than this is staged.
const MAX_STAGED: usize = 16 << 20;
/// A batch of this size does not wait for threads that are waking.
const WORTH_A_SYNC: usize = 32 << 10;

/// A write-ahead log in a directory. Share it by reference or in an `Arc`; dropping it closes it.
pub struct Log {
    shared: Arc<Shared>,
    identity: Identity,
    io: String,
    driver: Option<JoinHandle<Result<()>>>,
}

struct Shared {
    front: Mutex<Front>,
    back: Mutex<Back>,
    upkeep: Arc<Upkeep>,
}

struct Front {
    stage: Stage,
    /// Why no more records are taken.
    ended: Option<Error>,
}

struct Back {
    committer: Committer,
    /// When the driver will next wake by itself.
    alarm: Option<Instant>,
}

impl Log {
    /// Opens the log in `dir` with the default options, making it if there is none.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(dir, Options::default())
    }

    /// Opens the log in `dir`, making it if there is none. Every entry that has not been purged is
    /// checked: a torn tail is dropped, and any other damage is refused with nothing changed.
    pub fn open_with(dir: impl AsRef<Path>, options: Options) -> Result<Self> {
        let recovery = Recovery::begin(&dir, options)?;
        recovery.verify()?;
        Self::start(recovery.finish()?)
    }

    /// Like [`open_with`](Self::open_with), and lends `visit` each entry as it is checked, which
    /// saves reading them twice. If opening then fails, do not use what they have built.
    pub fn open_replaying<E: From<Error>>(
        dir: impl AsRef<Path>,
        options: Options,
        visit: impl FnMut(Entry<&[u8]>) -> Result<(), E>,
    ) -> Result<Self, E> {
        let recovery = Recovery::begin(dir, options)?;
        recovery.replay(visit)?;
        Ok(Self::start(recovery.finish()?)?)
    }

    fn start(writer: Writer) -> Result<Self> {
        let (identity, io) = (writer.identity(), writer.describe_io());
        let Writer { stage, committer } = writer;
        let shared = Arc::new(Shared {
            upkeep: committer.chain.upkeep().clone(),
            front: Front { stage, ended: None }.into(),
            back: Back { committer, alarm: None }.into(),
        });
        let driven = shared.clone();
        let driver =
            thread::Builder::new().name("treering-log".into()).spawn(move || driven.drive());
        let driver = driver.map_err(Error::io("start a thread for", shared.upkeep.dir.path()))?;
        Ok(Self { shared, identity, io, driver: Some(driver) })
    }

    /// Appends an entry, and returns its index once it is durable.
    pub fn append(&self, data: &[u8]) -> Result<u64> {
        self.append_all(&[data])
    }

    /// Appends entries with consecutive indexes, and returns the log's last index once all are
    /// durable. Together they may hold as much as one entry. A crash or a failing disk may keep
    /// only the first few.
    pub fn append_all(&self, entries: &[&[u8]]) -> Result<u64> {
        self.enqueue(entries.iter().map(|data| entry(data)), true)?.wait()
    }

    /// Appends an entry without waiting for the disk, unless that is 16 MiB behind.
    pub fn submit(&self, data: &[u8]) -> Result<Pending> {
        self.submit_record(&entry(data))
    }

    /// Like [`append_all`](Self::append_all), but waits no more than [`submit`](Self::submit).
    pub fn submit_all(&self, entries: &[&[u8]]) -> Result<Pending> {
        self.enqueue(entries.iter().map(|data| entry(data)), false)
    }

    /// Like [`submit`](Self::submit), for a record of any kind. Votes, truncations and commits are
    /// for a [replicated](Options::replicated) log.
    pub fn submit_record(&self, record: &Record<'_>) -> Result<Pending> {
        self.enqueue(once(*record), false)
    }

    /// Gives up the entries through `index`, durably. Their files go in the background, a whole
    /// segment at a time, once no tailer holds them. A replicated log must give the entry's term
    /// too, through [`submit_record`](Self::submit_record).
    pub fn purge_through(&self, index: u64) -> Result<()> {
        if self.identity.replicated {
            return Err(Error::misuse("a replicated log is purged by a record with a term"));
        }
        self.enqueue(once(Record::Purge(LogId { term: 0, index })), true)?.wait().map(drop)
    }

    /// Reads from entry `index` through the last one submitted, waiting first until that is durable.
    pub fn read_from(&self, index: u64) -> Result<Reader> {
        let LogState { records, last, purged, .. } = self.state();
        if index.max(1) <= purged.index {
            return Err(Error::Purged { wanted: index.max(1), first: purged.index + 1 });
        }
        self.progress().wait_for(records)?;
        Ok(Reader::open(&self.shared.upkeep.dir, index)?.through(last.index))
    }

    /// Follows the log from a saved position, or else from the oldest entry on the disk. This
    /// tailer hears of each commit directly, and ends with an error when the log closes.
    pub fn tail(&self, from: Option<Position>) -> Result<Tailer> {
        Tailer::beside(self.progress().clone(), &self.shared.upkeep.dir, from)
    }

    /// What the log holds, counting the records that are not durable yet.
    pub fn state(&self) -> LogState {
        *lock(&self.shared.front).stage.state()
    }

    /// The store that the log belongs to.
    pub fn identity(&self) -> Identity {
        self.identity
    }

    /// Says whether writes go through io_uring or, with the reason, the plain way.
    pub fn describe_io(&self) -> &str {
        &self.io
    }

    /// Makes everything submitted durable and releases the directory. Unlike dropping the log, this
    /// reports a failure.
    pub fn close(mut self) -> Result<()> {
        self.stop()
    }

    fn stop(&mut self) -> Result<()> {
        lock(&self.shared.front).ended.get_or_insert(Error::Closed);
        self.shared.upkeep.bell.ring();
        self.driver.take().map_or(Ok(()), |driver| driver.join().unwrap_or(Err(Error::Closed)))
    }

    fn progress(&self) -> &Arc<Progress> {
        &self.shared.upkeep.progress
    }

    fn enqueue<'a>(
        &self,
        mut records: impl Iterator<Item = Record<'a>> + Clone,
        will_wait: bool,
    ) -> Result<Pending> {
        let lengths = records.clone().filter_map(|record| match record {
            Record::Entry { data, .. } => Some(data.len()),
            _ => None,
        });
        let entry_bytes = lengths.reduce(usize::saturating_add).map(Stage::admit).transpose()?;
        let mut front = self.front_with_room()?;
        let staged_before = front.stage.bytes();
        if let Some(bytes) = entry_bytes {
            self.shared.upkeep.spares.check_room(staged_before + bytes)?;
        }
        records.try_for_each(|record| front.stage.push(&record))?;
        let (state, staged) = (*front.stage.state(), front.stage.bytes());
        drop(front);

        let is_seen_to =
            self.shared.hold_for_wakers(staged) || (will_wait && self.shared.write_if_idle());
        if !is_seen_to && Committer::may_want_more(staged_before, staged) {
            self.shared.upkeep.bell.ring();
        }
        Ok(Pending {
            progress: self.progress().clone(),
            ticket: state.records,
            index: state.last.index,
        })
    }

    fn front_with_room(&self) -> Result<MutexGuard<'_, Front>> {
        loop {
            let durable = self.progress().durable();
            let front = lock(&self.shared.front);
            match &front.ended {
                Some(reason) => return Err(reason.clone()),
                None if front.stage.bytes() <= MAX_STAGED => return Ok(front),
                None => drop(front),
            }
            self.progress().wait_for(durable + 1)?;
        }
    }
}

fn entry(data: &[u8]) -> Record<'_> {
    Record::Entry { term: 0, kind: 0, data }
}

impl Drop for Log {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

impl Shared {
    /// Has a small batch wait for the threads that are waking, and says whether it does.
    fn hold_for_wakers(&self, staged: usize) -> bool {
        staged < WORTH_A_SYNC && self.upkeep.progress.ring_when_all_are_up()
    }

    /// Writes the next batch on this thread if the disk is idle. Returns `false` if it has neither
    /// done that nor woken the driver.
    fn write_if_idle(&self) -> bool {
        let Ok(mut back) = self.back.try_lock() else { return false };
        if !back.committer.is_idle() {
            // The driver may have come for a finished write meanwhile, and found the lock taken.
            drop(back);
            self.upkeep.bell.ring();
            return true;
        }
        let batch = lock(&self.front).stage.take();
        let failed =
            batch.is_some_and(|batch| back.committer.write_now(batch, Instant::now()).is_err());
        let needs_driver = failed
            || !back.committer.is_idle()
            || back
                .committer
                .deadline()
                .is_some_and(|due| back.alarm.is_none_or(|alarm| due < alarm));
        drop(back);
        let staged = lock(&self.front).stage.bytes();
        if needs_driver || (staged > 0 && !self.hold_for_wakers(staged)) {
            self.upkeep.bell.ring();
        }
        true
    }

    fn drive(&self) -> Result<()> {
        // Whatever stops the thread, nobody is left waiting.
        let driven = catch_unwind(AssertUnwindSafe(|| self.drive_until_closed()))
            .unwrap_or(Err(Error::Closed));
        let reason = driven.clone().err().unwrap_or(Error::Closed);
        lock(&self.front).ended = Some(reason.clone());
        self.upkeep.progress.end(reason);
        driven
    }

    fn drive_until_closed(&self) -> Result<()> {
        while lock(&self.front).ended.is_none() {
            let now = Instant::now();
            // An appender has the lock. Queueing for it would cost that one a wake-up each time.
            let Ok(mut back) = self.back.try_lock() else {
                self.upkeep.bell.wait(Some(now + MARK_DELAY));
                continue;
            };
            back.committer.reap(now)?;
            back.committer.start(now, |committer| {
                // A thread that is slow to wake holds the others up only until a mark is due.
                let is_overdue = committer.mark_due().is_some_and(|due| due <= now);
                let stage = &mut lock(&self.front).stage;
                let waits =
                    stage.bytes() == 0 || (!is_overdue && self.hold_for_wakers(stage.bytes()));
                if waits { None } else { committer.pick(stage) }
            })?;
            let alarm = back.committer.deadline();
            back.alarm = alarm;
            drop(back);
            self.upkeep.bell.wait(alarm);
        }
        lock(&self.back).committer.drain(Instant::now(), || lock(&self.front).stage.take())
    }
}
