//! Who is watching which path. Watches are not part of the durable state.
//!
//! Each path is stored once, and a watch is a pair of numbers in each of two sorted sets.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use slab::Slab;
use treering_format::tree::path;
use treering_format::wire::EventKind;

/// What a watch reports, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchKind {
    /// Once: the node is created, deleted or has its data set.
    Data,
    /// Once: the node is deleted, or gains or loses a child.
    Children,
    /// All of those, until the watch is removed.
    Persistent,
    /// Every create, delete and change of data in the subtree, until the watch is removed.
    Recursive,
}

use WatchKind::{Children, Data, Persistent, Recursive};

/// A path's number and a kind of watch.
type Topic = u32;

fn topic(path: usize, kind: WatchKind) -> Topic {
    (path as u32) << 2 | kind as u32
}

/// Watches, by watchers that the caller numbers.
#[derive(Default)]
pub struct Watches {
    paths: Slab<Box<[u8]>>,
    numbers: HashTable<u32>,
    hasher: RandomState,
    by_topic: BTreeSet<(Topic, u32)>,
    by_watcher: BTreeSet<(u32, Topic)>,
    recursive: usize,
}

impl Watches {
    /// How many watches there are.
    pub fn len(&self) -> usize {
        self.by_topic.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_topic.is_empty()
    }

    /// Sets a watch, unless it is set already.
    pub fn add(&mut self, watcher: u32, path: &[u8], kind: WatchKind) {
        let number = self.number(path).unwrap_or_else(|| {
            let Self { paths, numbers, hasher, .. } = self;
            let number = paths.insert(path.into());
            numbers.insert_unique(hasher.hash_one(path), number as u32, |&n| {
                hasher.hash_one(&*paths[n as usize])
            });
            number
        });
        if self.by_topic.insert((topic(number, kind), watcher)) {
            self.by_watcher.insert((watcher, topic(number, kind)));
            self.recursive += usize::from(kind == Recursive);
        }
    }

    /// Whether a watch is set.
    pub fn contains(&self, watcher: u32, path: &[u8], kind: WatchKind) -> bool {
        self.number(path)
            .is_some_and(|number| self.by_topic.contains(&(topic(number, kind), watcher)))
    }

    /// Removes a watch, and says whether it was set.
    pub fn remove(&mut self, watcher: u32, path: &[u8], kind: WatchKind) -> bool {
        self.number(path).is_some_and(|number| self.unlink(watcher, topic(number, kind)))
    }

    /// Removes all of one watcher's watches.
    pub fn forget(&mut self, watcher: u32) {
        while let Some(&(_, topic)) =
            self.by_watcher.range((watcher, 0)..=(watcher, Topic::MAX)).next()
        {
            self.unlink(watcher, topic);
        }
    }

    /// Who is to hear of an event, each once. The watches that report only once are used up.
    pub fn fire(&mut self, event: EventKind, path: &[u8]) -> Vec<u32> {
        let kinds: &[WatchKind] = match event {
            EventKind::Created | EventKind::DataChanged => &[Data, Persistent, Recursive],
            EventKind::Deleted => &[Data, Children, Persistent, Recursive],
            EventKind::ChildrenChanged => &[Children, Persistent],
        };
        let mut watchers = Vec::new();
        if let Some(number) = self.number(path) {
            for &kind in kinds {
                let start = watchers.len();
                watchers.extend(self.watchers(topic(number, kind)));
                if matches!(kind, Data | Children) {
                    watchers[start..]
                        .iter()
                        .for_each(|&watcher| _ = self.unlink(watcher, topic(number, kind)));
                }
            }
        }
        if self.recursive > 0 && kinds.contains(&Recursive) {
            let parent =
                |&path: &_| path::split(path).filter(|_| path != b"/").map(|(parent, _)| parent);
            let ancestors =
                std::iter::successors(parent(&path), parent).filter_map(|above| self.number(above));
            watchers.extend(ancestors.flat_map(|number| self.watchers(topic(number, Recursive))));
        }
        watchers.sort_unstable();
        watchers.dedup();
        watchers
    }

    fn number(&self, path: &[u8]) -> Option<usize> {
        let found =
            self.numbers.find(self.hasher.hash_one(path), |&n| *self.paths[n as usize] == *path);
        found.map(|&number| number as usize)
    }

    fn watchers(&self, topic: Topic) -> impl Iterator<Item = u32> {
        self.by_topic.range((topic, 0)..=(topic, u32::MAX)).map(|&(_, watcher)| watcher)
    }

    fn unlink(&mut self, watcher: u32, watched: Topic) -> bool {
        if !self.by_topic.remove(&(watched, watcher)) {
            return false;
        }
        self.by_watcher.remove(&(watcher, watched));
        let number = watched as usize >> 2;
        self.recursive -= usize::from(watched == topic(number, Recursive));
        let on_path = (topic(number, Data), 0)..=(topic(number, Recursive), u32::MAX);
        if self.by_topic.range(on_path).next().is_none() {
            let hash = self.hasher.hash_one(&*self.paths.remove(number));
            let _ = self
                .numbers
                .find_entry(hash, |&n| n as usize == number)
                .map(|entry| entry.remove());
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_one_shot_watch_fires_once_and_leaves_nothing_behind() {
        let mut watches = Watches::default();
        watches.add(1, b"/a", Data);
        watches.add(1, b"/a", Children);
        watches.add(2, b"/a", Children);

        assert_eq!(watches.fire(EventKind::Deleted, b"/a"), [1, 2]);
        assert_eq!(watches.fire(EventKind::Created, b"/a"), []);
        assert!(watches.is_empty() && watches.paths.is_empty() && watches.numbers.is_empty());
    }

    #[test]
    fn a_recursive_watch_hears_of_nodes_below_it_but_not_of_child_lists() {
        let mut watches = Watches::default();
        watches.add(1, b"/", Recursive);
        watches.add(2, b"/a", Recursive);
        watches.add(3, b"/a", Persistent);

        assert_eq!(watches.fire(EventKind::Created, b"/a/b/c"), [1, 2]);
        assert_eq!(watches.fire(EventKind::Created, b"/ab"), [1]);
        assert_eq!(watches.fire(EventKind::ChildrenChanged, b"/a"), [3]);

        watches.forget(1);
        assert_eq!(watches.fire(EventKind::DataChanged, b"/a"), [2, 3]);
    }
}
