//! A simulated file: what a reader sees, and what a power cut would leave.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;

pub(super) const SECTOR: usize = 512;

#[derive(Default)]
pub(super) struct Inode {
    cache: Vec<u8>,
    medium: Vec<u8>,
    /// The sectors that the next sync will write.
    dirty: BTreeSet<usize>,
    /// How much of its length takes no room.
    holes: usize,
}

impl Inode {
    pub fn contents(&self) -> &[u8] {
        &self.cache
    }

    pub fn used_bytes(&self) -> u64 {
        self.cache.len().saturating_sub(self.holes) as u64
    }

    pub fn truncate(&mut self) {
        self.cache.clear();
        self.dirty.clear();
        self.holes = 0;
    }

    pub fn grow(&mut self, len: usize) {
        let old_len = self.cache.len();
        if len > old_len {
            self.cache.resize(len, 0);
            // After a truncation, the medium still has the old contents there.
            self.dirty.extend(sectors(old_len..len.min(self.medium.len())));
        }
    }

    pub fn write(&mut self, bytes: &[u8], offset: usize) {
        let range = offset..offset + bytes.len();
        self.grow(range.end);
        self.cache[range.clone()].copy_from_slice(bytes);
        self.dirty.extend(sectors(range));
    }

    pub fn punch(&mut self, range: Range<usize>) {
        let range = range.start.min(self.cache.len())..range.end.min(self.cache.len());
        self.holes = self.holes.max(range.len());
        self.write(&vec![0; range.len()], range.start);
    }

    /// Makes the length, and the dirty sectors in `range`, durable.
    pub fn sync(&mut self, range: Range<usize>) {
        self.medium.resize(self.cache.len(), 0);
        let synced: Vec<_> = self.dirty.range(sectors(range)).copied().collect();
        for sector in synced {
            self.dirty.remove(&sector);
            self.land(sector);
        }
    }

    /// Writes some of the dirty sectors, and forgets that the others were dirty.
    pub fn fail_sync(&mut self, random: &mut Rng) {
        self.medium.resize(self.medium.len().max(self.cache.len()), 0);
        for sector in std::mem::take(&mut self.dirty) {
            if random.bool() {
                self.land(sector);
            }
        }
    }

    /// Reads the clean sectors from the medium again.
    pub fn evict(&mut self) {
        let len = self.cache.len().min(self.medium.len());
        for sector in sectors(0..len).filter(|sector| !self.dirty.contains(sector)) {
            let bytes = sector * SECTOR..len.min((sector + 1) * SECTOR);
            self.cache[bytes.clone()].copy_from_slice(&self.medium[bytes]);
        }
    }

    pub fn lose_power(&mut self, random: &mut Rng) {
        if random.bool() {
            self.medium.resize(self.cache.len(), 0);
        }
        // Some cuts lose nearly all and some nearly nothing, or whole writes would never survive.
        let lost_in_16 = [0, 1, 8, 16][random.usize(..4)];
        for sector in std::mem::take(&mut self.dirty) {
            if random.u8(..16) >= lost_in_16 {
                self.land(sector);
            } else if random.u8(..8) == 0 {
                self.medium
                    .chunks_mut(SECTOR)
                    .nth(sector)
                    .into_iter()
                    .for_each(|torn| random.fill(torn));
            }
        }
        self.cache.clone_from(&self.medium);
    }

    pub fn tamper(&mut self, change: impl FnOnce(&mut Vec<u8>)) {
        change(&mut self.cache);
        self.medium.clone_from(&self.cache);
        self.dirty.clear();
    }

    fn land(&mut self, sector: usize) {
        let end = self.cache.len().min(self.medium.len()).min((sector + 1) * SECTOR);
        let bytes = end.min(sector * SECTOR)..end;
        self.medium[bytes.clone()].copy_from_slice(&self.cache[bytes]);
    }
}

fn sectors(bytes: Range<usize>) -> Range<usize> {
    if bytes.is_empty() { 0..0 } else { bytes.start / SECTOR..bytes.end.div_ceil(SECTOR) }
}
