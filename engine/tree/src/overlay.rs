//! What has been decided but not applied yet.
//!
//! Every change passes through here, so an entry is right even after it has been applied. Entries
//! are therefore never removed one by one. There are two generations, and the older is dropped
//! whole once the tree has caught up with it.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};
use treering_format::tree::Session;

use crate::acls::SharedAcl;
use crate::leases::Pending;
use crate::node::Summary;

/// A generation keeps room for this many entries between bursts.
const KEPT: usize = 4096;

/// All that deciding needs to know of a node.
#[derive(Clone)]
pub(crate) struct Facts {
    pub summary: Summary,
    pub acl: SharedAcl,
}

#[derive(Default)]
pub(crate) struct Overlay {
    young: Generation,
    old: Generation,
    hasher: RandomState,
    zxid: u64,
}

#[derive(Default)]
struct Generation {
    /// The last transaction that may have changed it; 0 if it is empty.
    zxid: u64,
    table: HashTable<u32>,
    nodes: Vec<Entry>,
    paths: Vec<u8>,
    sessions: HashMap<u64, Option<Session>>,
    /// For each session, the entries that were created as its ephemerals.
    ephemerals: HashMap<u64, Vec<u32>>,
    leases: Option<Box<Pending>>,
}

struct Entry {
    hash: u64,
    path: Range<usize>,
    /// `None` if the node does not exist.
    facts: Option<Facts>,
}

impl Generation {
    #[inline]
    fn path(&self, entry: u32) -> &[u8] {
        &self.paths[self.nodes[entry as usize].path.clone()]
    }

    #[inline]
    fn find(&self, hash: u64, path: &[u8]) -> Option<u32> {
        self.table.find(hash, |&entry| self.path(entry) == path).copied()
    }

    fn entries(&self) -> impl Iterator<Item = (&[u8], &Entry)> {
        self.nodes.iter().map(|entry| (&self.paths[entry.path.clone()], entry))
    }

    fn clear(&mut self) {
        let was_quiet = self.nodes.len() < KEPT / 4;
        self.zxid = 0;
        self.table.clear();
        self.nodes.clear();
        self.paths.clear();
        self.sessions.clear();
        self.ephemerals.clear();
        self.leases = None;
        if was_quiet && self.nodes.capacity().max(self.sessions.capacity()) > KEPT {
            *self = Self::default();
        }
    }
}

impl Overlay {
    /// The last transaction that has been decided.
    pub fn zxid(&self) -> u64 {
        self.zxid
    }

    /// Starts the next transaction on a tree that has applied `applied`, and returns its zxid.
    #[inline]
    pub fn begin(&mut self, applied: u64) -> u64 {
        if self.old.zxid <= applied {
            self.old.clear();
            std::mem::swap(&mut self.old, &mut self.young);
        }
        self.zxid = self.zxid.max(applied) + 1;
        self.young.zxid = self.zxid;
        self.zxid
    }

    /// Has the next transaction take `zxid`.
    pub fn skip_to(&mut self, zxid: u64) {
        self.zxid = zxid - 1;
    }

    /// What has been decided about the node at `path`, or `None` if the tree knows best.
    #[inline]
    pub fn node(&self, path: &[u8]) -> Option<Option<&Facts>> {
        let hash = self.hasher.hash_one(path);
        [&self.young, &self.old].into_iter().find_map(|generation| {
            Some(generation.nodes[generation.find(hash, path)? as usize].facts.as_ref())
        })
    }

    /// Returns the entry's number, which is good until the next transaction begins.
    #[inline]
    pub fn put_node(&mut self, path: &[u8], facts: Option<Facts>) -> u32 {
        let (hash, young) = (self.hasher.hash_one(path), &mut self.young);
        if let Some(entry) = young.find(hash, path) {
            young.nodes[entry as usize].facts = facts;
            return entry;
        }
        let (entry, start) = (young.nodes.len() as u32, young.paths.len());
        young.paths.extend_from_slice(path);
        young.nodes.push(Entry { hash, path: start..young.paths.len(), facts });
        young.table.insert_unique(hash, entry, |&entry| young.nodes[entry as usize].hash);
        entry
    }

    /// Puts `facts` back, and returns the entry's path with the facts that it had and now has.
    pub fn reset_node(
        &mut self,
        entry: u32,
        facts: Option<Facts>,
    ) -> (&[u8], Option<Facts>, Option<&Facts>) {
        let undone = std::mem::replace(&mut self.young.nodes[entry as usize].facts, facts);
        (self.young.path(entry), undone, self.young.nodes[entry as usize].facts.as_ref())
    }

    /// Each node that something has been decided about, once.
    pub fn nodes(&self) -> impl Iterator<Item = (&[u8], Option<&Facts>)> {
        let old =
            self.old.entries().filter(|(path, old)| self.young.find(old.hash, path).is_none());
        self.young.entries().chain(old).map(|(path, entry)| (path, entry.facts.as_ref()))
    }

    pub fn note_ephemeral(&mut self, owner: u64, entry: u32) {
        self.young.ephemerals.entry(owner).or_default().push(entry);
    }

    /// Paths that were decided as this session's ephemerals. Some may have changed hands since.
    pub fn ephemerals(&self, owner: u64) -> impl Iterator<Item = &[u8]> {
        [&self.young, &self.old].into_iter().flat_map(move |generation| {
            generation
                .ephemerals
                .get(&owner)
                .into_iter()
                .flatten()
                .map(|&entry| generation.path(entry))
        })
    }

    pub fn session(&self, id: u64) -> Option<Option<&Session>> {
        self.young.sessions.get(&id).or_else(|| self.old.sessions.get(&id)).map(Option::as_ref)
    }

    pub fn put_session(&mut self, id: u64, session: Option<Session>) {
        self.young.sessions.insert(id, session);
    }

    #[inline]
    pub fn has_leases(&self) -> bool {
        self.young.leases.is_some() | self.old.leases.is_some()
    }

    /// What has been decided about leases, the latest first.
    pub fn leases(&self) -> impl Iterator<Item = &Pending> {
        [&self.young, &self.old].into_iter().filter_map(|generation| generation.leases.as_deref())
    }

    pub fn leases_mut(&mut self) -> &mut Pending {
        self.young.leases.get_or_insert_default()
    }
}
