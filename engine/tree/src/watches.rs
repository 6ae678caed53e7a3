//! Who is watching which path. Watches are not part of the durable state.
//!
//! Each path is stored once, and has a number. A watch is a bit in its watcher's set, and a number
//! beside the path or, if that place is taken, in one sorted set for all paths.

use std::collections::BTreeSet;

use roaring::RoaringBitmap;
use treering_format::tree::path;
use treering_format::wire::EventKind;

use crate::interner::Interner;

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

/// About what a watch takes, and what a path takes beside its text.
const OVERHEAD: usize = 32;

/// A path's or a watcher's number, with a kind of watch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tagged(u32);

impl Tagged {
    const NONE: Self = Self(u32::MAX);

    fn new(number: u32, kind: WatchKind) -> Self {
        Self(number << 2 | kind as u32)
    }

    fn split(self) -> (u32, WatchKind) {
        (self.0 >> 2, [Data, Children, Persistent, Recursive][self.0 as usize & 3])
    }
}

#[derive(Default)]
struct Watcher {
    /// Tagged paths.
    watched: RoaringBitmap,
    bytes: usize,
}

/// Watches, by watchers that the caller numbers densely.
#[derive(Default)]
pub struct Watches {
    paths: Interner,
    /// For each path, one tagged watcher or none.
    first: Vec<Tagged>,
    /// The others, as a tagged path and a watcher.
    others: BTreeSet<(Tagged, u32)>,
    watchers: Vec<Watcher>,
    len: usize,
    recursive: usize,
}

impl Watches {
    /// How many watches there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// About how much memory they all take.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.paths.bytes + OVERHEAD * (self.len + self.paths.len)
    }

    /// How many paths are watched.
    pub fn path_count(&self) -> usize {
        self.paths.len
    }

    /// About how much memory a watcher's watches would take if they shared no path with others.
    #[inline]
    pub fn bytes_of(&self, watcher: u32) -> usize {
        self.watchers.get(watcher as usize).map_or(0, |watcher| watcher.bytes)
    }

    /// The paths that `watcher` watches, each once.
    pub fn paths_of(&self, watcher: u32) -> impl Iterator<Item = &[u8]> {
        let watched = self.watchers.get(watcher as usize).into_iter().flat_map(|one| &one.watched);
        let (numbers, mut last) = (watched.map(|tagged| Tagged(tagged).split().0), None);
        numbers.filter(move |&n| last.replace(n) != Some(n)).map(|n| &self.paths[n])
    }

    /// Sets a watch, unless it is set already.
    pub fn add(&mut self, watcher: u32, path: &[u8], kind: WatchKind) {
        let number = self.paths.find(path).unwrap_or_else(|| self.intern(path));
        self.watchers.resize_with(self.watchers.len().max(watcher as usize + 1), Watcher::default);
        let own = &mut self.watchers[watcher as usize];
        if !own.watched.insert(Tagged::new(number, kind).0) {
            return;
        }
        own.bytes += OVERHEAD + path.len();
        match &mut self.first[number as usize] {
            free @ &mut Tagged::NONE => *free = Tagged::new(watcher, kind),
            _ => _ = self.others.insert((Tagged::new(number, kind), watcher)),
        }
        self.len += 1;
        self.recursive += usize::from(kind == Recursive);
    }

    /// Whether a watch is set.
    pub fn contains(&self, watcher: u32, path: &[u8], kind: WatchKind) -> bool {
        let known = self.watchers.get(watcher as usize).zip(self.paths.find(path));
        known.is_some_and(|(own, number)| own.watched.contains(Tagged::new(number, kind).0))
    }

    /// Removes a watch, and says whether it was set.
    pub fn remove(&mut self, watcher: u32, path: &[u8], kind: WatchKind) -> bool {
        let number = self.paths.find(path).filter(|_| self.contains(watcher, path, kind));
        number.map(|number| self.unlink(watcher, number, kind)).is_some()
    }

    /// Removes all of one watcher's watches.
    pub fn forget(&mut self, watcher: u32) {
        let Some(own) = self.watchers.get_mut(watcher as usize) else { return };
        for (number, kind) in std::mem::take(&mut own.watched).iter().map(|one| Tagged(one).split())
        {
            self.unlink(watcher, number, kind);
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
        if let Some(number) = self.paths.find(path) {
            for &kind in kinds {
                let start = watchers.len();
                watchers.extend(self.watchers_of(number, kind));
                if matches!(kind, Data | Children) {
                    watchers[start..]
                        .iter()
                        .for_each(|&watcher| self.unlink(watcher, number, kind));
                }
            }
        }
        if self.recursive > 0 && kinds.contains(&Recursive) {
            let ancestors = path::lineage(path).skip(1).filter_map(|above| self.paths.find(above));
            watchers.extend(ancestors.flat_map(|number| self.watchers_of(number, Recursive)));
        }
        watchers.sort_unstable();
        watchers.dedup();
        watchers
    }

    fn intern(&mut self, path: &[u8]) -> u32 {
        let number = self.paths.insert(path);
        self.first.resize(self.first.len().max(number as usize + 1), Tagged::NONE);
        number
    }

    fn watchers_of(&self, number: u32, kind: WatchKind) -> impl Iterator<Item = u32> {
        let first = Some(self.first[number as usize]).filter(|&first| first != Tagged::NONE);
        let first = first.map(Tagged::split).filter(|first| first.1 == kind).map(|first| first.0);
        let watched = Tagged::new(number, kind);
        first
            .into_iter()
            .chain(self.others.range((watched, 0)..=(watched, u32::MAX)).map(|other| other.1))
    }

    /// The watch must be set.
    fn unlink(&mut self, watcher: u32, number: u32, kind: WatchKind) {
        let (own, first) = (&mut self.watchers[watcher as usize], &mut self.first[number as usize]);
        own.watched.remove(Tagged::new(number, kind).0);
        own.bytes -= OVERHEAD + self.paths[number].len();
        self.len -= 1;
        self.recursive -= usize::from(kind == Recursive);
        if *first == Tagged::new(watcher, kind) {
            *first = Tagged::NONE;
        } else {
            self.others.remove(&(Tagged::new(number, kind), watcher));
        }
        let on_path = (Tagged::new(number, Data), 0)..=(Tagged::new(number, Recursive), u32::MAX);
        if *first == Tagged::NONE && self.others.range(on_path).next().is_none() {
            self.paths.remove(number);
        }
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
        assert_eq!((watches.bytes_of(1), watches.bytes()), (0, 0));
        assert!(watches.is_empty() && watches.path_count() == 0);
    }

    #[test]
    fn watches_behave_like_a_set() {
        let (mut random, mut watches, mut model) = (
            fastrand::Rng::with_seed(1),
            Watches::default(),
            BTreeSet::<(u32, [u8; 2], usize)>::new(),
        );
        for _ in 0..20_000 {
            let (watcher, path, kind) =
                (random.u32(..4), [b'/', random.u8(b'a'..b'e')], random.usize(..3));
            let (watch, kinds) = ((watcher, path, kind), [Data, Children, Persistent]);
            match random.u8(..10) {
                0 => {
                    watches.forget(watcher);
                    model.retain(|&(other, ..)| other != watcher);
                }
                1 => {
                    let hit = model
                        .iter()
                        .filter(|&&(_, at, kind)| at == path && kinds[kind] != Children);
                    let told: BTreeSet<_> = hit.map(|&(watcher, ..)| watcher).collect();
                    assert!(watches.fire(EventKind::DataChanged, &path).into_iter().eq(told));
                    model.retain(|&(_, at, kind)| at != path || kinds[kind] != Data);
                }
                2 | 3 => {
                    assert_eq!(watches.remove(watcher, &path, kinds[kind]), model.remove(&watch))
                }
                _ => {
                    watches.add(watcher, &path, kinds[kind]);
                    model.insert(watch);
                }
            }
            let paths: BTreeSet<_> = model.iter().map(|&(_, path, _)| path).collect();
            assert_eq!((watches.len(), watches.path_count()), (model.len(), paths.len()));
        }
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
