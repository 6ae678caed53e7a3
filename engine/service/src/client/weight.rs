//! What a request costs, as bytes to be copied, so that none of a client's takes the others' time.

use treering_format::wire::{Query, Read, lease};
use treering_store::tree::Tree;

/// A connection gets this much in one turn, and may have this much outstanding.
pub(super) const FULL: usize = 4 << 20;
/// A held read counts for this at least, since its node may be large by the time that it runs.
pub(super) const HELD_READ: usize = FULL / 128;
const PER_CHILD: usize = 32;

/// Whether it costs no more than its reply does, and that is no larger than one node.
#[inline]
pub(super) fn is_simple(read: &Read<'_>) -> bool {
    match *read {
        Read::Node { query: Query::Data | Query::Exists, path, .. } => {
            Tree::reported_on(path).is_none()
        }
        _ => matches!(read, Read::Ping),
    }
}

pub(super) fn of(read: &Read<'_>, tree: &Tree) -> usize {
    let of_query = |query, path| match (query, tree.node(path).map(|node| node.stat())) {
        // These walk a subtree of any size.
        (Query::Descendants, _) => FULL,
        _ if Tree::reported_on(path).is_some() => FULL,
        (Query::Children | Query::ChildrenAndStat, _) if lease::is_virtual(path) => FULL,
        (Query::Data, Some(stat)) => stat.data_length as usize,
        (Query::Children | Query::ChildrenAndStat, Some(stat)) => {
            PER_CHILD * stat.num_children as usize
        }
        _ => 0,
    };
    match read {
        &Read::Node { query, path, .. } => of_query(query, path),
        Read::Multi(queries) => queries.iter().map(|&(query, path)| of_query(query, path)).sum(),
        Read::Ephemerals { .. } => FULL,
        _ => 0,
    }
}
