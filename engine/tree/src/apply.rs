//! Makes a committed transaction visible. Serving, recovery and the offline tools all use this.
//!
//! It is strict. An effect that does not fit the tree is an error even during the replay of a fuzzy
//! snapshot, because the scope leaves out exactly those effects that the snapshot already shows.

use std::ops::Range;

use treering_format::Malformed;
use treering_format::snapshot::Scope;
use treering_format::tree::{Acl, Effect, Family, Key, Meta, NodeRecord, Txn, path};
use treering_format::wire::EventKind;

use crate::acls::SharedAcl;
use crate::tree::find_mut;
use crate::{Node, Tree};

/// Something that happened to a node, as its watchers are told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change<'a> {
    /// What happened.
    pub kind: EventKind,
    /// To which node.
    pub path: &'a [u8],
    /// The node's ACL at the time, which says who may hear of it.
    pub acl: Acl<'a>,
}

/// What the last transaction did.
#[derive(Default)]
pub(crate) struct Changes {
    list: Vec<(EventKind, Range<usize>, SharedAcl)>,
    paths: Vec<u8>,
    ended_session: Option<u64>,
}

impl Changes {
    #[inline]
    fn push(&mut self, kind: EventKind, path: &[u8], acl: &SharedAcl) {
        let start = self.paths.len();
        self.paths.extend_from_slice(path);
        self.list.push((kind, start..self.paths.len(), acl.clone()));
    }
}

const NO_NODE: &str = "a transaction names a node that does not exist";

impl Tree {
    /// Applies those effects of `txn` that are within `scope`. An error means that the transaction
    /// was not decided on this state, and leaves the tree unfit for use.
    pub fn apply(&mut self, txn: &[u8], scope: Scope<'_>) -> Result<(), Malformed> {
        let (txn, effects) = Txn::decode(txn)?;
        if txn.zxid <= self.zxid || txn.zxid > i64::MAX as u64 {
            return Err(Malformed::Invalid("a zxid is out of order"));
        }
        self.zxid = txn.zxid;
        self.changes.list.clear();
        self.changes.paths.clear();
        self.changes.ended_session = None;
        for effect in effects {
            self.apply_effect(&txn, effect?, scope).map_err(Malformed::Invalid)?;
        }
        Ok(())
    }

    /// What the last transaction did to nodes, in the order in which watchers hear of it.
    #[inline]
    pub fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        let Changes { list, paths, .. } = &self.changes;
        list.iter().map(|(kind, path, acl)| Change {
            kind: *kind,
            path: &paths[path.clone()],
            acl: acl.get(),
        })
    }

    /// The session that the last transaction ended, or began to.
    #[inline]
    pub fn ended_session(&self) -> Option<u64> {
        self.changes.ended_session
    }

    #[inline]
    fn apply_effect(
        &mut self,
        txn: &Txn,
        effect: Effect<'_>,
        scope: Scope<'_>,
    ) -> Result<(), &'static str> {
        let Self { root, sessions, leases, ledger, changes, scratch, .. } = self;
        let covers = |path| Key::Node(path).is_in(scope);
        match effect {
            // A create or a delete changes two keys. The parent's sorts first.
            Effect::Create { path, created, .. } | Effect::Delete { path, created } => {
                let (parent_path, name) = path::split(path).ok_or(NO_NODE)?;
                if !covers(parent_path) {
                    return Ok(());
                }
                let parent = find_mut(root, parent_path).ok_or(NO_NODE)?;
                parent.branch_mut().family = Family { created, pzxid: txn.zxid };
                if !covers(path) {
                    return Ok(());
                }
                if let Effect::Create { lifetime, acl, data, .. } = effect {
                    if !path::is_valid(path) || name.is_empty() {
                        return Err("a node's path is not valid");
                    }
                    let record =
                        NodeRecord { name, meta: Meta::new(txn.zxid, txn.time, lifetime), data };
                    let node = Node::new(&record, ledger.acls.acquire(acl), scratch);
                    changes.push(EventKind::Created, path, &node.acl);
                    ledger.attach(parent, node)?;
                    ledger.index(path, lifetime);
                } else {
                    let siblings = &mut parent.branch_mut().children;
                    let mut node = siblings
                        .remove(name)
                        .filter(|node| !node.is_placeholder())
                        .ok_or(NO_NODE)?;
                    changes.push(EventKind::Deleted, path, &node.acl);
                    ledger.forget(path, &node);
                    if node.child_count() > 0 {
                        // They are from newer slices, and belong to a later node of the same name.
                        (scope != Scope::All)
                            .then_some(())
                            .ok_or("a node with children is deleted")?;
                        node.replace(Node::placeholder(name));
                        ledger.placeholders += usize::from(siblings.insert(node).is_ok());
                    }
                }
                changes.push(EventKind::ChildrenChanged, parent_path, &parent.acl);
            }
            Effect::SetData { path, version, data } if covers(path) => {
                let node = find_mut(root, path).ok_or(NO_NODE)?;
                let stamp = |meta| Meta { mzxid: txn.zxid, mtime: txn.time, version, ..meta };
                ledger.set_data(node, data, stamp, scratch);
                changes.push(EventKind::DataChanged, path, &node.acl);
            }
            Effect::SetAcl { path, aversion, acl } if covers(path) => {
                ledger.set_acl(find_mut(root, path).ok_or(NO_NODE)?, acl, aversion, scratch);
            }
            Effect::PutSession(session) if Key::Session(session.id).is_in(scope) => {
                changes.ended_session = session.is_closing().then_some(session.id);
                sessions.insert(session.id, session);
            }
            Effect::CloseSession(id) if Key::Session(id).is_in(scope) => {
                changes.ended_session = Some(id);
                sessions.remove(&id).ok_or("a session that does not exist is closed")?;
            }
            Effect::Lease(effect) if effect.key().is_in(scope) => leases.apply(effect, txn.zxid)?,
            _ => {}
        }
        Ok(())
    }
}
