//! Builds a tree from whole paths, which is how ZooKeeper's snapshots list their nodes.

use treering_format::Malformed;
use treering_format::tree::{Acl, Family, Meta, NodeRecord, Session, path};

use crate::tree::find_mut;
use crate::{Node, Tree};

/// A tree in the making. Nodes may come in any order that has parents before their children.
pub struct Planting {
    tree: Tree,
    /// The latest nodes, which all belong under `parent`. Putting them in name order first turns
    /// a search in a large family for each into an append.
    siblings: Vec<Node>,
    parent: Vec<u8>,
}

impl Default for Planting {
    fn default() -> Self {
        let tree = Tree::with_root(Node::placeholder(b""));
        Self { tree, siblings: Vec::new(), parent: Vec::new() }
    }
}

impl Planting {
    /// Adds a session.
    pub fn add_session(&mut self, session: Session) {
        self.tree.sessions.insert(session.id, session);
    }

    /// Adds a node.
    pub fn add_node(
        &mut self,
        path: &[u8],
        (data, meta, family): (Option<&[u8]>, Meta, Family),
        acl: Acl<'_>,
    ) -> Result<(), Malformed> {
        let (parent, name) = split_valid(path)?;
        let Tree { root, ledger, scratch, .. } = &mut self.tree;
        let mut node =
            Node::new(&NodeRecord { name, meta, data }, ledger.acls.acquire(acl), scratch);
        if family != Family::childless(&meta) {
            node.branch_mut().family = family;
        }
        ledger.index(path, meta.lifetime);
        if name.is_empty() {
            return ledger.attach_root(root, node).map_err(Malformed::Invalid);
        }
        if parent != self.parent {
            self.attach_siblings()?;
            parent.clone_into(&mut self.parent);
        }
        self.siblings.push(node);
        Ok(())
    }

    /// The tree, as of `zxid`.
    pub fn finish(mut self, zxid: u64) -> Result<Tree, Malformed> {
        self.attach_siblings()?;
        match self.tree.root.is_placeholder() {
            true => Err(Malformed::Invalid("there is no root")),
            false => Ok(Tree { zxid, ..self.tree }),
        }
    }

    fn attach_siblings(&mut self) -> Result<(), Malformed> {
        let Some(first) = self.siblings.first().map(Node::name) else { return Ok(()) };
        let shared = self.siblings.iter().fold(first.len(), |shared, node| {
            first[..shared].iter().zip(node.name()).take_while(|(a, b)| a == b).count()
        });
        // Comparing names would miss the cache. Where these keys tie, `attach` finds the place.
        self.siblings.sort_by_cached_key(|node| {
            let mut key = [0; 16];
            key.iter_mut().zip(&node.name()[shared..]).for_each(|(to, from)| *to = *from);
            u128::from_be_bytes(key)
        });
        let Tree { root, ledger, .. } = &mut self.tree;
        let parent =
            find_mut(root, &self.parent).ok_or(Malformed::Invalid("a node has no parent"))?;
        let attached = self.siblings.drain(..).try_for_each(|node| ledger.attach(parent, node));
        attached.map_err(Malformed::Invalid)
    }
}

/// The parent's path and the name. The root's name is empty.
#[inline]
pub(crate) fn split_valid(path: &[u8]) -> Result<(&[u8], &[u8]), Malformed> {
    path::split(path).filter(|_| path::is_valid(path)).ok_or(Malformed::Invalid(
        "a node's path is not valid, or is over 64 KiB long or 1000 names deep",
    ))
}
