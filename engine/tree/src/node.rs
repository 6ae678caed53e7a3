//! One node: 32 bytes in its parent, and one allocation for its name, versions and data.

use treering_format::tree::{Acl, Family, Lifetime, Meta, NodeRecord, Stat};

use crate::acls::SharedAcl;
use crate::children::Children;

/// A node of the tree, with everything below it.
pub struct Node {
    /// An encoded [`NodeRecord`]. Invariant: it decodes.
    record: Box<[u8]>,
    pub(crate) acl: SharedAcl,
    /// Only for a node that has had a child.
    branch: Option<Box<Branch>>,
}

pub(crate) struct Branch {
    pub family: Family,
    pub children: Children,
    /// While a snapshot loads, a child can be known before its parent is.
    is_placeholder: bool,
}

/// All that a Stat is made of.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    pub meta: Meta,
    pub family: Family,
    pub data_length: u32,
    pub children: u32,
}

impl Summary {
    #[inline]
    pub fn stat(&self) -> Stat {
        Stat::new(&self.meta, self.family, self.data_length, self.children)
    }
}

impl Node {
    pub(crate) fn new(record: &NodeRecord<'_>, acl: SharedAcl, scratch: &mut Vec<u8>) -> Self {
        scratch.clear();
        record.encode_head(scratch);
        Self::from_encoded([scratch, record.data.unwrap_or_default()].concat().into(), acl, None)
    }

    pub(crate) fn from_encoded(record: Box<[u8]>, acl: SharedAcl, family: Option<Family>) -> Self {
        let branch =
            |family| Branch { family, children: Children::default(), is_placeholder: false };
        Self { record, acl, branch: family.map(|family| branch(family).into()) }
    }

    pub(crate) fn placeholder(name: &[u8]) -> Self {
        let record = NodeRecord { name, meta: Meta::default(), data: None };
        let mut node = Self::new(&record, SharedAcl::default(), &mut Vec::new());
        node.branch_mut().is_placeholder = true;
        node
    }

    /// The last component of its path.
    #[inline]
    pub fn name(&self) -> &[u8] {
        NodeRecord::name(&self.record)
    }

    /// Its data and its Stat.
    #[inline]
    pub fn read(&self) -> (Option<&[u8]>, Stat) {
        let record = self.record();
        (record.data, self.summarize(&record).stat())
    }

    /// Its Stat.
    #[inline]
    pub fn stat(&self) -> Stat {
        self.summary().stat()
    }

    /// What ends it, other than a delete.
    pub fn lifetime(&self) -> Lifetime {
        self.record().meta.lifetime
    }

    /// Who may do what to it.
    #[inline]
    pub fn acl(&self) -> Acl<'_> {
        self.acl.get()
    }

    /// Its children, in the byte order of their names.
    pub fn children(&self) -> impl Iterator<Item = &Node> {
        self.children_from(b"")
    }

    /// Those of its children whose names are `name` or later.
    pub fn children_from<'a>(&'a self, name: &'a [u8]) -> impl Iterator<Item = &'a Node> {
        self.branch.iter().flat_map(|branch| branch.children.iter_from(name))
    }

    /// How many nodes are below it.
    pub fn descendants(&self) -> usize {
        let parents = self.children().filter(|child| child.branch.is_some());
        self.child_count() + parents.map(Self::descendants).sum::<usize>()
    }

    #[inline]
    pub(crate) fn child(&self, name: &[u8]) -> Option<&Node> {
        self.branch.as_ref()?.children.get(name)
    }

    #[inline]
    pub(crate) fn child_mut(&mut self, name: &[u8]) -> Option<&mut Node> {
        self.branch.as_mut()?.children.get_mut(name)
    }

    pub(crate) fn offspring(&self) -> Option<&Children> {
        self.branch.as_ref().map(|branch| &branch.children)
    }

    pub(crate) fn child_count(&self) -> usize {
        self.branch.as_ref().map_or(0, |branch| branch.children.len())
    }

    pub(crate) fn family(&self) -> Option<Family> {
        self.branch.as_ref().map(|branch| branch.family)
    }

    pub(crate) fn branch_mut(&mut self) -> &mut Branch {
        let record = &self.record;
        self.branch.get_or_insert_with(|| {
            let family = Family::childless(&decode(record).meta);
            Branch { family, children: Children::default(), is_placeholder: false }.into()
        })
    }

    pub(crate) fn is_placeholder(&self) -> bool {
        self.branch.as_ref().is_some_and(|branch| branch.is_placeholder)
    }

    /// Becomes `other`, but keeps its own children.
    pub(crate) fn replace(&mut self, mut other: Self) {
        if self.child_count() > 0 {
            other.branch_mut().children = std::mem::take(&mut self.branch_mut().children);
        }
        *self = other;
    }

    pub(crate) fn encoded(&self) -> &[u8] {
        &self.record
    }

    #[inline]
    pub(crate) fn record(&self) -> NodeRecord<'_> {
        decode(&self.record)
    }

    #[inline]
    pub(crate) fn summary(&self) -> Summary {
        self.summarize(&self.record())
    }

    #[inline]
    fn summarize(&self, record: &NodeRecord<'_>) -> Summary {
        Summary {
            meta: record.meta,
            family: self.family().unwrap_or(Family::childless(&record.meta)),
            data_length: record.data.map_or(0, <[u8]>::len) as u32,
            children: self.child_count() as u32,
        }
    }

    /// Stores a record whose head is `head`, in place if its length has not changed.
    #[inline]
    pub(crate) fn overwrite(&mut self, head: &[u8], data: &[u8]) {
        if self.record.len() == head.len() + data.len() {
            let (old_head, old_data) = self.record.split_at_mut(head.len());
            old_head.copy_from_slice(head);
            old_data.copy_from_slice(data);
        } else {
            self.record = [head, data].concat().into();
        }
    }
}

#[inline]
fn decode(record: &[u8]) -> NodeRecord<'_> {
    NodeRecord::decode(record).expect("a node's record decodes")
}
