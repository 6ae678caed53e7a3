//! The active's side of checkpoints: it looks beside its snapshots for what standbys have left there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use treering_format::names::FileName;
use treering_format::standby::{Message, Report};
use treering_store::log::disk::Bell;
use treering_store::snapshot::Incoming;

use super::directory::SharedDirectory;
use super::{Result, spawn};
use crate::intercom::Intercom;

const POLL: Duration = Duration::from_millis(200);
/// No standby's word is taken for longer than this.
const LONGEST_VALIDITY: Duration = Duration::from_secs(300);

/// The desk closes when this is dropped.
pub(super) struct Open(Arc<AtomicBool>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}

/// `bell` has it look at once.
pub(super) fn open(own: SharedDirectory, intercom: Intercom, bell: Bell) -> std::io::Result<Open> {
    let is_open = Arc::new(AtomicBool::new(true));
    let open = Open(is_open.clone());
    let mut desk = Desk {
        own,
        intercom,
        standbys: BTreeMap::new(),
        offers: BTreeSet::new(),
        was_fenced: false,
    };
    spawn("desk", move || {
        while is_open.load(Relaxed) {
            // A standby that is not answered says so itself.
            let _ = desk.look();
            bell.wait(Some(Instant::now() + POLL));
        }
    })?;
    Ok(open)
}

struct Desk {
    own: SharedDirectory,
    intercom: Intercom,
    /// The last report of each, and until when it holds.
    standbys: BTreeMap<u64, (Report, Instant)>,
    /// Those that are being verified.
    offers: BTreeSet<u64>,
    was_fenced: bool,
}

impl Desk {
    fn look(&mut self) -> Result<()> {
        let (dirs, now) = (self.own.dirs.clone(), Instant::now());
        let is_fenced = dirs.log.has(FileName::Fence)?;
        if is_fenced != std::mem::replace(&mut self.was_fenced, is_fenced) {
            // An idle loop would not notice.
            self.intercom.call(|_| ())?;
        }
        if dirs.snapshots.has(FileName::RollRequest)? {
            self.intercom.call(|station| station.keeper.engine.request_roll())?;
            // By the next call, the turn that rolls has been taken.
            self.intercom.call(|_| ())?;
            dirs.snapshots.remove(FileName::RollRequest)?;
        }

        let (names, known) = (dirs.snapshots.list()?, self.standbys.len());
        self.standbys.retain(|_, (_, until)| now < *until);
        self.offers.retain(|&number| names.contains(&FileName::Offer(number)));
        let mut has_news = self.standbys.len() < known;
        for name in names {
            match name {
                FileName::Report(standby) => has_news |= self.take_report(standby, now)?,
                FileName::Offer(number) if self.offers.insert(number) => self.take_offer(number)?,
                _ => {}
            }
        }
        if has_news { self.pass_on_reports() } else { Ok(()) }
    }

    /// Says whether there was a whole one. One that is being written is left for the next look.
    fn take_report(&mut self, standby: u64, now: Instant) -> Result<bool> {
        let (snapshots, name) = (&self.own.dirs.snapshots, FileName::Report(standby));
        let Some(Ok(report)) = snapshots.read(name)?.map(|bytes| Report::decode(&bytes)) else {
            return Ok(false);
        };
        let until = now + LONGEST_VALIDITY.min(Duration::from_millis(report.valid_ms.into()));
        self.standbys.insert(standby, (report, until));
        snapshots.remove(name)?;
        Ok(true)
    }

    fn take_offer(&self, number: u64) -> Result<()> {
        let snapshots = self.own.dirs.snapshots.clone();
        let adopted = self.intercom.call(move |station| {
            let engine = &mut station.keeper.engine;
            Incoming::offered(&snapshots, engine.log().identity(), number)
                .map(|offer| engine.adopt(offer))
        });
        Ok(adopted?.unwrap_or(Ok(()))?)
    }

    fn pass_on_reports(&self) -> Result<()> {
        let checkpointers = self.standbys.values().filter(|(report, _)| report.is_checkpointing);
        let held_until = checkpointers.map(|&(_, until)| until).max();
        let reports: Vec<_> = self.standbys.values().map(|(report, _)| report.clone()).collect();
        self.intercom.call(move |station| {
            let applied = station.keeper.engine.applied().index;
            let with_lag = |report: Report| (applied.saturating_sub(report.applied), report);
            station.clients.stats.standbys = reports.into_iter().map(with_lag).collect();
            station.keeper.engine.hold_snapshots(held_until);
        })?;
        Ok(())
    }
}
