//! Rebuilds the tree as it was at any point, from a snapshot and the log after it.

use std::path::PathBuf;

use treering_tree::Tree;

use super::store::StoreHistory;
use super::{Error, Fault, Kind, Result, Source, Step, Walk, Walked};
use crate::snapshot::Snapshot;

/// A point in a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    /// After the last transaction.
    End,
    /// After the transaction with this zxid.
    Zxid(u64),
    /// Before the first transaction that is later than this, in milliseconds since 1970.
    Time(u64),
}

/// A tree, and how it was arrived at.
#[derive(Default)]
pub struct State {
    /// The tree.
    pub tree: Tree,
    /// The snapshot that it started from.
    pub snapshot: Option<PathBuf>,
    /// How many transactions were replayed.
    pub replayed: u64,
    /// The time of the last of those.
    pub time: Option<u64>,
    /// Damage that was got around.
    pub faults: Vec<Fault>,
    /// What else its user should know.
    pub notes: Vec<String>,
    /// Where the replay has got to.
    pub(super) cursor: Cursor,
}

#[derive(Clone, Default)]
pub(super) struct Cursor {
    /// The last transaction that has been applied whole.
    pub zxid: u64,
    /// In our own log, the last entry that has been reached.
    pub entry: u64,
    /// Until this zxid, ZooKeeper's snapshot shows changes that the replay has not got to.
    pub exact_from: u64,
    /// What ZooKeeper logged for the tree as it is.
    pub digest: Option<u64>,
    /// Whether the replay passed a place where lost transactions would leave no gap in the zxids.
    pub has_leapt: bool,
    /// Whether a node's ACL was not in the snapshot's table.
    pub lacks_acls: bool,
}

/// As much as can be rebuilt.
struct Salvage {
    /// The last state before the damage.
    state: State,
    /// The damage that it ends at, if it is not the end of the log.
    cut_by: Option<Fault>,
}

/// A snapshot that has not been read yet.
#[derive(Clone, PartialEq)]
pub(super) struct Candidate {
    /// The number in its name.
    pub name: u64,
    pub path: PathBuf,
}

/// The zxids of a snapshot.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    /// The log is needed from just after this one.
    pub begun: u64,
    /// This one is the earliest that it can give the state at.
    pub exact: u64,
}

/// Snapshots and a log, ours or ZooKeeper's.
pub(super) trait History {
    /// Oldest first.
    fn snapshots(&self) -> Result<Vec<Candidate>>;

    /// Checks a snapshot's checksums without building anything. `None` if it is not of a tree.
    fn survey(&self, snapshot: &Candidate) -> Result<Option<Reach>>;

    /// Whether it is plain, without loading it, that a snapshot shows more than `zxid`.
    fn is_past(&self, snapshot: &Candidate, zxid: u64) -> bool;

    fn load(&self, snapshot: &Candidate) -> Result<State>;

    /// Replays the log through `until`, or to its end. Returns the highest zxid that it saw.
    /// After an error, the tree is fit for use only if its zxid is the cursor's.
    fn advance(&self, state: &mut State, until: u64) -> Result<u64>;

    /// Finishes a replay. Returns damage that puts the result in doubt.
    fn conclude(&self, _: &mut State) -> Option<Fault> {
        None
    }

    /// Where the state from an older snapshot and that from this one must agree. `next` is the
    /// snapshot after it.
    fn meeting(&self, state: &State, _next: Option<&Candidate>, _log: &Walked) -> u64 {
        state.cursor.zxid
    }

    /// Checks, without a replay, that the log carries on from the snapshot `newest_sound`.
    fn check_meeting(&self, _newest_sound: Option<&Candidate>, _log: &Walked) -> Result<()> {
        Ok(())
    }
}

impl Source {
    pub(super) fn history(&self) -> Result<Option<Box<dyn History + '_>>> {
        Ok(match &self.kind {
            Kind::Store(dirs) => Some(Box::new(StoreHistory::new(dirs)?)),
            Kind::ZooKeeper(home) => Some(Box::new(home)),
            _ => None,
        })
    }

    /// The tree at `point`. Damage is an error unless it can be got around with nothing lost.
    pub fn state_at(&self, point: Point) -> Result<State> {
        let until = match point {
            Point::End => u64::MAX,
            _ if self.is_snapshot() => return Err(self.is_not("a log to find a point in")),
            Point::Zxid(zxid) => zxid.min(u64::MAX - 1),
            Point::Time(time) => self.zxid_at(time)?,
        };
        let Salvage { state, cut_by } = self.rebuild(until)?;
        cut_by.map_or(Ok(state), |fault| Err(fault.into()))
    }

    /// The latest tree that can be rebuilt exactly. `None` if there is none but the empty one.
    pub(super) fn salvage(&self) -> Result<(Option<State>, Option<Fault>)> {
        let Salvage { mut state, cut_by } = self.rebuild(u64::MAX)?;
        let Cursor { zxid, exact_from, .. } = state.cursor;
        if cut_by.is_some() && (state.tree.zxid() != zxid || zxid < exact_from) {
            drop(state);
            state = match self.rebuild(zxid) {
                Ok(Salvage { state, cut_by: None }) => state,
                Ok(_) | Err(Error::BeforeTheStart { .. }) => return Ok((None, cut_by)),
                Err(error) => return Err(error),
            };
        }
        let is_something = cut_by.is_none() || state.snapshot.is_some() || state.replayed > 0;
        Ok((is_something.then_some(state), cut_by))
    }

    fn rebuild(&self, until: u64) -> Result<Salvage> {
        if let Kind::Snapshot(file) = &self.kind {
            self.stage("loading the snapshot", self.size_of(&file.path));
            let mut state = super::store::load(&Snapshot::open_file(file.clone())?)?;
            state.tree.recount_quotas();
            return Ok(Salvage { state, cut_by: None });
        }
        let history =
            self.history()?.ok_or_else(|| self.is_not("a data directory or a snapshot"))?;
        loop {
            let snapshots = history.snapshots()?;
            match self.rebuild_from(&*history, &snapshots, until) {
                whole @ Ok(Salvage { cut_by: None, .. }) => return whole,
                // A running server purges only after it has taken a snapshot.
                _ if history.snapshots()? != snapshots => {}
                failed => return failed,
            }
        }
    }

    fn rebuild_from(
        &self,
        history: &dyn History,
        snapshots: &[Candidate],
        until: u64,
    ) -> Result<Salvage> {
        let (mut state, mut faults) = (State::default(), Vec::new());
        for snapshot in snapshots.iter().rev().filter(|snapshot| !history.is_past(snapshot, until))
        {
            self.stage("loading a snapshot", self.size_of(&snapshot.path));
            match history.load(snapshot) {
                Ok(loaded) if loaded.cursor.exact_from > until => {}
                Ok(loaded) => {
                    state = loaded;
                    break;
                }
                Err(error) => faults.push(error.into_fault()?),
            }
        }
        let all_are_later = state.snapshot.is_none() && faults.is_empty() && !snapshots.is_empty();
        state.faults = faults;
        self.stage("replaying the log", self.log_bytes());
        let cut_by = match history.advance(&mut state, until) {
            Ok(last) if last < until && until < u64::MAX => {
                return Err(Error::AfterTheEnd { wanted: until, last });
            }
            Ok(_) => None,
            Err(Error::Damaged(_)) if all_are_later && state.replayed == 0 => {
                return Err(Error::BeforeTheStart { wanted: until });
            }
            Err(error) => Some(error.into_fault()?),
        };
        state.tree.recount_quotas();
        let doubt = history.conclude(&mut state);
        Ok(Salvage { state, cut_by: cut_by.or(doubt) })
    }

    /// The last zxid before the first that is later than `time`. Clocks can step back, and what
    /// follows that one is never taken, whatever its time.
    fn zxid_at(&self, time: u64) -> Result<u64> {
        let (mut found, mut hidden_by, mut is_past) = (None, None, false);
        self.walk(&Walk::CHECKSUMS, |step| {
            match step {
                _ if is_past => {}
                Step::Transaction { txn, .. } if txn.time > time => is_past = true,
                Step::Transaction { txn, .. } => {
                    (found, hidden_by) = (found.max(Some(txn.zxid)), None);
                }
                Step::Fault(fault) if fault.lost.is_some() => hidden_by = Some(fault),
                _ => {}
            }
            Ok::<_, Error>(())
        })?;
        hidden_by.map_or(found.ok_or(Error::TooEarly), |fault| Err(Error::Damaged(fault)))
    }
}
