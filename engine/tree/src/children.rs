//! A parent's children, in name order.
//!
//! They are kept in short sorted runs, and the runs on shelves, so nothing is ever rehashed or moved
//! in bulk. A name lives in its node's allocation, and comparing it is a cache miss. So each run keeps
//! one byte of each name's hash, and a lookup seldom touches any node but the one that it wants.

use crate::Node;
use crate::foresee::touch;
use crate::name::{Bound, Name};
use crate::spans::Spans;

const RUN: usize = 128;
/// Runs grow by this many nodes at most, so that little room is idle.
const GROWTH: usize = 16;
/// The most runs on a shelf.
const SHELF: usize = if cfg!(test) { 4 } else { 128 };

/// Invariant: no run is empty, unless it is the only one.
#[derive(Default)]
pub(crate) struct Children {
    shelves: Spans<Spans<Run>>,
    len: usize,
}

#[derive(Default)]
struct Run {
    tags: Vec<u8>,
    nodes: Vec<Node>,
}

impl Run {
    #[inline]
    fn find(&self, name: &Name<'_>) -> Option<usize> {
        let is_it = |&at: &usize| self.nodes[at].name() == name.bytes;
        match self.tags.len() {
            ..16 => (0..self.tags.len()).filter(|&at| self.tags[at] == name.tag).find(is_it),
            _ => memchr::memchr_iter(name.tag, &self.tags).find(is_it),
        }
    }

    #[inline]
    fn get(&self, name: &Name<'_>) -> Option<&Node> {
        self.find(name).map(|at| &self.nodes[at])
    }

    /// How many names are less than `name`.
    fn rank(&self, name: &[u8]) -> usize {
        match self.nodes.last() {
            Some(last) if last.name() >= name => {
                self.nodes.partition_point(|node| node.name() < name)
            }
            _ => self.nodes.len(),
        }
    }

    fn insert(&mut self, at: usize, tag: u8, node: Node) {
        if self.nodes.len() == self.nodes.capacity() {
            self.nodes.reserve_exact(self.nodes.len().clamp(1, GROWTH));
        }
        self.tags.insert(at, tag);
        self.nodes.insert(at, node);
    }
}

impl Children {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<&Node> {
        let name = &Name::new(name);
        self.shelves.find(name).find(name).get(name)
    }

    #[inline]
    pub fn get_mut(&mut self, name: &[u8]) -> Option<&mut Node> {
        let name = &Name::new(name);
        let (_, run) = self.run_mut(name);
        run.find(name).map(|at| &mut run.nodes[at])
    }

    /// Looks up each name in its family. All take one step before any takes the next.
    pub fn get_abreast<'a>(
        lookups: &[(&'a Self, Name<'_>)],
    ) -> impl Iterator<Item = Option<&'a Node>> {
        let names = || lookups.iter().map(|(_, name)| name);
        let shelves: Vec<_> =
            lookups.iter().map(|(family, name)| family.shelves.find(name)).collect();
        shelves.iter().for_each(|shelf| shelf.touch());
        let runs: Vec<_> =
            shelves.iter().zip(names()).map(|(shelf, name)| shelf.find(name)).collect();
        runs.iter().for_each(|run| touch(&run.tags));
        let mut suspects = Vec::with_capacity(2 * runs.len());
        for (run, name) in runs.iter().zip(names()) {
            suspects.extend(memchr::memchr_iter(name.tag, &run.tags).map(|at| &run.nodes[at]));
        }
        let records: Vec<_> = suspects.into_iter().map(Node::encoded).collect();
        records.into_iter().for_each(touch);
        runs.into_iter().zip(names()).map(|(run, name)| run.get(name))
    }

    /// Adds `node`, or gives it back if its name is taken.
    pub fn insert(&mut self, node: Node) -> Result<(), Node> {
        let name = Name::new(node.name());
        let ([shelf, place], run) = self.run_mut(&name);
        let at = run.rank(node.name());
        if run.nodes.get(at).is_some_and(|other| other.name() == node.name()) {
            return Err(node);
        }
        if run.nodes.len() < RUN {
            run.insert(at, name.tag, node);
            self.len += 1;
            return Ok(());
        }
        // Splitting at the end leaves full runs behind when names come in rising order.
        let split = if at == RUN { RUN } else { RUN / 2 };
        let upper = Run { tags: run.tags.split_off(split), nodes: run.nodes.split_off(split) };
        run.nodes.shrink_to(split + GROWTH);
        let bound = match upper.nodes.first() {
            Some(first) => Bound::new(first.name()),
            None => Bound::new(&[run.nodes[RUN - 1].name(), &[0]].concat()),
        };
        let runs = self.shelves.get_mut(shelf);
        runs.divide(place, bound, upper);
        if runs.len() > SHELF {
            let (bound, upper) = runs.halve();
            self.shelves.divide(shelf, bound, upper);
        }
        self.insert(node)
    }

    pub fn remove(&mut self, name: &[u8]) -> Option<Node> {
        let name = &Name::new(name);
        let ([shelf, place], run) = self.run_mut(name);
        let at = run.find(name)?;
        run.tags.remove(at);
        let node = run.nodes.remove(at);
        if run.nodes.len() + GROWTH < run.nodes.capacity() / 2 {
            run.nodes.shrink_to(run.nodes.len() + GROWTH);
        }
        if run.nodes.is_empty() && !self.shelves.get_mut(shelf).dissolve(place) {
            self.shelves.dissolve(shelf);
        }
        self.len -= 1;
        Some(node)
    }

    pub fn iter_from<'a>(&'a self, name: &[u8]) -> impl Iterator<Item = &'a Node> + use<'a> {
        let name = &Name::new(name);
        let shelf = self.shelves.locate(name);
        let runs = self.shelves.get(shelf);
        let place = runs.locate(name);
        let run = runs.get(place);
        let later = runs.after(place).chain(self.shelves.after(shelf).flat_map(Spans::iter));
        run.nodes[run.rank(name.bytes)..].iter().chain(later.flat_map(|run| &run.nodes))
    }

    /// The run for `name`, with the number of its shelf and its place there.
    #[inline]
    fn run_mut(&mut self, name: &Name<'_>) -> ([usize; 2], &mut Run) {
        let shelf = self.shelves.locate(name);
        let runs = self.shelves.get_mut(shelf);
        let place = runs.locate(name);
        ([shelf, place], runs.get_mut(place))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn children_behave_like_a_sorted_set() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut children, mut model) = (Children::default(), BTreeSet::new());
            for step in 0..6_000 {
                let name = random.u32(..1_500).to_string().into_bytes();
                // It grows for the first half, and shrinks for the second.
                if random.u8(..10) < if step < 3_000 { 8 } else { 1 } {
                    assert_eq!(
                        children.insert(Node::placeholder(&name)).is_ok(),
                        model.insert(name.clone())
                    );
                } else {
                    assert_eq!(children.remove(&name).is_some(), model.remove(&name));
                }
                assert_eq!(children.get(&name).is_some(), model.contains(&name), "seed {seed}");
                assert_eq!(children.len(), model.len());
                if step % 50 == 0 {
                    assert!(
                        children.iter_from(&name).map(Node::name).eq(model.range(name..)),
                        "seed {seed}"
                    );
                }
            }
        }
    }

    #[test]
    fn runs_stay_half_full_whichever_way_names_come() {
        for turn in [0, RUN / 2, RUN - 1, RUN] {
            let mut children = Children::default();
            for n in (0..turn).chain((turn..10_000).rev()) {
                assert!(children.insert(Node::placeholder(format!("{n:05}").as_bytes())).is_ok());
            }
            let runs: usize = children.shelves.iter().map(Spans::len).sum();
            assert!(runs <= 10_000 / (RUN / 2) + 1, "{runs} runs, turning at {turn}");
        }
    }

    #[test]
    fn a_queue_leaves_no_runs_behind() {
        let name = |n: usize| format!("a-prefix-that-fills-a-bound-{n:05}").into_bytes();
        let mut children = Children::default();
        for n in 0..20_000 {
            assert!(children.insert(Node::placeholder(&name(n))).is_ok());
            if let Some(oldest) = n.checked_sub(2_000) {
                let names = [name(oldest), name(n), name(n + 1)];
                let lookups = names.each_ref().map(|name| (&children, Name::new(name)));
                assert!(
                    Children::get_abreast(&lookups)
                        .map(|node| node.is_some())
                        .eq([true, true, false])
                );
                assert!(children.remove(&name(oldest)).is_some());
            }
        }
        assert!(children.iter_from(b"").map(Node::name).eq((18_000..20_000).map(name)));
        assert!(children.shelves.iter().map(Spans::len).sum::<usize>() <= 2_000 / RUN + 2);
    }
}
