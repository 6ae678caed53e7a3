//! A standby's side of checkpoints: rounds of roll, snapshot and hand in, and meanwhile reports, so
//! that the active takes no snapshots of its own.
//!
//! The loop decides what is due. Two threads do what may block on the source, and otherwise sleep.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::time::{Duration, Instant};

use treering_format::standby::Report;
use treering_store::Engine;
use treering_store::log::disk::Bell;
use treering_store::snapshot::retry_pause;
use treering_store::tree::Tree;

use super::directory::SharedDirectory;
use super::source::Source;
use super::{Lag, Result, StandbyError};
use crate::Config;
use crate::threads::spawn;

/// A report holds for this many ticks, and there are two in a tick.
const VALID_TICKS: u32 = 5;

pub(super) struct Clerk {
    name: String,
    tick: Duration,
    errands: Sender<Errand>,
    outcomes: Receiver<Result<Errand>>,
    /// `None` while an errand is being run.
    next_errand: Option<Instant>,
    /// How many in a row have failed.
    failures: u32,
    /// The last entry of the last snapshot that was handed back.
    handed: Option<u64>,
    reports: SyncSender<Report>,
    next_report: Instant,
}

#[derive(Clone, Copy)]
struct Errand {
    rolls: bool,
    /// The last entry of the snapshot to hand back after that.
    snapshot: Option<u64>,
}

impl Clerk {
    /// `bell` must wake the loop.
    pub fn start(
        config: &Config,
        own: SharedDirectory,
        source: Arc<dyn Source>,
        bell: Bell,
    ) -> std::io::Result<Self> {
        let (number, active) = (number(config)?, source.clone());
        let (reports, to_send) = sync_channel(1);
        spawn("reports", move || send_reports(to_send, &*active, number))?;

        let ((errands, to_run), (done, outcomes)) = (channel::<Errand>(), channel());
        spawn("rounds", move || {
            for errand in to_run {
                let _ = done.send(errand.run(&own, &*source, number).map(|()| errand));
                bell.ring();
            }
        })?;
        let listen = config.listen.as_ref().or(config.secure_listen.as_ref());
        Ok(Self {
            name: format!("{}:{}", host(), listen.map_or(0, |listen| listen.port)),
            tick: config.timing.tick,
            errands,
            outcomes,
            next_errand: Some(Instant::now()),
            failures: 0,
            handed: None,
            reports,
            next_report: Instant::now(),
        })
    }

    /// Leaves it to the clerk to start snapshots, for a while. Should an errand get stuck, the hold
    /// runs out and the standby snapshots by itself.
    pub fn hold(&self, engine: &mut Engine<Tree>, now: Instant) {
        engine.hold_snapshots(Some(now + VALID_TICKS * self.tick));
    }

    /// Is called after each of a standby's turns. Returns when it needs the next.
    pub fn attend(&mut self, engine: &mut Engine<Tree>, lag: Lag, now: Instant) -> Option<Instant> {
        if let Ok(outcome) = self.outcomes.try_recv() {
            self.take_outcome(outcome, engine, now);
            return Some(now);
        }
        if !lag.is_in_touch(now) {
            return None;
        }
        if self.next_errand.is_some_and(|due| due <= now) {
            self.hold(engine, now);
            if let Some(errand) = self.choose_errand(engine, lag, now) {
                (self.next_errand, _) = (None, self.errands.send(errand));
            }
        }
        if self.next_report <= now {
            self.next_report = now + self.tick / 2;
            // While the last ones are stuck, another would be of no use.
            let _ = self.reports.try_send(self.report(engine));
        }
        Some(self.next_report)
    }

    fn choose_errand(&self, engine: &mut Engine<Tree>, lag: Lag, now: Instant) -> Option<Errand> {
        let newest = Some(engine.snapshot_index());
        if self.handed < newest {
            // Asking for a roll is the cheap way to learn that nobody is there to take the file.
            return Some(Errand { rolls: self.failures > 0, snapshot: newest });
        }
        // One that began while it is catching up would be out of date at once.
        let is_due = lag.duration(now).is_zero() && engine.wants_snapshot(now);
        is_due.then_some(Errand { rolls: true, snapshot: None })
    }

    fn take_outcome(&mut self, outcome: Result<Errand>, engine: &mut Engine<Tree>, now: Instant) {
        self.failures = if outcome.is_ok() { 0 } else { self.failures.saturating_add(1) };
        self.next_errand = Some(now);
        match outcome {
            Ok(Errand { snapshot: None, .. }) => engine.request_snapshot(),
            Ok(Errand { snapshot, .. }) => self.handed = snapshot,
            Err(error) => {
                let pause = retry_pause(self.failures);
                tracing::warn!(retry_in = ?pause, %error, "a checkpoint failed");
                engine.hold_snapshots(None);
                self.next_errand = Some(now + pause);
            }
        }
    }

    fn report(&self, engine: &Engine<Tree>) -> Report {
        Report {
            name: self.name.clone(),
            applied: engine.applied().index,
            is_checkpointing: self.failures == 0 && !engine.is_failing_to_snapshot(),
            valid_ms: (VALID_TICKS * self.tick).as_millis().try_into().unwrap_or(u32::MAX),
        }
    }
}

impl Errand {
    fn run(self, own: &SharedDirectory, source: &dyn Source, number: u64) -> Result<()> {
        if self.rolls {
            source.roll()?;
        }
        self.snapshot.map_or(Ok(()), |index| hand_back(own, index, source, number).map(drop))
    }
}

fn send_reports(reports: Receiver<Report>, source: &dyn Source, number: u64) {
    let mut was_heard = true;
    for report in reports {
        let sent = source.report(number, &report);
        if let (true, Err(error)) = (std::mem::replace(&mut was_heard, sent.is_ok()), sent) {
            tracing::warn!(
                "cannot report to the active, which will take its own snapshots: {error}"
            );
        }
    }
}

fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// It lasts across restarts, so that a file which one run left half written is reused by the next.
pub(super) fn number(config: &Config) -> std::io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    (host(), std::path::absolute(&config.data_dir)?).hash(&mut hasher);
    Ok(hasher.finish())
}

/// Hands the snapshot through entry `index` to `source`, and says whether it lacked one as new.
pub(super) fn hand_back(
    own: &SharedDirectory,
    index: u64,
    source: &dyn Source,
    number: u64,
) -> Result<bool> {
    let found = source.describe()?;
    if found.fence.is_some() {
        return Err(StandbyError::NotActive);
    }
    let is_lacking = found.snapshots.last() < Some(&index);
    if is_lacking {
        let (file, len) = own.read_snapshot(index)?;
        source.hand_in(number, file, len)?;
    }
    Ok(is_lacking)
}
