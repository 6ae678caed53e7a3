//! The active's side of checkpoints: it looks beside its snapshots for what standbys have left there.

use std::collections::{BTreeMap, BTreeSet};
use std::io::PipeWriter;
use std::time::{Duration, Instant};

use treering_format::names::FileName;
use treering_format::standby::Report;
use treering_store::Dirs;
use treering_store::snapshot::Incoming;

use super::Result;
use super::vigil::{POLL, Vigil};
use crate::intercom::{Intercom, Order};
use crate::threads::spawn;

/// No standby's word is taken for longer than this.
const LONGEST_VALIDITY: Duration = Duration::from_secs(300);

/// The desk closes when what this returns is dropped.
pub(super) fn open(dirs: Dirs, intercom: Intercom) -> std::io::Result<PipeWriter> {
    let (vigil, open) = Vigil::new(dirs.log.path().into(), dirs.snapshots.path().into())?;
    let mut desk = Desk { dirs, intercom, standbys: BTreeMap::new(), offers: BTreeSet::new() };
    // A standby that is not answered says so itself.
    spawn("desk", || vigil.keep(move || desk.look().unwrap_or(Some(Instant::now() + POLL))))?;
    Ok(open)
}

struct Desk {
    dirs: Dirs,
    intercom: Intercom,
    /// The last report of each, and until when it holds.
    standbys: BTreeMap<u64, (Report, Instant)>,
    /// Those that are being verified.
    offers: BTreeSet<u64>,
}

impl Desk {
    /// Returns when to look again even if no file comes.
    fn look(&mut self) -> Result<Option<Instant>> {
        let (dirs, now) = (self.dirs.clone(), Instant::now());
        if dirs.log.has(FileName::Fence)? {
            self.intercom.give(Order::HeedFence)?;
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
        let (mut has_news, mut retry) = (self.standbys.len() < known, None);
        for name in names {
            match name {
                FileName::Report(standby) if self.take_report(standby, now)? => has_news = true,
                FileName::Report(_) => retry = Some(now + POLL),
                FileName::Offer(number) if self.offers.insert(number) => self.take_offer(number)?,
                _ => {}
            }
        }
        if has_news {
            self.pass_on_reports()?;
        }
        Ok(self.standbys.values().map(|&(_, until)| until).chain(retry).min())
    }

    /// Says whether there was a whole one. One that is being written is left for the next look.
    fn take_report(&mut self, standby: u64, now: Instant) -> Result<bool> {
        let (snapshots, name) = (&self.dirs.snapshots, FileName::Report(standby));
        let Some(Ok(report)) = snapshots.read(name)?.map(|bytes| Report::decode(&bytes)) else {
            return Ok(false);
        };
        let until = now + LONGEST_VALIDITY.min(Duration::from_millis(report.valid_ms.into()));
        self.standbys.insert(standby, (report, until));
        snapshots.remove(name)?;
        Ok(true)
    }

    fn take_offer(&self, number: u64) -> Result<()> {
        let snapshots = self.dirs.snapshots.clone();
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
