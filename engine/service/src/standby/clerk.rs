//! A standby's side of checkpoints. One thread makes the rounds: roll, snapshot, hand in. Another
//! reports meanwhile, so that the active takes no snapshots of its own.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use treering_format::standby::Report;

use super::directory::SharedDirectory;
use super::source::Source;
use super::{Result, StandbyError, spawn};
use crate::Config;
use crate::intercom::{Gone, Intercom};
use crate::station::Station;

const POLL: Duration = Duration::from_millis(50);
/// A report holds for this many ticks, and there are two in a tick.
pub(super) const VALID_TICKS: u32 = 5;

/// The pauses after failed rounds.
pub(super) fn backoff() -> impl Iterator<Item = Duration> {
    let (first, longest) = (Duration::from_millis(500), Duration::from_secs(30));
    std::iter::successors(Some(first), move |&pause| Some(longest.min(2 * pause)))
}

struct Clerk {
    own: SharedDirectory,
    source: Arc<dyn Source>,
    intercom: Intercom,
    name: String,
    number: u64,
    tick: Duration,
    is_failing: AtomicBool,
}

pub(super) fn start(
    config: &Config,
    own: SharedDirectory,
    source: Arc<dyn Source>,
    intercom: Intercom,
) -> std::io::Result<()> {
    let port =
        config.listen.iter().chain(&config.secure_listen).next().map_or(0, |listen| listen.port);
    let (name, number) = (format!("{}:{port}", host()), number(config)?);
    let (tick, is_failing) = (config.timing.tick, AtomicBool::new(false));
    let clerk = Arc::new(Clerk { own, source, intercom, name, number, tick, is_failing });
    let reporter = clerk.clone();
    spawn("rounds", move || _ = clerk.make_rounds())?;
    spawn("reports", move || _ = reporter.report())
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

impl Clerk {
    /// Runs `job` if this server is a standby that hears from its source.
    fn while_following<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Station) -> T + Send + 'static,
    ) -> Result<Option<T>, Gone> {
        let called = self.intercom.call(|station| {
            let is_following =
                station.clients.stats.lag.is_some_and(|lag| lag.is_in_touch(Instant::now()));
            is_following.then(|| job(station))
        });
        called.map(Option::flatten)
    }

    fn report(&self) -> Result<(), Gone> {
        let mut is_heard = true;
        loop {
            let seen = self.while_following(|Station { keeper, .. }| {
                (keeper.engine.applied().index, keeper.engine.is_failing_to_snapshot())
            });
            let Some((applied, is_failing)) = seen? else {
                sleep(POLL);
                continue;
            };
            let report = Report {
                name: self.name.clone(),
                applied,
                is_checkpointing: !is_failing && !self.is_failing.load(Relaxed),
                valid_ms: (VALID_TICKS * self.tick).as_millis().try_into().unwrap_or(u32::MAX),
            };
            let reported = self.source.report(self.number, &report);
            if let (true, Err(error)) =
                (std::mem::replace(&mut is_heard, reported.is_ok()), reported)
            {
                tracing::warn!(
                    "cannot report to the active, which will take its own snapshots: {error}"
                );
            }
            sleep(self.tick / 2);
        }
    }

    fn make_rounds(&self) -> Result<(), Gone> {
        let (mut handed, mut pauses) = (None, backoff());
        loop {
            sleep(POLL);
            // Should this thread get stuck, the hold runs out and the standby snapshots by itself.
            let held_until = Instant::now() + VALID_TICKS * self.tick;
            let seen = self.while_following(move |Station { keeper, clients, .. }| {
                keeper.engine.hold_snapshots(Some(held_until));
                // One that began while it is catching up would be out of date at once.
                let now = Instant::now();
                let is_level = clients.stats.lag.is_some_and(|lag| lag.duration(now).is_zero());
                (is_level && keeper.engine.wants_snapshot(now), keeper.engine.snapshot_index())
            });
            let Some((is_due, newest)) = seen? else { continue };
            let step = if handed < Some(newest) {
                self.hand_back(newest).map(|()| handed = Some(newest))
            } else if is_due {
                self.begin_round()
            } else {
                continue;
            };
            self.is_failing.store(step.is_err(), Relaxed);
            match (step, pauses.next()) {
                (Err(error), Some(pause)) => {
                    tracing::warn!(
                        retry_in = ?pause, %error, "a checkpoint failed"
                    );
                    self.while_following(|station| station.keeper.engine.hold_snapshots(None))?;
                    sleep(pause);
                }
                _ => pauses = backoff(),
            }
        }
    }

    fn begin_round(&self) -> Result<()> {
        self.source.roll()?;
        self.while_following(|station| station.keeper.engine.request_snapshot())?;
        Ok(())
    }

    fn hand_back(&self, index: u64) -> Result<()> {
        // Asking for a roll is the cheap way to learn that nobody is there to take the file.
        if self.is_failing.load(Relaxed) {
            self.source.roll()?;
        }
        hand_back(&self.own, index, &*self.source, self.number).map(drop)
    }
}
