//! A parent's children, in name order.
//!
//! They are kept in short sorted runs under a B-tree, so nothing is ever rehashed or moved in bulk.
//! A name lives in its node's allocation, and comparing it is a cache miss. So each run keeps one
//! byte of each name's hash, and a lookup seldom touches any node but the one that it wants.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hasher};
use std::ops::Bound::{Excluded, Included, Unbounded};

use foldhash::fast::FixedState;

use crate::Node;
use crate::foresee::touch;

const RUN: usize = 128;
/// Runs grow by this many nodes at most, so that little room is idle.
const GROWTH: usize = 16;

#[derive(Default)]
pub(crate) struct Children {
    /// The names below every key of `rest`.
    first: Run,
    /// Each run has the names from its key up to the next key. None is empty.
    rest: BTreeMap<Box<[u8]>, Run>,
    len: usize,
}

#[derive(Default)]
struct Run {
    tags: Vec<u8>,
    nodes: Vec<Node>,
}

#[inline]
fn tag(name: &[u8]) -> u8 {
    let mut hasher = FixedState::default().build_hasher();
    hasher.write(name);
    (hasher.finish() >> 56) as u8
}

impl Run {
    #[inline]
    fn find(&self, name: &[u8]) -> Option<usize> {
        let (wanted, is_it) = (tag(name), |&at: &usize| self.nodes[at].name() == name);
        match self.tags.len() {
            ..16 => (0..self.tags.len()).filter(|&at| self.tags[at] == wanted).find(is_it),
            _ => memchr::memchr_iter(wanted, &self.tags).find(is_it),
        }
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

    fn insert(&mut self, at: usize, node: Node) {
        if self.nodes.len() == self.nodes.capacity() {
            self.nodes.reserve_exact(self.nodes.len().clamp(1, GROWTH));
        }
        self.tags.insert(at, tag(node.name()));
        self.nodes.insert(at, node);
    }
}

impl Children {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn run(&self, name: &[u8]) -> &Run {
        if self.rest.is_empty() {
            return &self.first;
        }
        let mut earlier = self.rest.range::<[u8], _>((Unbounded, Included(name)));
        earlier.next_back().map_or(&self.first, |(_, run)| run)
    }

    /// The run for `name`, with its key unless it is the first.
    #[inline]
    fn run_mut(&mut self, name: &[u8]) -> (Option<&[u8]>, &mut Run) {
        let mut earlier = self.rest.range_mut::<[u8], _>((Unbounded, Included(name)));
        earlier.next_back().map_or((None, &mut self.first), |(key, run)| (Some(key), run))
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<&Node> {
        let run = self.run(name);
        run.find(name).map(|at| &run.nodes[at])
    }

    #[inline]
    pub fn get_mut(&mut self, name: &[u8]) -> Option<&mut Node> {
        let (_, run) = self.run_mut(name);
        run.find(name).map(|at| &mut run.nodes[at])
    }

    /// The nodes that looking up each name in its family might compare, found a step at a time.
    pub fn suspects<'a>(lookups: impl Iterator<Item = (&'a Self, &'a [u8])>) -> Vec<&'a Node> {
        let runs: Vec<_> = lookups.map(|(family, name)| (family.run(name), tag(name))).collect();
        runs.iter().for_each(|(run, _)| touch(&run.tags));
        let mut suspects = Vec::with_capacity(2 * runs.len());
        for (run, tag) in runs {
            suspects.extend(memchr::memchr_iter(tag, &run.tags).map(|at| &run.nodes[at]));
        }
        suspects
    }

    /// Adds `node`, or gives it back if its name is taken.
    pub fn insert(&mut self, node: Node) -> Result<(), Node> {
        let (_, run) = self.run_mut(node.name());
        let at = run.rank(node.name());
        if run.nodes.get(at).is_some_and(|other| other.name() == node.name()) {
            return Err(node);
        }
        if run.nodes.len() < RUN {
            run.insert(at, node);
            self.len += 1;
            return Ok(());
        }
        // Splitting where the name goes leaves full runs behind when names come in rising order.
        let split = at.max(RUN / 2);
        let upper = Run { tags: run.tags.split_off(split), nodes: run.nodes.split_off(split) };
        run.nodes.shrink_to(split + GROWTH);
        let key = match upper.nodes.first() {
            Some(first) => first.name().into(),
            None => [run.nodes[RUN - 1].name(), &[0]].concat().into(),
        };
        self.rest.insert(key, upper);
        self.insert(node)
    }

    pub fn remove(&mut self, name: &[u8]) -> Option<Node> {
        let (key, run) = self.run_mut(name);
        let at = run.find(name)?;
        run.tags.remove(at);
        let node = run.nodes.remove(at);
        if run.nodes.len() + GROWTH < run.nodes.capacity() / 2 {
            run.nodes.shrink_to(run.nodes.len() + GROWTH);
        }
        if let Some(key) = key.filter(|_| run.nodes.is_empty()).map(Box::<[u8]>::from) {
            self.rest.remove(&key);
        }
        self.len -= 1;
        Some(node)
    }

    pub fn iter_from<'a>(&'a self, name: &[u8]) -> impl Iterator<Item = &'a Node> + use<'a> {
        let run = self.run(name);
        let later = self.rest.range::<[u8], _>((Excluded(name), Unbounded));
        run.nodes[run.rank(name)..].iter().chain(later.flat_map(|(_, run)| &run.nodes))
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
        let rising_then_falling = (0..RUN).chain((RUN..10_000).rev());
        let mut children = Children::default();
        for n in rising_then_falling {
            assert!(children.insert(Node::placeholder(format!("{n:05}").as_bytes())).is_ok());
        }
        assert!(children.rest.len() <= 10_000 / (RUN / 2));
    }
}
