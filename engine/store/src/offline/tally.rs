//! Where a tree's bulk is, and who keeps its log busy.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hashbrown::HashMap;
use treering_format::tree::path;
use treering_tree::{Node, Tree};

/// Counts how often each key is seen, in bounded memory.
///
/// When there are too many, every count is lowered by the median and those that reach 0 are
/// dropped, as Misra and Gries do. So a count is never too high, and too low by at most `error`.
#[derive(Default)]
pub struct Tally {
    counts: HashMap<Vec<u8>, u64>,
    error: u64,
}

impl Tally {
    /// Up to this many keys, the counts are exact.
    pub const MAX_KEYS: usize = 200_000;

    /// Counts `key` once more.
    pub fn add(&mut self, key: &[u8]) {
        *self.counts.entry_ref(key).or_insert(0) += 1;
        if self.counts.len() > Self::MAX_KEYS {
            let mut counts: Vec<u64> = self.counts.values().copied().collect();
            let median = *counts.select_nth_unstable(Self::MAX_KEYS / 2).1;
            self.counts.retain(|_, count| {
                *count = count.saturating_sub(median);
                *count > 0
            });
            self.error += median;
        }
    }

    /// How much too low a count may be.
    pub fn error(&self) -> u64 {
        self.error
    }

    /// The `count` keys that were seen most, with how often.
    pub fn top(&self, count: usize) -> Vec<(&[u8], u64)> {
        let mut all: Vec<_> = self.counts.iter().map(|(key, &seen)| (&**key, seen)).collect();
        all.sort_unstable_by_key(|&(key, seen)| (Reverse(seen), key));
        all.truncate(count);
        all
    }
}

/// A node and all below it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subtree {
    /// The node's path.
    pub path: Vec<u8>,
    /// How many nodes there are, counting itself.
    pub nodes: u64,
    /// The size of their data.
    pub bytes: u64,
}

/// The `count` subtrees below the root that are largest by `measure`, which is given their nodes
/// and their bytes. The largest is first.
pub fn largest_subtrees(tree: &Tree, count: usize, measure: fn(u64, u64) -> u64) -> Vec<Subtree> {
    let mut ranking = Ranking { count, measure, largest: BinaryHeap::new() };
    tree.node(b"/").map(|root| ranking.weigh(&mut b"/".to_vec(), root));
    ranking.largest.into_sorted_vec().into_iter().map(|(_, subtree)| subtree).collect()
}

struct Ranking {
    count: usize,
    measure: fn(u64, u64) -> u64,
    /// The least of them is on top.
    largest: BinaryHeap<(Reverse<u64>, Subtree)>,
}

impl Ranking {
    /// Ranks the subtrees below `node`, and returns its own nodes and bytes.
    fn weigh(&mut self, path: &mut Vec<u8>, node: &Node) -> (u64, u64) {
        let mut total = (1, node.parts().0.map_or(0, <[u8]>::len) as u64);
        for child in node.children() {
            let parent_len = path.len();
            path::push(path, child.name());
            let (nodes, bytes) = self.weigh(path, child);
            let size = Reverse((self.measure)(nodes, bytes));
            if self.largest.len() < self.count
                || self.largest.peek().is_some_and(|least| size < least.0)
            {
                self.largest.push((size, Subtree { path: path.clone(), nodes, bytes }));
            }
            if self.largest.len() > self.count {
                self.largest.pop();
            }
            path.truncate(parent_len);
            total = (total.0 + nodes, total.1 + bytes);
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_key_stands_out_among_more_keys_than_are_kept() {
        let mut tally = Tally::default();
        for n in 0..3 * Tally::MAX_KEYS {
            tally.add(&n.to_be_bytes());
            (n % 1000 == 0).then(|| tally.add(b"busy"));
        }
        let (key, seen) = tally.top(1)[0];
        assert_eq!(key, b"busy");
        assert!(tally.error() > 0 && (seen..=seen + tally.error()).contains(&600), "{seen}");
        assert!(tally.counts.len() <= Tally::MAX_KEYS);
    }
}
