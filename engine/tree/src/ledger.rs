//! What is derived from the nodes. Whatever changes a node keeps this in step.

use std::collections::{BTreeMap, BTreeSet};

use treering_format::tree::{Acl, Lifetime, Meta, NodeRecord};

use crate::Node;
use crate::acls::Acls;

pub(crate) type Paths = BTreeSet<Box<[u8]>>;

#[derive(Default)]
pub(crate) struct Ledger {
    pub nodes: usize,
    pub bytes: usize,
    pub placeholders: usize,
    pub acls: Acls,
    /// By owner. No set is empty.
    pub ephemerals: BTreeMap<u64, Paths>,
    /// Containers and nodes with a TTL.
    pub reapable: Paths,
}

impl Ledger {
    /// Gives `node` to `parent`, where a placeholder may be standing in for it.
    pub fn attach(&mut self, parent: &mut Node, node: Node) -> Result<(), &'static str> {
        self.bytes += node.encoded().len();
        if let Err(node) = parent.branch_mut().children.insert(node) {
            let standing_in = parent.child_mut(node.name()).filter(|other| other.is_placeholder());
            standing_in.ok_or("a node is created twice")?.replace(node);
            self.placeholders -= 1;
        }
        self.nodes += 1;
        Ok(())
    }

    /// Has `node` take the place of the placeholder `root`.
    pub fn attach_root(&mut self, root: &mut Node, node: Node) -> Result<(), &'static str> {
        root.is_placeholder().then_some(()).ok_or("there are two roots")?;
        self.bytes += node.encoded().len();
        (self.nodes, self.placeholders) = (self.nodes + 1, self.placeholders - 1);
        root.replace(node);
        Ok(())
    }

    #[inline]
    pub fn index(&mut self, path: &[u8], lifetime: Lifetime) {
        match lifetime {
            Lifetime::Persistent => false,
            Lifetime::Ephemeral(owner) => {
                self.ephemerals.entry(owner).or_default().insert(path.into())
            }
            Lifetime::Container | Lifetime::Ttl(_) => self.reapable.insert(path.into()),
        };
    }

    #[inline]
    pub fn set_data(
        &mut self,
        node: &mut Node,
        data: Option<&[u8]>,
        change: impl FnOnce(Meta) -> Meta,
        scratch: &mut Vec<u8>,
    ) {
        let NodeRecord { name, meta, .. } = node.record();
        scratch.clear();
        NodeRecord { name, meta: change(meta), data }.encode_head(scratch);
        self.overwrite(node, scratch, data.unwrap_or_default());
    }

    pub fn set_acl(&mut self, node: &mut Node, acl: Acl<'_>, aversion: i32, scratch: &mut Vec<u8>) {
        let mut record = node.record();
        record.meta.aversion = aversion;
        let changed = Node::new(&record, self.acls.acquire(acl), scratch);
        self.acls.release(node.acl());
        self.overwrite(node, changed.encoded(), &[]);
        node.acl = changed.acl;
    }

    #[inline]
    fn overwrite(&mut self, node: &mut Node, head: &[u8], data: &[u8]) {
        self.bytes = self.bytes - node.encoded().len() + head.len() + data.len();
        node.overwrite(head, data);
    }

    /// Takes note that `node`, which was at `path`, is gone.
    pub fn forget(&mut self, path: &[u8], node: &Node) {
        self.nodes -= 1;
        self.bytes -= node.encoded().len();
        self.acls.release(node.acl());
        match node.lifetime() {
            Lifetime::Persistent => {}
            Lifetime::Ephemeral(owner) => {
                if self
                    .ephemerals
                    .get_mut(&owner)
                    .is_some_and(|paths| paths.remove(path) && paths.is_empty())
                {
                    self.ephemerals.remove(&owner);
                }
            }
            Lifetime::Container | Lifetime::Ttl(_) => _ = self.reapable.remove(path),
        }
    }
}
