//! The history of one of our own data directories.

use std::path::Path;

use treering_format::Malformed;
use treering_format::names::FileName;
use treering_format::snapshot::Scope;
use treering_format::tree::{CONTENTS, Item, Txn};
use treering_log::{Error as LogError, Identity, Reader, Record, Scanned};
use treering_tree::Tree;

use super::history::{Candidate, Cursor, History, Reach};
use super::{Error, Fault, Flaw, Result, State, Step, Unit, Walk, Walked, segments};
use crate::foresight::Foresight;
use crate::snapshot::{self, Snapshot};
use crate::{Dirs, Error as StoreError, transactions};

pub(super) struct StoreHistory<'a> {
    dirs: &'a Dirs,
    /// The log's, or else that of the newest snapshot that opens.
    identity: Option<Identity>,
}

impl<'a> StoreHistory<'a> {
    pub fn new(dirs: &'a Dirs) -> Result<Self> {
        let mut snapshots = snapshot::list(&dirs.snapshots)?.into_iter().rev();
        let of_snapshot = |index| Some(Snapshot::open(&dirs.snapshots, index).ok()?.identity());
        let of_log = Reader::salvage(&dirs.log, u64::MAX).ok().map(|log| log.identity());
        Ok(Self { dirs, identity: of_log.or_else(|| snapshots.find_map(of_snapshot)) })
    }

    pub fn identity(&self) -> Option<Identity> {
        self.identity
    }

    fn open(&self, index: u64) -> Result<Snapshot, StoreError> {
        let snapshot = Snapshot::open(&self.dirs.snapshots, index)?;
        match self.identity.is_none_or(|identity| identity == snapshot.identity()) {
            true => Ok(snapshot),
            false => Err(StoreError::OtherStore(snapshot.path().into())),
        }
    }

    /// Checks that the log reaches back to the entry after `covered`.
    fn check_start(&self, covered: u64) -> Result<()> {
        match self.dirs.read_after(covered, &[]) {
            Err(gap @ StoreError::Gap { .. }) => Err(gap.into()),
            // Anything else is met by reading the log.
            _ => Ok(()),
        }
    }

    /// Checks that the log goes as far as `snapshots`. Even one that cannot be read shows by its
    /// name how far the log once went.
    fn check_end(&self, snapshots: &[u64], last: Option<u64>) -> Result<()> {
        let is_ours = |&&index: &&u64| !matches!(self.open(index), Err(StoreError::OtherStore(_)));
        match snapshots.iter().rfind(is_ours) {
            Some(&newest) if last < Some(newest) => Err(self.dirs.log_behind(newest, last).into()),
            _ => Ok(()),
        }
    }
}

impl History for StoreHistory<'_> {
    fn snapshots(&self) -> Result<Vec<Candidate>> {
        let dir = &self.dirs.snapshots;
        let candidate = |name| Candidate { name, path: dir.path_of(FileName::Snapshot(name)) };
        Ok(snapshot::list(dir)?.into_iter().map(candidate).collect())
    }

    fn survey(&self, snapshot: &Candidate) -> Result<Option<Reach>> {
        survey(&self.open(snapshot.name)?)
    }

    fn is_past(&self, snapshot: &Candidate, zxid: u64) -> bool {
        zxid < u64::MAX
            && self.open(snapshot.name).is_ok_and(|file| zxid_of(&file).is_ok_and(|at| at > zxid))
    }

    fn load(&self, snapshot: &Candidate) -> Result<State> {
        load(&self.open(snapshot.name)?)
    }

    fn advance(&self, state: &mut State, until: u64) -> Result<u64> {
        let log = self.dirs.log.path();
        self.identity.map_or(Ok(()), |identity| check_is_rebuildable(log, identity))?;
        self.check_start(state.cursor.entry)?;
        if state.cursor.zxid >= until {
            return Ok(state.cursor.zxid);
        }
        // Listed first, so that a running server's log reaches at least as far as all of them.
        let snapshots = snapshot::list(&self.dirs.snapshots)?;
        let walk =
            Walk { first_entry: state.cursor.entry + 1, ..Walk::CHECKSUMS.within(0..=until) };
        let (mut last_change, mut foresight) = (0, Foresight::default());
        // Damage whose extent is not known. It has cost nothing if the entries carry on after it.
        let mut suspect: Option<Box<Fault>> = None;
        let hole = |suspect: Option<_>, cursor: &Cursor| {
            let gap = Fault::new(log, None, Flaw::Gap);
            suspect
                .map_or(gap.losing(Unit::Zxid, Some(cursor.zxid + 1), None).into(), Error::Damaged)
        };
        let walked = segments::walk(&self.dirs.log, &walk, |step| {
            let (index, txn) = match step {
                Step::Entry(entry) => {
                    let txns = || transactions(entry).flatten();
                    foresight.before_items(txns().count(), || state.tree.foresee_applying(txns()));
                    return Ok(());
                }
                Step::Transaction { txn, stored: Some((index, bytes)) } => {
                    (index, Some((txn, bytes)))
                }
                Step::Record(Scanned { withdrawn: true, .. }) => return Ok(()),
                Step::Record(Scanned { record: Record::Entry { .. }, index, .. }) => (index, None),
                Step::Fault(fault) if fault.last_entry().is_some() => {
                    return Err(Error::Damaged(fault));
                }
                Step::Fault(fault) => {
                    suspect = Some(fault);
                    return Ok(());
                }
                _ => return Ok(()),
            };
            if index > state.cursor.entry + 1 {
                return Err(hole(suspect.take(), &state.cursor));
            }
            if let Some((txn, bytes)) = txn {
                state.tree.apply(bytes, Scope::All).map_err(|cause| {
                    let flaw = Flaw::Store(StoreError::Unapplicable { index, cause });
                    Fault::new(log, None, flaw).losing(Unit::Zxid, Some(txn.zxid), Some(txn.zxid))
                })?;
                (state.cursor.zxid, state.time) = (txn.zxid, Some(txn.time));
                (state.replayed, last_change) = (state.replayed + 1, index);
            }
            state.cursor.entry = index;
            Ok(())
        })?;
        let is_member = self.identity.is_some_and(|identity| identity.replicated);
        if is_member && walked.end.is_some_and(|end| end.committed.index < last_change) {
            state.notes.push(
                "this includes the member's last entries, which it did not know to be committed"
                    .into(),
            );
        }
        let seen = walked.newest().map_or(0, |stamp| stamp.number).max(state.cursor.zxid);
        match (walked.end.map(|end| end.last.index), suspect) {
            _ if state.cursor.zxid == until => {}
            (None, None) if seen > until => {}
            (Some(last), suspect) if last > state.cursor.entry => {
                return Err(hole(suspect, &state.cursor));
            }
            (None, Some(suspect)) => return Err(Error::Damaged(suspect)),
            (last, _) => self.check_end(&snapshots, last)?,
        }
        Ok(seen)
    }

    fn check_meeting(&self, newest_sound: Option<&Candidate>, log: &Walked) -> Result<()> {
        let newest_sound = newest_sound.map(|snapshot| snapshot.name);
        if log.end.is_some() || log.files.is_empty() {
            self.check_end(newest_sound.as_slice(), log.end.map(|end| end.last.index))?;
        }
        // A log that is used alone is purged with no regard for snapshots.
        if self.dirs.snapshots.exists()? {
            self.check_start(newest_sound.unwrap_or(0))
        } else {
            Ok(())
        }
    }
}

/// Fails unless the log at `path` holds a tree.
pub(super) fn check_is_rebuildable(path: &Path, identity: Identity) -> Result<()> {
    match identity.contents {
        CONTENTS => Ok(()),
        other => Err(Error::NotATree(path.into(), other)),
    }
}

/// Checks a snapshot's checksums, and gives its zxid if it is a tree's.
pub(super) fn survey(snapshot: &Snapshot) -> Result<Option<Reach>> {
    snapshot.verify()?;
    let zxid = (snapshot.identity().contents == CONTENTS).then(|| zxid_of(snapshot)).transpose()?;
    Ok(zxid.map(|zxid| Reach { begun: zxid, exact: zxid }))
}

pub(super) fn load(snapshot: &Snapshot) -> Result<State> {
    let tree: Tree = snapshot.load().map_err(|error| match error {
        LogError::OtherContents { dir, found, .. } => Error::NotATree(dir, found),
        other => other.into(),
    })?;
    let (zxid, entry) = (tree.zxid(), snapshot.manifest().last.index);
    let cursor = Cursor { zxid, entry, exact_from: zxid, ..Cursor::default() };
    Ok(State { tree, snapshot: Some(snapshot.path().into()), cursor, ..State::default() })
}

/// The zxid that loading a tree's snapshot would come to.
pub(super) fn zxid_of(snapshot: &Snapshot) -> Result<u64> {
    let mut zxid = snapshot.with_slice(&snapshot.manifest().slices[0], |slice| {
        match Item::decode_all(slice).next().transpose()? {
            Some(Item::Clock(zxid)) => Ok(zxid),
            _ => Err(Malformed::Absent("zxid")),
        }
    })?;
    snapshot.for_each_entry(|_, entry| {
        transactions(entry).try_for_each(|txn| Txn::decode(txn?).map(|(txn, _)| zxid = txn.zxid))
    })?;
    Ok(zxid)
}
