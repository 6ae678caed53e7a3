//! Lists a subtree of one of our snapshots, without loading it.
//!
//! Slices have different ages, and the file's entries bring them to one. A node that no entry
//! *touches*, by naming it or anything below it, is as its slice has it, and streams from there.
//! The touched ones are loaded as a sparse tree, with the sessions and the leases. The entries are
//! applied to that as in any load, and its nodes are merged into the stream.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use treering_format::Malformed;
use treering_format::snapshot::{Scope, Slice};
use treering_format::tree::path::is_within;
use treering_format::tree::{
    Acl, CONTENTS, Effect, Family, Item, Key, Meta, NodeRecord, Stat, Txn, path,
};
use treering_log::Error as LogError;
use treering_tree::{Node, Tree, Usage};

use super::{Error, Kind, Result, Source};
use crate::snapshot::Snapshot;
use crate::transactions;

const MISPLACED: Malformed = Malformed::Invalid("a node's name, depth or parent is not valid");

/// A node, whether it is in a tree or in a slice.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs)]
pub struct NodeView<'a> {
    pub path: &'a [u8],
    pub data: Option<&'a [u8]>,
    pub acl: Acl<'a>,
    pub meta: Meta,
    family: Family,
    children: u32,
}

impl<'a> NodeView<'a> {
    /// That of the node of a tree at `path`.
    pub fn of(path: &'a [u8], node: &'a Node) -> Self {
        let (data, meta, family) = node.parts();
        Self { path, data, acl: node.acl(), meta, family, children: node.stat().num_children }
    }

    /// Its Stat.
    pub fn stat(&self) -> Stat {
        Stat::new(&self.meta, self.family, self.data.map_or(0, <[u8]>::len) as u32, self.children)
    }
}

/// A subtree of a snapshot, as a load would give it. All that it needs of the file is sound.
pub struct Listing {
    snapshot: Snapshot,
    top: Vec<u8>,
    /// The paths of the touched nodes, by key.
    touched: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The zxid, the sessions and the leases. Of the nodes it has only the touched ones.
    pub sparse: Tree,
    /// How many children each node has, in the order of the listing.
    children: Vec<u32>,
    /// The subtrees that quotas report on.
    usage: HashMap<Vec<u8>, Usage>,
}

impl Source {
    /// Lists at least the node `top` and all below it. `None` unless this is a snapshot of our tree.
    #[doc(hidden)]
    pub fn listing(&self, top: &[u8]) -> Result<Option<Listing>> {
        let Kind::Snapshot(file) = &self.kind else { return Ok(None) };
        let snapshot = Snapshot::open_file(file.clone())?;
        if snapshot.identity().contents != CONTENTS {
            return Ok(None);
        }
        self.stage("reading the snapshot", 2 * self.size_of(&file.path));
        // A quota may report on any part of the tree.
        let top = if are_related(top, Tree::QUOTAS) { b"" } else { trimmed(top) }.into();
        let (touched, sparse, children, usage) = Default::default();
        let mut listing = Listing { snapshot, top, touched, sparse, children, usage };
        listing.find_touched()?;
        listing.load_touched()?;
        listing.count_children()?;
        listing.measure_quotas()?;
        Ok(Some(listing))
    }
}

impl Listing {
    /// How many nodes are listed.
    pub fn node_count(&self) -> usize {
        self.children.len()
    }

    /// Visits the nodes as [`Tree::walk`] does.
    pub fn walk<E: From<Error>>(
        &self,
        mut visit: impl FnMut(NodeView<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut counts = self.children.iter().copied();
        self.merge(|node| {
            let report = Tree::reported_on(node.path).and_then(|subject| self.usage.get(subject));
            let report = report.map(Usage::to_string);
            let data = report.as_deref().map(str::as_bytes).or(node.data);
            visit(NodeView { data, children: counts.next().unwrap_or(0), ..node })
        })
    }

    fn find_touched(&mut self) -> Result<()> {
        let mut touched = BTreeMap::from([(Key::Node(b"/").encode(), b"/".to_vec())]);
        self.for_each_txn(|_, _, effects| {
            for path in effects.iter().filter_map(Effect::node_path) {
                for above in path::lineage(path) {
                    if touched.insert(Key::Node(above).encode(), above.into()).is_some() {
                        break;
                    }
                }
            }
            Ok(())
        })?;
        self.touched = touched;
        Ok(())
    }

    fn load_touched(&mut self) -> Result<()> {
        let (mut tree, mut bytes) = (Tree::default(), Vec::new());
        let (first_node, past_nodes) = keys_of(b"");
        for (slice, end) in self.slices() {
            let is_only_nodes =
                slice.from >= first_node && end.is_some_and(|end| *end <= past_nodes);
            let next_touched = self.touched.range(slice.from.clone()..).next().map(|(key, _)| key);
            if is_only_nodes && next_touched.is_none_or(|key| Some(key) >= end) {
                continue;
            }
            bytes.clear();
            self.for_each_item(slice, |item, path, _| {
                let is_node = matches!(item, Item::Ancestor(_) | Item::Node { .. });
                if !is_node || self.touched.contains_key(&Key::Node(path).encode()) {
                    item.encode(&mut bytes);
                }
                Ok::<_, Error>(())
            })?;
            let restored = treering_tree::Slice::decode(&bytes).and_then(|kept| tree.restore(kept));
            restored.map_err(|cause| self.damage(slice.chunk.offset, cause))?;
        }
        self.for_each_txn(|scope, txn, effects| {
            bytes.clear();
            txn.encode(&mut bytes);
            effects.iter().for_each(|effect| effect.encode(&mut bytes));
            tree.apply(&bytes, scope)
        })?;
        tree.check().map_err(|cause| self.damage(0, cause))?;
        self.sparse = tree;
        Ok(())
    }

    /// A node's Stat counts its children, which come after it. This also finds the quotas.
    fn count_children(&mut self) -> Result<()> {
        let (mut counts, mut usage) = (Vec::new(), HashMap::new());
        // The last node's path and, for it and each above it, the path's length and the place.
        let (mut last, mut lineage) = (Vec::new(), Vec::<(usize, usize)>::new());
        self.merge(|NodeView { path, .. }| {
            if !counts.is_empty() {
                let parent = path::split(path).map_or(path, |(parent, _)| parent);
                lineage.truncate(lineage.partition_point(|&(len, _)| len <= parent.len()));
                match lineage.last() {
                    Some(&(len, place)) if last[..len] == *parent => counts[place] += 1,
                    _ => return Err(self.damage(0, MISPLACED)),
                }
            }
            path.clone_into(&mut last);
            lineage.push((path.len(), counts.len()));
            counts.push(0);
            usage.extend(Tree::reported_on(path).map(|subject| (subject.into(), Usage::default())));
            Ok(())
        })?;
        (self.children, self.usage) = (counts, usage);
        Ok(())
    }

    fn measure_quotas(&mut self) -> Result<()> {
        let mut usage = std::mem::take(&mut self.usage);
        if !usage.is_empty() {
            self.merge(|node| {
                let own = Usage { count: 1, bytes: node.stat().data_length.into() };
                for above in path::lineage(node.path) {
                    usage.get_mut(above).into_iter().for_each(|sum| *sum = *sum + own);
                }
                Ok::<_, Error>(())
            })?;
        }
        self.usage = usage;
        Ok(())
    }

    /// Visits the nodes in key order, with their children not counted.
    fn merge<E: From<Error>>(
        &self,
        mut visit: impl FnMut(NodeView<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (first, past) = keys_of(&self.top);
        let mut touched = self.touched.range(first.clone()..past.clone()).peekable();
        let loaded = |path| self.sparse.node(path).map(|node| NodeView::of(path, node));
        for (slice, end) in self.slices() {
            if slice.from >= past || end.is_some_and(|end| *end <= first) {
                continue;
            }
            self.for_each_item(slice, |_, path, node| {
                let Some(node) = node.filter(|_| is_within(path, &self.top)) else { return Ok(()) };
                let mut is_stale = false;
                while let Some((_, earlier)) =
                    touched.next_if(|(key, _)| !Key::Node(path).is_in(Scope::Below(key)))
                {
                    is_stale = earlier == path;
                    loaded(earlier).map_or(Ok(()), &mut visit)?;
                }
                if is_stale { Ok(()) } else { visit(node) }
            })?;
        }
        touched.filter_map(|(_, path)| loaded(path)).try_for_each(visit)
    }

    /// Each slice, with the key that the next starts at.
    fn slices(&self) -> impl Iterator<Item = (&Slice, Option<&Vec<u8>>)> {
        let slices = &self.snapshot.manifest().slices;
        slices.iter().zip(slices[1..].iter().map(|next| Some(&next.from)).chain([None]))
    }

    /// Visits the items of a slice, each with the path that they have got to, and a node with its view.
    fn for_each_item<E: From<Error>>(
        &self,
        slice: &Slice,
        mut visit: impl FnMut(Item<'_>, &[u8], Option<NodeView<'_>>) -> Result<(), E>,
    ) -> Result<(), E> {
        let bytes =
            self.snapshot.with_slice(slice, |bytes| Ok(bytes.to_vec())).map_err(Error::from)?;
        let damage = |cause| self.damage(slice.chunk.offset, cause);
        let (mut acls, mut place) = (vec![Acl::OPEN], Place::root());
        for item in Item::decode_all(&bytes) {
            let (item, mut node) = (item.map_err(damage)?, None);
            match item {
                Item::Acl(acl) => acls.push(acl),
                Item::Ancestor(name) => place.go_to(place.ends.len(), name).map_err(damage)?,
                Item::Node { depth, acl, family, record } => {
                    let NodeRecord { name, meta, data } =
                        NodeRecord::decode(record).map_err(damage)?;
                    place.go_to(depth.into(), name).map_err(damage)?;
                    let undefined = || damage(Malformed::Invalid("an ACL is not defined"));
                    let acl = *acls.get(acl as usize).ok_or_else(undefined)?;
                    let family = family.unwrap_or(Family::childless(&meta));
                    node =
                        Some(NodeView { path: &place.path, data, acl, meta, family, children: 0 });
                }
                _ => {}
            }
            visit(item, &place.path, node)?;
        }
        Ok(())
    }

    /// Visits the transactions of the capture, without their effects on nodes that are neither
    /// listed nor above those.
    fn for_each_txn(
        &self,
        mut visit: impl FnMut(Scope<'_>, Txn, &[Effect<'_>]) -> Result<(), Malformed>,
    ) -> Result<()> {
        let matters = |effect: &Effect<'_>| {
            effect.node_path().is_none_or(|path| are_related(path, &self.top))
        };
        Ok(self.snapshot.for_each_entry(|index, entry| {
            transactions(entry).try_for_each(|txn| {
                let (txn, effects) = Txn::decode(txn?)?;
                let mut effects: Vec<_> = effects.collect::<Result<_, _>>()?;
                effects.retain(matters);
                visit(self.snapshot.scope_of(index)?, txn, &effects)
            })
        })?)
    }

    fn damage(&self, offset: u64, cause: Malformed) -> Error {
        LogError::malformed(self.snapshot.path(), offset, cause).into()
    }
}

/// The path that a slice has got to.
struct Place {
    path: Vec<u8>,
    /// The length of the path at each depth.
    ends: Vec<usize>,
}

impl Place {
    fn root() -> Self {
        Self { path: b"/".into(), ends: vec![1] }
    }

    /// Moves to the child `name` of what is one level above `depth`.
    fn go_to(&mut self, depth: usize, name: &[u8]) -> Result<(), Malformed> {
        match depth {
            0 if self.ends.len() == 1 && name.is_empty() => return Ok(()),
            1..=path::MAX_DEPTH if depth <= self.ends.len() && path::is_valid_name(name) => {}
            _ => return Err(MISPLACED),
        }
        self.ends.truncate(depth);
        self.path.truncate(self.ends[depth - 1]);
        path::push(&mut self.path, name);
        self.ends.push(self.path.len());
        Ok(())
    }
}

/// The first key of the subtree at the [`trimmed`] path `top`, and the first past it.
fn keys_of(top: &[u8]) -> (Vec<u8>, Vec<u8>) {
    (Key::Node(top).encode(), Key::Node(&[top, &[1]].concat()).encode())
}

/// The root's path becomes empty, so that it is followed by a slash as any other is.
fn trimmed(path: &[u8]) -> &[u8] {
    path.strip_suffix(b"/").unwrap_or(path)
}

fn are_related(one: &[u8], other: &[u8]) -> bool {
    is_within(one, other) || is_within(other, one)
}
