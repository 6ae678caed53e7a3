//! Takes snapshots while the store runs. The engine's thread captures one slice a step; a worker
//! compresses and writes them, publishes the file, prunes, and in between scrubs.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, Sender, unbounded};
use treering_format::names::FileName;
use treering_format::snapshot::Manifest;
use treering_log::disk::{Bell, Lock};
use treering_log::{Identity, LogId, Worker, Writer};

use super::schedule::Schedule;
use super::writer::{Captured, Progress, SnapshotWriter};
use super::{Incoming, retention, scrub};
use crate::{Dirs, Error, Options, Rebuilt, Result, StateMachine};

/// How many slices may wait for the worker.
const SLICES_AHEAD: usize = 4;
/// The first scrub comes this soon, so that a server which is often restarted has one too.
const FIRST_SCRUB: Duration = Duration::from_secs(600);
/// The pause between the files of a scrub.
const SCRUB_PAUSE: Duration = Duration::from_millis(100);

/// How far behind the newest snapshot is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    /// When it was published, or when the store was opened if that is later.
    pub since: Instant,
    /// How much of the log a recovery would replay on top of it.
    pub unmerged_bytes: u64,
}

pub(crate) struct Snapshotter {
    worker: Worker,
    pub checkpoint: Checkpoint,
    /// The last entry of the newest sound snapshot.
    pub newest: u64,
    /// How much of `unmerged_bytes` the snapshot that is being finished covers.
    merged_bytes: u64,
    shared: Arc<Shared>,
    reports: Receiver<Report>,
    pub schedule: Schedule,
    phase: Phase,
    /// How many have been started. A report from one that was given up must not end the next.
    captures: u64,
    slice_bytes: usize,
    outcome: Option<Result<u64>>,
    scrub_interval: Duration,
    /// `None` while the worker has a file to check.
    next_scrub: Option<Instant>,
    unscrubbed: VecDeque<FileName>,
}

/// What the worker's jobs use.
struct Shared {
    dirs: Dirs,
    identity: Identity,
    keep: Option<usize>,
    /// The file that is being written, or why it cannot be.
    writer: Mutex<Option<Result<SnapshotWriter>>>,
    reports: Sender<Report>,
    bell: Bell,
    _lock: Lock,
}

enum Phase {
    Idle { due: Option<Instant> },
    Capturing { next: Vec<u8>, buffers: Vec<Vec<u8>> },
    Finishing,
}

enum Report {
    Written { capture: u64, buffer: Vec<u8>, failed: bool },
    Finished(Result<Manifest>, Option<LogId>),
    Adopted(Result<Manifest>, Option<LogId>),
    Listed(Vec<FileName>),
    Scrubbed(treering_log::Result<()>),
}

impl Snapshotter {
    pub fn new<M>(
        dirs: Dirs,
        lock: Lock,
        options: Options,
        log: &Writer,
        rebuilt: &Rebuilt<M>,
    ) -> Result<Self> {
        let ((sender, reports), opened) = (unbounded(), (options.log.platform.clock)());
        let mut schedule = Schedule::new(options.clone(), rebuilt.snapshot_bytes);
        schedule.note_applied(rebuilt.replayed_bytes, rebuilt.transactions);
        if !rebuilt.unusable.is_empty() {
            schedule.request();
        }
        Ok(Self {
            worker: options.log.platform.worker("treering-snapshot")?,
            checkpoint: Checkpoint { since: opened, unmerged_bytes: rebuilt.replayed_bytes },
            newest: rebuilt.snapshot_index,
            merged_bytes: 0,
            shared: Arc::new(Shared {
                dirs,
                identity: log.identity(),
                keep: options.keep_snapshots,
                writer: Mutex::default(),
                reports: sender,
                bell: log.bell().clone(),
                _lock: lock,
            }),
            reports,
            schedule,
            phase: Phase::Idle { due: None },
            captures: 0,
            slice_bytes: options.slice_bytes,
            outcome: None,
            scrub_interval: options.scrub_interval,
            next_scrub: Some(opened + options.scrub_interval.min(FIRST_SCRUB)),
            unscrubbed: VecDeque::new(),
        })
    }

    #[inline]
    pub fn note_applied(&mut self, bytes: u64, transactions: u64) {
        self.schedule.note_applied(bytes, transactions);
        self.checkpoint.unmerged_bytes += bytes;
    }

    pub fn is_held_back(&mut self, now: Instant) -> bool {
        matches!(self.phase, Phase::Idle { .. }) && self.schedule.is_held_back(now)
    }

    /// A snapshot must never be ahead of the log, so one past `applied` is refused.
    pub fn adopt<M: StateMachine>(&mut self, offer: Incoming, applied: u64) {
        self.ask(move |shared| {
            let published = offer.check().and_then(|snapshot| {
                let manifest = snapshot.manifest().clone();
                if manifest.last.index > applied {
                    return Err(shared.dirs.log_behind(manifest.last.index, Some(applied)));
                }
                snapshot.verify_as::<M>()?;
                offer.publish(manifest.last.index).map(|()| manifest)
            });
            let obsolete = shared.keep.filter(|_| published.is_ok());
            Report::Adopted(published, obsolete.and_then(|keep| shared.prune(keep)))
        });
    }

    /// The state has been replaced by that of a snapshot, so slices of the old one are of no use.
    pub fn start_over(&mut self, manifest: &Manifest) {
        if let Phase::Capturing { .. } = self.phase {
            self.phase = Phase::Idle { due: None };
            let shared = self.shared.clone();
            self.worker.run(move || *shared.writer() = None);
        }
        self.schedule.started();
        self.schedule.succeeded(manifest.state_bytes());
        (self.newest, self.checkpoint.unmerged_bytes, self.merged_bytes) =
            (manifest.last.index, 0, 0);
    }

    pub fn take_outcome(&mut self) -> Option<Result<u64>> {
        self.outcome.take()
    }

    /// Does what is due. Returns the last entry that the log may drop, when that has moved on.
    pub fn step<M: StateMachine>(
        &mut self,
        machine: &M,
        applied: Progress<'_>,
        now: Instant,
    ) -> Option<LogId> {
        let mut obsolete = None;
        while let Ok(report) = self.reports.try_recv() {
            obsolete = self.take_report(report, applied.0.index, now).or(obsolete);
        }
        if let Phase::Idle { due } = &mut self.phase {
            *due = self.schedule.due(now);
            if due.is_some_and(|due| due <= now) {
                self.start();
            } else if self.next_scrub.take_if(|at| *at <= now).is_some() {
                self.scrub_next();
            }
        }
        self.capture_slice(machine, applied);
        obsolete
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        match &self.phase {
            Phase::Idle { due } => due.iter().chain(&self.next_scrub).min().copied(),
            Phase::Capturing { buffers, .. } => (!buffers.is_empty()).then_some(now),
            Phase::Finishing => None,
        }
    }

    fn start(&mut self) {
        self.schedule.started();
        self.captures += 1;
        self.phase = Phase::Capturing { next: Vec::new(), buffers: vec![Vec::new(); SLICES_AHEAD] };
    }

    fn capture_slice<M: StateMachine>(&mut self, machine: &M, applied: Progress<'_>) {
        let Phase::Capturing { next, buffers } = &mut self.phase else { return };
        let Some(buffer) = buffers.pop() else { return };
        let (slice, after) =
            Captured::take(machine, applied, std::mem::take(next), self.slice_bytes, buffer);
        let is_last = after.map(|after| *next = after).is_none();
        let capture = self.captures;
        self.ask(move |shared| {
            let writer =
                shared.take_writer().and_then(|mut writer| writer.add(&slice).map(|()| writer));
            let failed = shared.writer().insert(writer).is_err();
            Report::Written { capture, buffer: slice.bytes, failed }
        });
        if is_last {
            self.finish();
        }
    }

    fn finish(&mut self) {
        (self.phase, self.merged_bytes) = (Phase::Finishing, self.checkpoint.unmerged_bytes);
        self.ask(|shared| {
            let published = shared.take_writer().and_then(SnapshotWriter::finish);
            let keep = match &published {
                Ok(_) => shared.keep,
                // Keeping the fewest that is safe may make room for the next try.
                Err(Error::Log(error)) if error.is_out_of_space() => shared.keep.and(Some(2)),
                Err(_) => None,
            };
            let obsolete = keep.and_then(|keep| shared.prune(keep));
            Report::Finished(published, obsolete)
        });
    }

    fn scrub_next(&mut self) {
        match self.unscrubbed.pop_front() {
            Some(name) => {
                self.ask(move |shared| Report::Scrubbed(scrub::check(&shared.dirs, name)))
            }
            None => self.ask(|shared| match scrub::files_at_rest(&shared.dirs) {
                Ok(names) => Report::Listed(names),
                Err(error) => Report::Scrubbed(Err(error)),
            }),
        }
    }

    fn take_report(&mut self, report: Report, applied: u64, now: Instant) -> Option<LogId> {
        match report {
            Report::Written { capture, buffer, failed } => match &mut self.phase {
                _ if capture != self.captures => {}
                Phase::Capturing { .. } if failed => self.finish(),
                Phase::Capturing { buffers, .. } => buffers.push(buffer),
                _ => {}
            },
            Report::Finished(published, obsolete) => {
                match &published {
                    Ok(manifest) => {
                        self.newest = self.newest.max(manifest.last.index);
                        self.schedule.succeeded(manifest.state_bytes());
                        let unmerged_bytes =
                            self.checkpoint.unmerged_bytes.saturating_sub(self.merged_bytes);
                        self.checkpoint = Checkpoint { since: now, unmerged_bytes };
                    }
                    Err(error) => {
                        let delay = self.schedule.failed(now);
                        tracing::warn!(
                            retry_in = ?delay, %error, "a snapshot failed"
                        );
                    }
                }
                self.phase = Phase::Idle { due: None };
                self.outcome = Some(published.map(|manifest| manifest.last.index));
                return obsolete;
            }
            Report::Adopted(Ok(manifest), obsolete) => {
                self.note_adopted(&manifest, applied, now);
                return obsolete;
            }
            Report::Adopted(Err(error), _) => {
                tracing::warn!("a checkpoint that was handed in is refused: {}", error.brief())
            }
            Report::Listed(names) => {
                self.unscrubbed = names.into();
                self.plan_scrub(now);
            }
            Report::Scrubbed(checked) => {
                if let Err(error) = checked {
                    tracing::error!(
                        "the scrub found a fault, so a fresh snapshot is taken: {}",
                        error.brief()
                    );
                    self.schedule.request();
                }
                self.plan_scrub(now);
            }
        }
        None
    }

    fn note_adopted(&mut self, manifest: &Manifest, applied: u64, now: Instant) {
        if manifest.last.index > self.newest {
            // The entries' sizes are not kept, so they are taken to be alike.
            let share = (applied - manifest.last.index) as f64 / (applied - self.newest) as f64;
            let left = |count: u64| (count as f64 * share).ceil() as u64;
            self.schedule.adopted(manifest.state_bytes(), left);
            let unmerged_bytes = left(self.checkpoint.unmerged_bytes);
            (self.newest, self.checkpoint) =
                (manifest.last.index, Checkpoint { since: now, unmerged_bytes });
        }
    }

    fn plan_scrub(&mut self, now: Instant) {
        let pause = if self.unscrubbed.is_empty() { self.scrub_interval } else { SCRUB_PAUSE };
        self.next_scrub = now.checked_add(pause);
    }

    /// Has the worker run `job`, and wake the engine with its report.
    fn ask(&self, job: impl FnOnce(&Shared) -> Report + Send + 'static) {
        let shared = self.shared.clone();
        self.worker.run(move || {
            let _ = shared.reports.send(job(&shared));
            shared.bell.ring();
        });
    }
}

impl Shared {
    /// Returns the last entry that the log may then drop.
    fn prune(&self, keep: usize) -> Option<LogId> {
        let pruned = retention::prune(&self.dirs.snapshots, self.identity, keep);
        pruned
            .inspect_err(|error| tracing::warn!("could not remove old snapshots: {error}"))
            .ok()?
    }

    fn writer(&self) -> MutexGuard<'_, Option<Result<SnapshotWriter>>> {
        self.writer.lock().expect("nothing panics under this lock")
    }

    /// The snapshot in the making, or else a new one.
    fn take_writer(&self) -> Result<SnapshotWriter> {
        let begun = self.writer().take();
        begun.unwrap_or_else(|| SnapshotWriter::create(&self.dirs, self.identity))
    }
}
