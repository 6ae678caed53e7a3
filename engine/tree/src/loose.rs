//! Replays ZooKeeper's log by ZooKeeper's rules.
//!
//! Its snapshots do not say when each node was written, so a replay meets changes that have been
//! made already, and nodes that are gone or belong to a later life of their path. Those effects
//! are passed over, and the ones that follow put everything right. Our own log never needs this.

use treering_format::Malformed;
use treering_format::tree::{Acl, Effect, Family, Meta, NodeRecord, Session, Txn, path};

use crate::planting::split_valid;
use crate::tree::find_mut;
use crate::{Node, Tree, Usage};

impl Tree {
    /// Applies one effect of ZooKeeper's transaction `txn` as far as it fits. With no effect, only
    /// the zxid moves.
    #[inline]
    pub fn apply_loosely(
        &mut self,
        txn: &Txn,
        effect: Option<Effect<'_>>,
    ) -> Result<(), Malformed> {
        self.zxid = txn.zxid;
        match effect {
            Some(Effect::Create { path, created, lifetime, acl, data }) => {
                let (parent, name) = split_valid(path)?;
                let record =
                    NodeRecord { name, meta: Meta::new(txn.zxid, txn.time, lifetime), data };
                self.create_loosely(path, parent, &record, created, acl);
            }
            Some(Effect::Delete { path, .. }) => self.delete_loosely(path),
            Some(Effect::SetData { path, version, data }) => self.rewrite(path, data, |meta| {
                Meta { mzxid: txn.zxid, mtime: txn.time, version, ..meta }
            }),
            Some(Effect::SetAcl { path, aversion, acl }) => {
                if let Some(node) = find_mut(&mut self.root, path) {
                    self.ledger.set_acl(node, acl, aversion, &mut self.scratch);
                }
            }
            Some(Effect::PutSession(session)) => _ = self.sessions.insert(session.id, session),
            Some(Effect::CloseSession(id)) => {
                self.sessions.remove(&id);
                let unlisted: Vec<Vec<u8>> = self.ephemerals(id).map(Vec::from).collect();
                unlisted.iter().for_each(|path| self.delete_loosely(path));
            }
            // ZooKeeper has no leases.
            Some(Effect::Lease(_)) | None => {}
        }
        Ok(())
    }

    /// Gives each ephemeral node that has outlived its session a closing one, so that a server
    /// removes it. Returns how many sessions that took.
    pub fn adopt_orphans(&mut self) -> usize {
        let before = self.sessions.len();
        for &id in self.ledger.ephemerals.keys() {
            self.sessions.entry(id).or_insert(Session { id, password: [0; 16], timeout_ms: 0 });
        }
        self.sessions.len() - before
    }

    /// Has each `zookeeper_stats` node hold the usage that a client would read from it. No
    /// transaction changes that, in ZooKeeper or here.
    pub fn recount_quotas(&mut self) {
        let mut reports = Vec::new();
        self.for_each(Self::QUOTAS, |path, _| {
            if let Some(subject) = Self::reported_on(path) {
                let usage = self.node(subject).map(|root| Usage::below(root, &|_| true));
                reports.push((path.to_vec(), usage.unwrap_or_default().to_string()));
            }
        });
        for (path, usage) in reports {
            self.rewrite(&path, Some(usage.as_bytes()), |meta| meta);
        }
    }

    #[inline]
    fn create_loosely(
        &mut self,
        path: &[u8],
        parent: &[u8],
        record: &NodeRecord<'_>,
        created: u64,
        acl: Acl<'_>,
    ) {
        let Self { root, ledger, scratch, zxid, .. } = self;
        let Some(parent) = find_mut(root, parent).filter(|_| !record.name.is_empty()) else {
            return;
        };
        let branch = parent.branch_mut();
        // The counter has 32 bits there, and never goes back.
        let before = branch.family.created as i32;
        let created = if created == 0 { before.wrapping_add(1) } else { created as i32 };
        if created > before {
            branch.family = Family { created: u64::from(created as u32), pzxid: *zxid };
        }
        let node = Node::new(record, ledger.acls.acquire(acl), scratch);
        let len = node.encoded().len();
        match branch.children.insert(node) {
            Ok(()) => {
                (ledger.nodes, ledger.bytes) = (ledger.nodes + 1, ledger.bytes + len);
                ledger.index(path, record.meta.lifetime);
            }
            // The snapshot's table of ACLs is older than its nodes, and may lack this one's.
            Err(node) => {
                let known = branch.children.get_mut(record.name).expect("its name is taken");
                ledger.acls.release(known.acl());
                known.acl = node.acl;
            }
        }
    }

    fn delete_loosely(&mut self, path: &[u8]) {
        let Some((parent, name)) = path::split(path) else { return };
        let Some(parent) = find_mut(&mut self.root, parent) else { return };
        let branch = parent.branch_mut();
        branch.family.pzxid = branch.family.pzxid.max(self.zxid);
        // Any children belong to a later life of the node, and will be created again.
        if let Some(node) = branch.children.remove(name) {
            path.clone_into(&mut self.scratch);
            let Ok(()) = node.walk(&mut self.scratch, &mut |path, node| {
                self.ledger.forget(path, node);
                Ok::<_, std::convert::Infallible>(())
            });
        }
    }

    #[inline]
    fn rewrite(&mut self, path: &[u8], data: Option<&[u8]>, change: impl FnOnce(Meta) -> Meta) {
        if let Some(node) = find_mut(&mut self.root, path) {
            self.ledger.set_data(node, data, change, &mut self.scratch);
        }
    }
}
