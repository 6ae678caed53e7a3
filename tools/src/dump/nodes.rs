//! The lines for a snapshot.

use std::io;

use treering_format::tree::Selection;
use treering_store::snapshot::Snapshot;
use treering_store::tree::{Lifetime, Tree};

use super::Dump;
use crate::error::Result;
use crate::output::lines::Value::*;
use crate::output::tree;

pub const OPS: &[&str] = &["snapshot", "session", "node", "holder", "lease"];

impl Dump {
    /// A node is filtered by when its data was last set, and by the session that owns it. A lease
    /// is filtered by its grant's zxid.
    pub(super) fn tree(&mut self, tree: &Tree) -> io::Result<()> {
        let Self { lines, filter, secrets, acl_text } = self;
        let passes =
            |op, session| filter.passes(&[op], None, None, session) && filter.passes_path(None);
        if passes("snapshot", None) {
            let nodes = Number(tree.node_count() as u64);
            lines
                .begin(&[("zxid", Zxid(tree.zxid())), ("", Blank)], "snapshot")
                .field("nodes", nodes)
                .end()?;
        }
        for session in tree.sessions().filter(|session| passes("session", Some(session.id))) {
            let line =
                lines.begin(&[("", Blank); 2], "session").field("session", Session(session.id));
            secrets.session(session, line).end()?;
        }
        tree.walk(b"/", |path, node| {
            let (_, meta, _) = node.parts();
            let owner =
                if let Lifetime::Ephemeral(owner) = meta.lifetime { Some(owner) } else { None };
            if !(filter.passes_path(Some(path))
                && filter.passes(&["node"], Some(meta.mzxid), Some(meta.mtime), owner))
            {
                return Ok(());
            }
            let fields = secrets.node(node, acl_text);
            lines.begin(&fields[..2], "node").field("path", Text(path)).fields(&fields[2..]).end()
        })?;
        for holder in tree.leases().holders().filter(|_| passes("holder", None)) {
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
