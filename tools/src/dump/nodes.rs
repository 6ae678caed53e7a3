//! The lines for a snapshot.

use treering_format::tree::Selection;
use treering_store::offline::{Listing, NodeView};
use treering_store::snapshot::Snapshot;
use treering_store::tree::{Lifetime, Tree};

use super::Dump;
use crate::error::Result;
use crate::output::lines::Value::*;
use crate::output::tree;

pub const OPS: &[&str] = &["snapshot", "session", "node", "holder", "lease"];

impl Dump {
    pub(super) fn tree(&mut self, tree: &Tree) -> Result {
        self.head(tree, tree.node_count())?;
        tree.walk(&self.filter.top(), |path, node| self.node(NodeView::of(path, node)))?;
        self.leases(tree)
    }

    pub(super) fn listing(&mut self, listing: &Listing) -> Result {
        self.head(&listing.sparse, listing.node_count())?;
        listing.walk(|node| self.node(node))?;
        self.leases(&listing.sparse)
    }

    /// What comes before the nodes.
    fn head(&mut self, tree: &Tree, nodes: usize) -> Result {
        let Self { lines, filter, secrets, .. } = self;
        if filter.passes_bare("snapshot", None) {
            let line = lines.begin(&[("zxid", Zxid(tree.zxid())), ("", Blank)], "snapshot");
            line.field("nodes", Number(nodes as u64)).end()?;
        }
        for session in tree.sessions().filter(|it| filter.passes_bare("session", Some(it.id))) {
            let line =
                lines.begin(&[("", Blank); 2], "session").field("session", Session(session.id));
            secrets.session(session, line).end()?;
        }
        Ok(())
    }

    /// A node is filtered by when its data was last set, and by the session that owns it.
    fn node(&mut self, node @ NodeView { path, meta, .. }: NodeView<'_>) -> Result {
        let owner = if let Lifetime::Ephemeral(owner) = meta.lifetime { Some(owner) } else { None };
        if self.filter.passes_path(Some(path))
            && self.filter.passes(&["node"], Some(meta.mzxid), Some(meta.mtime), owner)
        {
            let fields = self.secrets.node(&node, &mut self.acl_text);
            let line = self.lines.begin(&fields[..2], "node").field("path", Text(path));
            line.fields(&fields[2..]).end()?;
        }
        Ok(())
    }

    /// A lease is filtered by its grant's zxid.
    fn leases(&mut self, tree: &Tree) -> Result {
        let Self { lines, filter, secrets, .. } = self;
        for holder in tree.leases().holders().filter(|_| filter.passes_bare("holder", None)) {
            let line = lines.begin(&[("", Blank); 2], "holder").field("holder", Text(holder.name));
            line.fields(&secrets.holder(&holder)).end()?;
        }
        for lease in tree.leases().select(Selection::ALL) {
            if filter.passes_path(Some(lease.path))
                && filter.passes(&["lease"], Some(lease.token), None, None)
            {
                let line = lines.begin(&[("zxid", Zxid(lease.token)), ("", Blank)], "lease");
                line.field("path", Text(lease.path)).fields(&tree::lease(&lease)).end()?;
            }
        }
        Ok(())
    }

    /// Only its writer knows what an embedder's snapshot holds.
    pub(super) fn slices(&mut self, snapshot: &Snapshot) -> Result {
        snapshot.verify()?;
        for slice in &snapshot.manifest().slices {
            let bytes = Number(slice.chunk.stored_len.max(slice.chunk.raw_len).into());
            let fields = [
                ("from", Bytes(Some(&slice.from))),
                ("applied", Number(slice.applied)),
                ("bytes", bytes),
            ];
            self.lines.begin(&[("", Blank); 2], "slice").fields(&fields).end()?;
        }
        Ok(())
    }
}
