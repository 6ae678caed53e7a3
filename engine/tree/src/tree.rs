//! The committed state, and reading it.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use treering_format::Malformed;
use treering_format::tree::{Acl, Grant, Meta, NodeRecord, Permissions, Session, path};

use crate::acls::SharedAcl;
use crate::apply::Changes;
use crate::ledger::Ledger;
use crate::overlay::Overlay;
use crate::quota::Meters;
use crate::{Leases, Node};

/// The nodes that ZooKeeper starts with. They cannot be deleted.
pub(crate) const BUILT_IN: [&[u8]; 4] = [b"/", b"/zookeeper", Tree::CONFIG, Tree::QUOTAS];

/// Nodes, sessions and leases.
pub struct Tree {
    pub(crate) root: Node,
    pub(crate) sessions: BTreeMap<u64, Session>,
    pub(crate) leases: Leases,
    pub(crate) zxid: u64,
    pub(crate) ledger: Ledger,
    pub(crate) overlay: Overlay,
    pub(crate) meters: Meters,
    pub(crate) changes: Changes,
    pub(crate) scratch: Vec<u8>,
}

/// A new tree has only the built-in nodes.
impl Default for Tree {
    fn default() -> Self {
        let node = |name: &[u8], aversion, acl| {
            let record =
                NodeRecord { name, meta: Meta { aversion, ..Meta::default() }, data: Some(b"") };
            Node::new(&record, acl, &mut Vec::new())
        };
        let mut tree = Self::with_root(node(b"", 0, SharedAcl::default()));
        let mut encoded = Vec::new();
        let read_only = Acl::encode(&[Grant::to_anyone(Permissions::READ)], &mut encoded);
        for path in &BUILT_IN[1..] {
            let (parent, name) = path::split(path).expect("it has a slash");
            let (aversion, acl) = if name == b"config" { (-1, read_only) } else { (0, Acl::OPEN) };
            let node = node(name, aversion, tree.ledger.acls.acquire(acl));
            let parent = find_mut(&mut tree.root, parent).expect("parents come first");
            tree.ledger.attach(parent, node).expect("the names differ");
        }
        tree
    }
}

impl Tree {
    pub(crate) fn with_root(root: Node) -> Self {
        let ledger = match root.is_placeholder() {
            true => Ledger { placeholders: 1, ..Ledger::default() },
            false => Ledger { nodes: 1, bytes: root.encoded().len(), ..Ledger::default() },
        };
        Self {
            root,
            sessions: BTreeMap::new(),
            leases: Leases::default(),
            zxid: 0,
            ledger,
            overlay: Overlay::default(),
            meters: Meters::default(),
            changes: Changes::default(),
            scratch: Vec::new(),
        }
    }

    /// The last transaction that has been applied.
    #[inline]
    pub fn zxid(&self) -> u64 {
        self.zxid
    }

    /// The last transaction that has been decided.
    #[inline]
    pub fn decided_zxid(&self) -> u64 {
        self.zxid.max(self.overlay.zxid())
    }

    /// The node at `path`. As in ZooKeeper, the empty path is the root's too.
    #[inline]
    pub fn node(&self, path: &[u8]) -> Option<&Node> {
        if path.first().is_some_and(|&first| first != b'/') {
            return None;
        }
        path::components(path).try_fold(&self.root, Node::child)
    }

    /// The root, and those of the nodes on the way down to `path` that exist, with its own.
    pub fn nodes_towards<'a>(&'a self, path: &'a [u8]) -> impl Iterator<Item = &'a Node> {
        let mut names = path::components(path);
        std::iter::successors(Some(&self.root), move |node| node.child(names.next()?))
    }

    /// How many nodes there are.
    pub fn node_count(&self) -> usize {
        self.ledger.nodes
    }

    /// The size of the nodes' names, versions and data.
    pub fn node_bytes(&self) -> usize {
        self.ledger.bytes
    }

    /// How many of the nodes are ephemeral.
    pub fn ephemeral_count(&self) -> usize {
        self.ledger.ephemerals.values().map(|paths| paths.len()).sum()
    }

    /// The sessions, in the order of their ids.
    pub fn sessions(&self) -> impl ExactSizeIterator<Item = &Session> {
        self.sessions.values()
    }

    /// The leases and their holders.
    pub fn leases(&self) -> &Leases {
        &self.leases
    }

    /// The paths of a session's ephemeral nodes, in byte order.
    pub fn ephemerals(&self, session: u64) -> impl Iterator<Item = &[u8]> {
        self.ledger.ephemerals.get(&session).into_iter().flatten().map(|path| &**path)
    }

    /// The paths of the containers and the nodes with a TTL that sort after `path`.
    pub fn reapable_after<'a>(&'a self, path: &[u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.ledger.reapable.range::<[u8], _>((Excluded(path), Unbounded)).map(|path| &**path)
    }

    /// Checks what holds between transactions, but not between the slices of a snapshot.
    pub fn check(&self) -> Result<(), Malformed> {
        if self.ledger.placeholders > 0 {
            return Err(Malformed::Invalid("a node has no parent"));
        }
        if !self.ledger.ephemerals.keys().all(|owner| self.sessions.contains_key(owner)) {
            return Err(Malformed::Invalid("an ephemeral node has no session"));
        }
        let mut ephemerals = self.ledger.ephemerals.values().flatten();
        if ephemerals.any(|path| self.node(path).is_some_and(|node| node.child_count() > 0)) {
            return Err(Malformed::Invalid("an ephemeral node has children"));
        }
        if !self.leases.are_all_held() {
            return Err(Malformed::Invalid("a lease has no holder"));
        }
        Ok(())
    }
}

/// The node at a path that starts with a slash.
#[inline]
pub(crate) fn find_mut<'a>(root: &'a mut Node, path: &[u8]) -> Option<&'a mut Node> {
    path::components(path).try_fold(root, Node::child_mut).filter(|node| !node.is_placeholder())
}
