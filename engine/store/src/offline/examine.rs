//! Checks everything in a source, and finds out what can be recovered from it.

use std::convert::Infallible;
use std::path::PathBuf;

use treering_format::foreign::Framing;
use treering_format::foreign::zookeeper::Log;

use treering_tree::{Difference, Tree};

use super::history::{Candidate, History, Reach};
use super::{
    Error, Fault, Flaw, Kind, Result, Source, Span, State, Step, Unit, Walk, Walked, store,
};
use crate::snapshot::Snapshot;

/// How hard to look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// Checksums, gaps and overlaps, in little memory.
    Checksums,
    /// Also decodes every transaction and recovers the tree, in a server's memory.
    Recovery,
    /// Also loads every snapshot and replays the log from it to the next, in twice that.
    Full,
}

/// What was found in a snapshot.
#[derive(Clone, Debug)]
pub struct SnapshotFile {
    /// Where it is.
    pub path: PathBuf,
    /// Its size.
    pub bytes: u64,
    /// Whether it could be read.
    pub is_sound: bool,
    /// The earliest zxid that it can give the tree at.
    pub zxid: Option<u64>,
    /// The log is needed from just after this zxid.
    begun: Option<u64>,
}

/// All that is known about a source.
#[derive(Default)]
pub struct Report {
    /// Its log.
    pub log: Walked,
    /// Its snapshots, oldest first.
    pub snapshots: Vec<SnapshotFile>,
    /// How many of those were compared with the one before and the log between them.
    pub compared: usize,
    /// All the damage.
    pub faults: Vec<Fault>,
    /// The latest tree that can be rebuilt, if that was tried and there is one.
    pub recovered: Option<State>,
    /// The transactions that `recovered` lacks.
    pub lost: Option<Span>,
}

impl Report {
    /// The earliest zxid from which every later state can be rebuilt, up to the one recovered.
    pub fn restorable_from(&self) -> Option<u64> {
        let end = self.recovered.as_ref()?.tree.zxid();
        let spans: Vec<_> = self.log.files.iter().filter_map(|file| file.span).collect();
        let leaps = spans.windows(2).filter(|pair| {
            let (last, next) = (pair[0].1.number, pair[1].0.number);
            next > last && !Log::follows(last, next)
        });
        let after_damage = self.faults.iter().filter_map(|fault| fault.lost?.last?.checked_add(1));
        let unbroken_from = (leaps.map(|pair| pair[1].0.number).chain(after_damage))
            .filter(|&zxid| zxid <= end + 1)
            .chain(spans.first().map(|(first, _)| first.number))
            .max()
            .unwrap_or(end + 1);
        let meets = |begun: u64| begun + 1 >= unbroken_from || Log::follows(begun, unbroken_from);
        let bases = self.snapshots.iter().filter_map(|file| file.begun.zip(file.zxid));
        let from_nothing = (unbroken_from == 1).then_some(0);
        let bases = bases.filter(|&(begun, _)| meets(begun)).map(|(_, zxid)| zxid);
        bases.chain(from_nothing).chain([end]).min()
    }

    /// Takes note of damage, once. Any other error means that the check cannot be made.
    fn judge<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => return Ok(Some(value)),
            Err(error) => self.add(error.into_fault()?),
        }
        Ok(None)
    }

    fn add(&mut self, fault: Fault) {
        let is_the_same = |known: &Fault| {
            (&known.file, known.offset) == (&fault.file, fault.offset)
                && (fault.offset.is_some() || known.to_string() == fault.to_string())
        };
        if !self.faults.iter().any(is_the_same) {
            self.faults.push(fault);
        }
    }

    fn note_snapshot(&mut self, path: PathBuf, bytes: u64, reach: Option<Option<Reach>>) {
        let (is_sound, reach) = (reach.is_some(), reach.flatten());
        let (zxid, begun) = (reach.map(|reach| reach.exact), reach.map(|reach| reach.begun));
        self.snapshots.push(SnapshotFile { path, bytes, is_sound, zxid, begun });
    }

    /// What is lost by going back to `recovered`, when `cut_by` keeps the replay from going on.
    fn loss(&self, cut_by: &Fault) -> Span {
        let kept = self.recovered.as_ref().map_or(0, |state| state.tree.zxid());
        let newest = self.log.newest().map(|stamp| stamp.number).filter(|&newest| newest > kept);
        let hides_the_end = |lost: Span| lost.last.is_none() && lost.first > newest;
        let is_end_known = !self.faults.iter().any(|fault| {
            matches!(fault.flaw, Flaw::AheadOfLog(_) | Flaw::Store(crate::Error::LogBehind { .. }))
                || fault.lost.is_some_and(hides_the_end)
        }) && (self.log.identity.is_none() || self.log.end.is_some());
        match cut_by.flaw {
            Flaw::Digest(_) => Span { unit: Unit::Zxid, first: None, last: None },
            _ => Span {
                unit: Unit::Zxid,
                first: Some(kept + 1),
                last: newest.filter(|_| is_end_known),
            },
        }
    }
}

impl Source {
    /// Reads all of the source, going on past damage.
    pub fn examine(&self, depth: Depth) -> Result<Report> {
        self.examine_with(depth, |_| ())
    }

    /// The same, while `observe` sees the log go by.
    #[doc(hidden)]
    pub fn examine_with(&self, depth: Depth, mut observe: impl FnMut(&Step<'_>)) -> Result<Report> {
        let (history, mut report) = (self.history()?, Report::default());
        // Listed first, so that a running server's log reaches at least as far as all of them.
        let snapshots = history.as_ref().map_or(Ok(Vec::new()), |history| history.snapshots())?;
        let walk = if depth == Depth::Checksums { Walk::CHECKSUMS } else { Walk::ALL };
        report.log = self.walk(&walk, |step| {
            observe(&step);
            if let Step::Fault(fault) = step {
                report.faults.push(*fault);
            }
            Ok::<_, Error>(())
        })?;

        let mut can_rebuild = depth > Depth::Checksums && self.holds_a_tree()?;
        if let Kind::Snapshot(file) = &self.kind {
            let opened = Snapshot::open_file(file.clone()).map_err(Error::from);
            let reach = report.judge(opened.and_then(|snapshot| store::survey(&snapshot)))?;
            can_rebuild = depth > Depth::Checksums && matches!(reach, Some(Some(_)));
            report.note_snapshot(file.path.clone(), self.size_of(&file.path), reach);
        }
        if let Some(history) = &history {
            let compares = can_rebuild && depth == Depth::Full && snapshots.len() > 1;
            let newest_sound =
                self.check_snapshots(&**history, &snapshots, compares, &mut report)?;
            let meeting = history.check_meeting(newest_sound, &report.log);
            // A running server may have purged behind snapshots that are newer than our list.
            if !can_rebuild && history.snapshots()? == snapshots {
                report.judge(meeting)?;
            }
        }
        if can_rebuild && let Some((recovered, cut_by)) = report.judge(self.salvage())? {
            for fault in recovered.iter().flat_map(|state| &state.faults).chain(&cut_by) {
                let broken = report.snapshots.iter_mut().filter(|file| file.path == fault.file);
                broken.filter(|_| fault.offset.is_some()).for_each(|file| file.is_sound = false);
                report.add(fault.clone());
            }
            report.recovered = recovered;
            report.lost = cut_by.map(|fault| report.loss(&fault));
        }
        Ok(report)
    }

    /// Whether there is a tree to rebuild.
    fn holds_a_tree(&self) -> Result<bool> {
        Ok(match &self.kind {
            Kind::Store(dirs) => store::StoreHistory::new(dirs)?
                .identity()
                .is_some_and(|identity| store::check_is_rebuildable(&self.path, identity).is_ok()),
            Kind::ZooKeeper(home) => !home.is_one_log(),
            _ => false,
        })
    }

    /// Returns the newest that is sound.
    fn check_snapshots<'a>(
        &self,
        history: &dyn History,
        snapshots: &'a [Candidate],
        compares: bool,
        report: &mut Report,
    ) -> Result<Option<&'a Candidate>> {
        let (mut before, mut newest_sound): (Option<State>, _) = (None, None);
        let log_bytes = report.log.files.iter().map(|file| file.bytes).sum();
        for (place, snapshot) in snapshots.iter().enumerate() {
            let bytes = self.size_of(&snapshot.path);
            self.stage("checking a snapshot", bytes);
            let checked = match compares {
                false => history.survey(snapshot).map(|reach| (reach, None)),
                true => history.load(snapshot).map(|state| {
                    let reach = Reach { begun: state.cursor.zxid, exact: state.cursor.exact_from };
                    (Some(reach), Some(state))
                }),
            };
            if checked.as_ref().is_err_and(Error::is_not_found) {
                continue;
            }
            let (reach, state) = report.judge(checked)?.unzip();
            newest_sound = reach.map(|_| snapshot).or(newest_sound);
            report.note_snapshot(snapshot.path.clone(), bytes, reach);
            let Some(mut state) = state.flatten() else { continue };
            if let Some(mut before) = before.take() {
                self.stage("replaying the log to it", log_bytes);
                let meeting = history.meeting(&state, snapshots.get(place + 1), &report.log);
                if bring_to(meeting, &mut before, history, report)? {
                    if !bring_to(meeting, &mut state, history, report)? {
                        continue;
                    }
                    report.compared += 1;
                    if let Some(flaw) = disagreement(&before.tree, &state.tree) {
                        report.add(Fault::new(&snapshot.path, None, flaw));
                    }
                }
            }
            before = Some(state);
        }
        Ok(newest_sound)
    }
}

/// Says whether the log takes `state` to `zxid`. Where it does not, either the walk has reported
/// why, or that part has been purged, which is no damage.
fn bring_to(
    zxid: u64,
    state: &mut State,
    history: &dyn History,
    report: &mut Report,
) -> Result<bool> {
    match history.advance(state, zxid).map_err(Error::into_fault) {
        Ok(_) => {
            state.tree.recount_quotas();
            return Ok(state.cursor.zxid == zxid);
        }
        Err(Ok(fault @ Fault { flaw: Flaw::Store(crate::Error::Unapplicable { .. }), .. })) => {
            report.add(fault);
        }
        Err(other) => _ = other?,
    }
    Ok(false)
}

fn disagreement(replayed: &Tree, stored: &Tree) -> Option<Flaw> {
    let (mut count, mut first) = (0, None);
    let Ok(()) = replayed.diff(stored, |difference| {
        let place = match difference {
            // A member of an ensemble sets this with no transaction, and by its own clock.
            Difference::Node { path: Tree::CONFIG | b"/zookeeper", .. } => return Ok(()),
            Difference::Node { path, .. } => path.escape_ascii().to_string(),
            Difference::Session { before, after } => {
                format!("session {:#x}", before.or(after).map_or(0, |session| session.id))
            }
            Difference::Holder { before, after } => {
                let name = before.or(after).map_or(&[][..], |holder| holder.name);
                format!("the holder {}", name.escape_ascii())
            }
            Difference::Lease { before, after } => {
                let path = before.or(after).map_or(&[][..], |lease| lease.path);
                format!("the lease on {}", path.escape_ascii())
            }
        };
        first.get_or_insert(place);
        count += 1;
        Ok::<_, Infallible>(())
    });
    first.map(|first| Flaw::Disagreement { zxid: stored.zxid(), count, first })
}
