//! Visits every node, for the tools.

use treering_format::tree::{Family, Meta, path};

use crate::{Node, Tree};

impl Tree {
    /// Visits the node at `from` and all below it with their paths, parents first and siblings in
    /// name order, until `visit` fails.
    pub fn walk<'a, E>(
        &'a self,
        from: &[u8],
        mut visit: impl FnMut(&[u8], &'a Node) -> Result<(), E>,
    ) -> Result<(), E> {
        self.node(from).map_or(Ok(()), |node| node.walk(&mut from.to_vec(), &mut visit))
    }

    /// Like [`walk`](Self::walk), for a visitor that cannot fail.
    pub fn for_each<'a>(&'a self, from: &[u8], mut visit: impl FnMut(&[u8], &'a Node)) {
        let Ok(()) = self.walk(from, |path, node| {
            visit(path, node);
            Ok::<_, std::convert::Infallible>(())
        });
    }
}

impl Node {
    /// Its data, and what its Stat is made from.
    #[inline]
    pub fn parts(&self) -> (Option<&[u8]>, Meta, Family) {
        let record = self.record();
        (record.data, record.meta, self.family().unwrap_or(Family::childless(&record.meta)))
    }

    /// Visits itself, which is at `path`, and all below it.
    pub(crate) fn walk<'a, E>(
        &'a self,
        path: &mut Vec<u8>,
        visit: &mut impl FnMut(&[u8], &'a Node) -> Result<(), E>,
    ) -> Result<(), E> {
        visit(path, self)?;
        if self.child_count() == 0 {
            return Ok(());
        }
        self.children().try_for_each(|child| below(path, child, |path| child.walk(path, visit)))
    }
}

/// Extends `path` to `child` while `then` runs.
#[inline]
pub(crate) fn below<T>(
    path: &mut Vec<u8>,
    child: &Node,
    then: impl FnOnce(&mut Vec<u8>) -> T,
) -> T {
    let parent_len = path.len();
    path::push(path, child.name());
    let result = then(path);
    path.truncate(parent_len);
    result
}
