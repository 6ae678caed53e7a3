//! What a caller is shown of the leases.

use std::ops::Bound::{Excluded, Included, Unbounded};

use treering_format::tree::{ANY_HOLDER, Holder, Lease, Permissions, Selection, path};
use treering_format::wire::Code;

use super::decide::HOME;
use crate::{Credentials, Node, Tree};

/// A page ends once this many leases have been looked at, or their text would be about this long.
/// Clients refuse a reply of over 1 MiB.
const PAGE_LEASES: usize = 4096;
const PAGE_BYTES: usize = 512 << 10;
/// A page cannot end at a lease that is hidden from its reader, so more in a row are refused.
const MAX_HIDDEN_RUN: usize = 64 << 10;
/// With names of the greatest length, these take about as many bytes as a page of leases.
const PAGE_HOLDERS: usize = 4096;
/// The text of a lease, besides its path and its holder's name.
const WORDING_BYTES: usize = 48;

/// Part of a listing.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Page<'a> {
    /// In the byte order of their paths. There may be none, and yet more to come.
    pub leases: Vec<Lease<'a>>,
    /// The path after which the next page starts, unless this is the last.
    pub more_after: Option<&'a [u8]>,
}

/// Reads the committed leases on behalf of one session.
#[derive(Clone, Copy)]
pub struct LeaseReader<'a> {
    tree: &'a Tree,
    session: u64,
    credentials: &'a Credentials,
}

impl Tree {
    /// The leases as `session` may see them.
    pub fn leases_for<'a>(&'a self, session: u64, credentials: &'a Credentials) -> LeaseReader<'a> {
        LeaseReader { tree: self, session, credentials }
    }
}

impl<'a> LeaseReader<'a> {
    /// The first holders' names that sort after `after`, and whether there are more.
    pub fn holders(self, after: &[u8]) -> Result<(Vec<&'a [u8]>, bool), Code> {
        self.require_read(HOME)?;
        let mut rest = self.tree.leases.holders.range::<[u8], _>((Excluded(after), Unbounded));
        let names = rest.by_ref().take(PAGE_HOLDERS).map(|(name, _)| &name[..]).collect();
        Ok((names, rest.next().is_some()))
    }

    /// The holder called `name`.
    pub fn holder(self, name: &[u8]) -> Result<Holder<'a>, Code> {
        if !self.is(name) {
            self.require_read(HOME)?;
        }
        self.tree.leases.holder(name).ok_or(Code::NoNode)
    }

    /// The lease on `path`, if it is `holder`'s.
    pub fn lease(self, holder: &[u8], path: &[u8]) -> Result<Lease<'a>, Code> {
        let lease = self.tree.leases.get(path);
        let lease = lease.filter(|lease| [lease.holder, ANY_HOLDER].contains(&holder));
        if !self.is(lease.map_or(holder, |lease| lease.holder)) {
            self.require_read(path)?;
        }
        lease.ok_or(Code::NoNode)
    }

    /// The first leases in `selection` whose paths sort after `after`. A holder is shown all its
    /// own. Otherwise a lease is left out unless every node from the prefix down to it may be read.
    /// It fails with `BadArguments` where over 65,536 in a row are left out.
    pub fn page(self, selection: Selection<'_>, after: &[u8]) -> Result<Page<'a>, Code> {
        let is_own = self.is(selection.holder);
        let sees_all = is_own || self.credentials.is_super;
        if !sees_all {
            self.require_read(selection.prefix)?;
        }
        let (leases, depth) = (&self.tree.leases, path::components(selection.prefix).count());
        let mut stored = leases.stored(selection, Excluded(after));
        let (mut page, mut looked_at, mut bytes) = (Page::default(), 0, 0);
        let mut last_shown = 0;
        while let Some(lease) = stored.next() {
            if looked_at - last_shown > MAX_HIDDEN_RUN {
                return Err(Code::BadArguments);
            }
            looked_at += 1;
            if !sees_all && let Some(hidden) = self.first_hidden(lease.path, depth) {
                if hidden != lease.path {
                    // `0` follows the slash, so this is past all that is below the hidden node.
                    stored = leases.stored(selection, Included(&[hidden, b"0"].concat()));
                }
                continue;
            }
            if !leases.is_void(&lease) {
                bytes += lease.path.len() + lease.holder.len() + WORDING_BYTES;
                page.leases.push(lease);
            } else if is_own && self.first_hidden(lease.path, 0).is_some() {
                // It may be left from an earlier holder of that name.
                continue;
            }
            last_shown = looked_at;
            // The reader is told where a page ends, so that is never at a hidden path.
            if looked_at >= PAGE_LEASES || bytes >= PAGE_BYTES {
                page.more_after = Some(lease.path);
                break;
            }
        }
        Ok(page)
    }

    fn is(self, name: &[u8]) -> bool {
        let holder = self.tree.leases.holder(name);
        holder.is_some_and(|holder| self.credentials.are_of(&holder, self.session))
    }

    fn may_read(self, node: &Node) -> bool {
        self.credentials.may(Permissions::READ, node.acl())
    }

    /// Goes by the node at `path`, or else by the nearest one above.
    fn require_read(self, path: &[u8]) -> Result<(), Code> {
        let nearest = self.tree.nodes_towards(path).last();
        nearest.filter(|node| self.may_read(node)).map(drop).ok_or(Code::NoAuth)
    }

    /// The first node on the way down to `path`, from `depth` on, that may not be read.
    fn first_hidden(self, path: &[u8], depth: usize) -> Option<&[u8]> {
        let below =
            self.tree.nodes_towards(path).skip(depth).position(|node| !self.may_read(node))?;
        Some(&path[..path::components(path).take(depth + below).map(|name| 1 + name.len()).sum()])
    }
}
