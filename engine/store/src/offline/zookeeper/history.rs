//! Loads ZooKeeper's directory as ZooKeeper would, but notices what it would lose silently.

use hashbrown::HashMap;
use treering_format::foreign::Framing;
use treering_format::foreign::zookeeper::snapshot::{Item, OPEN_ACL, Trailer};
use treering_format::foreign::zookeeper::{Log, digest, epoch};
use treering_format::tree::Action;
use treering_format::tree::{Acl, Grant, Permissions};
use treering_tree::{Planting, Tree};

use super::{Home, snapshot};
use crate::offline::history::{Candidate, Cursor, History, Reach};
use crate::offline::{Error, Fault, Flaw, Result, State, Step, Unit, Walk, Walked, foreign};

/// Stands in for an ACL that a snapshot names and does not define.
const SEALED: [Grant<'static>; 1] = [Grant::to_anyone(Permissions(0))];
/// The first zxid of a standalone server, and that of an ensemble.
const FIRST_ZXIDS: [u64; 2] = [1, 1 << 32 | 1];

impl Home {
    /// Reads a snapshot for `visit`, and returns its zxids and the digest at the later of them.
    fn read(
        &self,
        snapshot: &Candidate,
        mut visit: impl FnMut(Item<'_>) -> Result<(), treering_format::Malformed>,
    ) -> Result<(Reach, Option<u64>)> {
        let (mut exact, mut trailer) = (snapshot.name, Trailer::default());
        // A node from a later epoch is not fuzz: the snapshot was carried over from another ensemble.
        let may_be_meanwhile =
            |&zxid: &u64| self.is_one_snapshot() || epoch(zxid) == epoch(snapshot.name);
        snapshot::read(&foreign::open(&self.logs.platform, &snapshot.path)?, |item| {
            match item {
                // An ensemble gives this node the zxid of its configuration, with no transaction.
                Item::Node(node) if node.path != Tree::CONFIG => {
                    let zxids = [node.meta.mzxid, node.family.pzxid].into_iter();
                    exact = zxids.filter(may_be_meanwhile).fold(exact, u64::max);
                }
                Item::Trailer(found) => trailer = found,
                _ => {}
            }
            visit(item)
        })?;
        let exact = exact.max(trailer.zxid).min(i64::MAX as u64);
        Ok((
            Reach { begun: snapshot.name, exact },
            trailer.digest.filter(|_| trailer.zxid == exact),
        ))
    }

    /// The fault for a log that goes on at `next` when the replay has got to `state`.
    fn hole(&self, state: &State, next: u64) -> Error {
        let file = self.logs.files.iter().rfind(|file| file.first <= next);
        let flaw = if state.snapshot.is_none() && state.replayed == 0 {
            Flaw::NoSnapshot
        } else {
            Flaw::Gap
        };
        let offset = file.filter(|file| file.first == next).map(|_| Log::HEADER as u64);
        let fault = Fault::new(file.map_or(self.place(), |file| &file.path), offset, flaw);
        fault.losing(Unit::Zxid, Some(state.cursor.zxid + 1), Some(next - 1)).into()
    }
}

/// Whether `next` may be the first transaction after `state`.
#[inline]
fn carries_on(state: &State, next: u64) -> bool {
    Log::follows(state.cursor.zxid, next)
        && (state.cursor.zxid > 0 || state.snapshot.is_some() || FIRST_ZXIDS.contains(&next))
}

impl History for &Home {
    fn snapshots(&self) -> Result<Vec<Candidate>> {
        let files = self.snapshots.refreshed()?.files.into_iter();
        Ok(files.map(|file| Candidate { name: file.first, path: file.path }).collect())
    }

    fn survey(&self, snapshot: &Candidate) -> Result<Option<Reach>> {
        Ok(Some(self.read(snapshot, |_| Ok(()))?.0))
    }

    fn is_past(&self, snapshot: &Candidate, zxid: u64) -> bool {
        snapshot.name > zxid
    }

    fn load(&self, snapshot: &Candidate) -> Result<State> {
        let (mut planting, mut lacks_acls) = (Planting::default(), false);
        let mut acls: HashMap<i64, Vec<u8>> = HashMap::new();
        let mut sealed = Vec::new();
        let sealed = Acl::encode(&SEALED, &mut sealed);
        let (reach, digest) = self.read(snapshot, |item| match item {
            Item::Session(session) => {
                planting.add_session(session);
                Ok(())
            }
            Item::Acl(key, acl) => {
                acls.insert(key, acl.as_bytes().into());
                Ok(())
            }
            Item::Node(node) => {
                let acl = match node.acl {
                    OPEN_ACL => Some(Acl::OPEN),
                    key => acls.get(&key).map(|bytes| Acl::from_stored(bytes)),
                };
                lacks_acls |= acl.is_none();
                planting.add_node(
                    node.path,
                    (node.data, node.meta, node.family),
                    acl.unwrap_or(sealed),
                )
            }
            Item::Boundary | Item::Trailer(_) => Ok(()),
        })?;

        let mut state = State { snapshot: Some(snapshot.path.clone()), ..State::default() };
        let is_fuzzy = reach.begun < reach.exact;
        let zxid = if self.is_one_snapshot() { reach.exact } else { reach.begun };
        if self.is_one_snapshot() && is_fuzzy && reach.begun > 0 {
            state.notes.push(format!(
                "this snapshot was taken while zxids {:#x} to {:#x} were applied, and without \
                 the log it shows only some of them",
                reach.begun + 1,
                reach.exact
            ));
        }
        state.tree =
            planting.finish(zxid).map_err(|cause| Fault::new(&snapshot.path, Some(0), cause))?;
        let digest = digest.filter(|_| !is_fuzzy);
        state.cursor =
            Cursor { zxid, exact_from: reach.exact, digest, lacks_acls, ..Cursor::default() };
        Ok(state)
    }

    fn advance(&self, state: &mut State, until: u64) -> Result<u64> {
        if state.cursor.zxid >= until {
            return Ok(state.cursor.zxid);
        }
        // A transaction counts as applied once the next has begun, or the log has ended.
        let (mut current, mut is_repeat) = (state.cursor.zxid, false);
        let walked = self.walk(&Walk::ALL.within(current + 1..=until), |step| {
            match step {
                Step::Transaction { txn, .. } => {
                    (state.cursor.zxid, is_repeat) = (current, txn.zxid <= current);
                    state.cursor.has_leapt |= txn.zxid != current + 1;
                    if !is_repeat {
                        carries_on(state, txn.zxid)
                            .then_some(())
                            .ok_or_else(|| self.hole(state, txn.zxid))?;
                        (current, state.time) = (txn.zxid, Some(txn.time));
                        state.replayed += 1;
                    }
                }
                Step::Change(change) if !is_repeat => {
                    let effect = match change.action {
                        Action::Effect(effect) => Some(effect),
                        _ => None,
                    };
                    state.cursor.digest = state.cursor.digest.filter(|_| effect.is_none());
                    state.tree.apply_loosely(&change.txn, effect).map_err(|cause| {
                        Fault::new(self.place(), None, cause).losing(
                            Unit::Zxid,
                            Some(current),
                            Some(current),
                        )
                    })?;
                }
                Step::Digest(digest) if !is_repeat => state.cursor.digest = Some(digest),
                Step::Fault(fault) => match fault.lost {
                    None => state.faults.push(*fault),
                    Some(lost) => {
                        if lost.first > Some(current) {
                            state.cursor.zxid = current;
                        }
                        return Err(Error::Damaged(fault));
                    }
                },
                _ => {}
            }
            Ok(())
        })?;
        state.cursor.zxid = current;
        let seen = walked.newest().map_or(0, |stamp| stamp.number);
        // Even a log with nothing in it shows by its name where the one before it ended.
        let newest_name = self.logs.files.last().map_or(0, |file| file.first);
        match if seen > until { seen } else { newest_name } {
            next if current < until.min(next) && !carries_on(state, next) => {
                Err(self.hole(state, next))
            }
            _ if current < state.cursor.exact_from.min(until) => {
                let snapshot = state.snapshot.as_deref().unwrap_or(self.place());
                let fault = Fault::new(snapshot, None, Flaw::AheadOfLog(state.cursor.exact_from));
                Err(fault.losing(Unit::Zxid, Some(current + 1), None).into())
            }
            _ => Ok(seen.max(current)),
        }
    }

    fn conclude(&self, state: &mut State) -> Option<Fault> {
        let State { tree, notes, cursor, faults, .. } = state;

        if let orphaned @ 1.. = tree.adopt_orphans() {
            notes.push(format!(
                "{orphaned} sessions that have ended still own ephemeral nodes, which a server will remove"
            ));
        }
        if cursor.lacks_acls {
            tree.for_each(b"/", |path, node| {
                if node.acl().grants().eq(SEALED) {
                    let path = path.escape_ascii();
                    notes.push(format!(
                        "the snapshot lacks the ACL of {path}, so it allows nothing"
                    ));
                }
            });
        }
        let is_exact = cursor.zxid == tree.zxid() && cursor.zxid >= cursor.exact_from;
        cursor.digest.filter(|&logged| is_exact && logged != digest_of(tree))?;
        let fault = Fault::new(self.place(), None, Flaw::Digest(cursor.zxid));
        // Where the zxids show that nothing is missing, the tree is what ZooKeeper would serve.
        if cursor.has_leapt {
            return Some(fault);
        }
        faults.push(fault);
        None
    }

    /// Old snapshots do not say when they were finished, but one is taken at a time.
    fn meeting(&self, state: &State, next: Option<&Candidate>, log: &Walked) -> u64 {
        let end = log.newest().map_or(0, |stamp| stamp.number);
        next.map_or(end, |next| next.name.min(end)).max(state.cursor.exact_from)
    }
}

/// ZooKeeper's digest of a whole tree.
pub(super) fn digest_of(tree: &Tree) -> u64 {
    let mut sum = 0_u64;
    tree.for_each(b"/", |path, node| {
        let (data, meta, family) = node.parts();
        sum = sum.wrapping_add(digest(path, data, &meta, family));
    });
    sum
}
