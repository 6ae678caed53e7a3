//! Stores paths once each, under small numbers.
//!
//! They are spread over shards, so that growing rehashes few at a time, and the memory that one
//! shard outgrows is of use to the others.

use std::hash::BuildHasher;
use std::ops::Index;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use slab::Slab;

const SHARDS: usize = 64;

/// A number is a slot times [`SHARDS`], plus its shard.
#[derive(Default)]
pub(crate) struct Interner {
    shards: Vec<Shard>,
    hasher: RandomState,
    pub len: usize,
    /// The paths' total length.
    pub bytes: usize,
}

#[derive(Default)]
struct Shard {
    paths: Slab<Box<[u8]>>,
    slots: HashTable<u32>,
}

impl Interner {
    pub fn find(&self, path: &[u8]) -> Option<u32> {
        let hash = self.hasher.hash_one(path);
        let Shard { paths, slots } = self.shards.get(shard_of(hash))?;
        let slot = slots.find(hash, |&slot| *paths[slot as usize] == *path)?;
        Some(number(*slot, hash))
    }

    /// `path` must be new.
    pub fn insert(&mut self, path: &[u8]) -> u32 {
        (self.len, self.bytes) = (self.len + 1, self.bytes + path.len());
        self.shards.resize_with(SHARDS, Shard::default);
        let hash = self.hasher.hash_one(path);
        let Shard { paths, slots } = &mut self.shards[shard_of(hash)];
        let slot = paths.insert(path.into()) as u32;
        slots.insert_unique(hash, slot, |&slot| self.hasher.hash_one(&*paths[slot as usize]));
        number(slot, hash)
    }

    pub fn remove(&mut self, number: u32) {
        let (slot, shard) = (number as usize / SHARDS, number as usize % SHARDS);
        let Shard { paths, slots } = &mut self.shards[shard];
        let path = paths.remove(slot);
        let entry = slots.find_entry(self.hasher.hash_one(&*path), |&other| other as usize == slot);
        entry.expect("each path has its slot in the table").remove();
        (self.len, self.bytes) = (self.len - 1, self.bytes - path.len());
    }
}

impl Index<u32> for Interner {
    type Output = [u8];

    fn index(&self, number: u32) -> &[u8] {
        &self.shards[number as usize % SHARDS].paths[number as usize / SHARDS]
    }
}

/// A table goes by a hash's lowest and highest bits, so this takes others.
fn shard_of(hash: u64) -> usize {
    (hash >> 32) as usize % SHARDS
}

fn number(slot: u32, hash: u64) -> u32 {
    slot * SHARDS as u32 + shard_of(hash) as u32
}
