//! Where a tree's bulk is.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use treering_format::tree::path;
use treering_store::tree::{Node, Tree};

/// A node and all below it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Subtree {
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
