//! Files that are ready to become segments.
//!
//! Overwriting blocks that exist commits twice as fast as filling new ones, since no metadata has
//! to be synced with them. So purged segments are recycled, and failing that one is prewritten.
//!
//! A spare is also the reserve against a full disk. While none can be had, new entries are refused
//! and what is left of the active segment serves the records that must not wait.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use treering_format::log::BLOCK;
use treering_format::names::FileName;

use crate::disk::{Access, Buffer, Directory, Handle};
use crate::{Error, Result, lock};

/// More recycled files than this are removed.
const MOST: usize = 4;
/// Spares shrink as the disk fills, but one smaller than this would be no reserve.
const SMALLEST: u64 = 2 << 20;
const PREWRITE_CHUNK: u64 = 512 << 10;
const RETRY: Duration = Duration::from_millis(500);

pub(crate) struct Spare {
    pub name: FileName,
    pub file: Handle,
    pub len: u64,
}

pub(crate) struct Spares {
    dir: Directory,
    segment_bytes: u64,
    shelf: Mutex<Shelf>,
    next_number: AtomicU64,
    /// The disk's free space when it was last measured.
    free: AtomicU64,
    /// Whether there is no room for a spare, and whether a roll is waiting for room.
    starved: AtomicBool,
    stalled: AtomicBool,
    prewriting: AtomicBool,
    stopped: AtomicBool,
}

#[derive(Default)]
struct Shelf {
    ready: Vec<FileName>,
    preparing: bool,
    not_before: Option<Instant>,
}

impl Spares {
    /// Adopts the spares in `dir`, whose names must be durable.
    pub fn new(dir: Directory, segment_bytes: u64) -> Result<Self> {
        let number = |name| if let FileName::Spare(number) = name { Some(number) } else { None };
        let mut numbers: Vec<u64> = dir.list()?.into_iter().filter_map(number).collect();
        numbers.sort_unstable();
        Ok(Self {
            dir,
            segment_bytes: whole_blocks(segment_bytes),
            next_number: numbers.last().map_or(1, |last| last.wrapping_add(1)).into(),
            shelf: Shelf {
                ready: numbers.into_iter().map(FileName::Spare).collect(),
                ..Shelf::default()
            }
            .into(),
            free: u64::MAX.into(),
            starved: false.into(),
            stalled: false.into(),
            prewriting: true.into(),
            stopped: false.into(),
        })
    }

    /// Whether only the reserve is left.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.starved.load(Relaxed) || self.stalled.load(Relaxed)
    }

    /// Fails unless `bytes` of new entries are sure to leave the reserve alone.
    #[inline]
    pub fn check_room(&self, bytes: usize) -> Result<()> {
        let fits = |free: u64| bytes as u64 <= free / 8;
        match !self.is_full() && (fits(self.free.load(Relaxed)) || fits(self.measure()?)) {
            true => Ok(()),
            false => Err(Error::Full(self.dir.path().into())),
        }
    }

    pub fn set_stalled(&self, stalled: bool) {
        self.stalled.store(stalled, Relaxed);
    }

    pub fn set_prewriting(&self, prewriting: bool) {
        self.prewriting.store(prewriting, Relaxed);
    }

    pub fn stop_preparing(&self) {
        self.stopped.store(true, Relaxed);
    }

    /// A file of at least `needed` bytes. If none is ready, one of at most `most` is allocated.
    pub fn take(&self, needed: u64, most: u64) -> Result<Spare> {
        let affordable = self.affordable(2)?.min(most);
        let ready = lock(&self.shelf).ready.pop();
        let found = ready.map(|name| self.dir.find(name, Access::Write)).transpose()?.flatten();
        let Some((name, file)) = ready.zip(found) else {
            return self.create(affordable.max(needed));
        };
        // One that a crash left unfinished may lack its length or its blocks.
        let len = match whole_blocks(file.size()?.min(self.segment_bytes)) {
            0 => affordable.max(needed),
            len => len.max(needed),
        };
        file.allocate(len).inspect_err(|_| lock(&self.shelf).ready.push(name))?;
        Ok(Spare { name, file: file.direct(), len })
    }

    /// Fills a spare with zeros, so that its blocks exist.
    pub fn prewrite(&self, spare: &Spare) -> Result<()> {
        let zeros = Buffer::zeroed(PREWRITE_CHUNK.min(spare.len) as usize);
        for offset in
            (0..spare.len).step_by(zeros.len()).take_while(|_| !self.stopped.load(Relaxed))
        {
            spare.file.write(&zeros[..PREWRITE_CHUNK.min(spare.len - offset) as usize], offset)?;
        }
        spare.file.sync()
    }

    pub fn has_ready(&self) -> bool {
        !lock(&self.shelf).ready.is_empty()
    }

    /// Says whether the caller should have [`prepare`](Self::prepare) run.
    pub fn start_preparing(&self, now: Instant) -> bool {
        let mut shelf = lock(&self.shelf);
        let due = shelf.ready.is_empty()
            && !shelf.preparing
            && shelf.not_before.is_none_or(|at| at <= now);
        if due {
            (shelf.preparing, shelf.not_before) = (true, Some(now + RETRY));
        }
        due
    }

    /// When a preparation that failed is to be tried again.
    pub fn next_try(&self) -> Option<Instant> {
        let shelf = lock(&self.shelf);
        shelf.not_before.filter(|_| shelf.ready.is_empty() && !shelf.preparing)
    }

    pub fn prepare(&self) -> Result<()> {
        let prepared = self.reserve();
        lock(&self.shelf).preparing = false;
        let out_of_space = prepared.as_ref().is_err_and(Error::is_out_of_space);
        self.set_starved(out_of_space);
        if out_of_space { Ok(()) } else { prepared }
    }

    /// Is called at a segment's start and middle, so that entries cannot use it up while `prepare`
    /// waits for its turn. If the room cannot be measured, `prepare` will say so.
    pub fn assess(&self) {
        if !self.has_ready() && matches!(self.next_len(), Ok(None)) {
            self.set_starved(true);
        }
    }

    /// The size of the next spare, if there is room for one.
    fn next_len(&self) -> Result<Option<u64>> {
        Ok(Some(self.affordable(4)?).filter(|&len| len >= SMALLEST.min(self.segment_bytes)))
    }

    fn reserve(&self) -> Result<()> {
        if self.has_ready() || self.stopped.load(Relaxed) {
            lock(&self.shelf).not_before = None;
            return Ok(());
        }
        let len = self.next_len()?.ok_or_else(|| Error::Full(self.dir.path().into()))?;
        let spare = self.create(len)?;
        self.set_starved(false);
        if self.prewriting.load(Relaxed) {
            self.prewrite(&spare).or_else(|error| self.dir.remove(spare.name).and(Err(error)))?;
        }
        self.shelve(spare.name);
        Ok(())
    }

    /// Takes the segment file `name` out of the log, durably, and keeps it if it is of use.
    pub fn recycle(&self, name: FileName) -> Result<()> {
        // A file that is still open is not removed gently.
        let Some(len) = self.dir.find(name, Access::Read)?.map(|file| file.size()) else {
            return Ok(());
        };
        if len? != self.segment_bytes || lock(&self.shelf).ready.len() >= MOST {
            self.dir.remove(name)?;
            return self.dir.sync();
        }
        let spare = self.next_name();
        self.dir.rename(name, spare)?;
        // Otherwise a crash could bring the old name back with new contents.
        self.dir.sync()?;
        self.shelve(spare);
        Ok(())
    }

    fn shelve(&self, name: FileName) {
        let mut shelf = lock(&self.shelf);
        shelf.ready.push(name);
        shelf.not_before = None;
        drop(shelf);
        self.set_starved(false);
    }

    /// Decided under the lock: with a spare on the shelf, nothing would come to clear it.
    fn set_starved(&self, lacks_room: bool) {
        let shelf = lock(&self.shelf);
        let starved = lacks_room && shelf.ready.is_empty();
        match (self.starved.swap(starved, Relaxed), starved) {
            (false, true) => tracing::error!("{}", Error::Full(self.dir.path().into())),
            (true, false) => tracing::info!("{} has room again", self.dir.path().display()),
            _ => {}
        }
    }

    /// A segment's size, or one `share`th of the free space if that is less.
    fn affordable(&self, share: u64) -> Result<u64> {
        Ok(self.segment_bytes.min(whole_blocks(self.measure()? / share)))
    }

    fn measure(&self) -> Result<u64> {
        self.dir.free_space().inspect(|&free| self.free.store(free, Relaxed))
    }

    pub fn create(&self, len: u64) -> Result<Spare> {
        let name = self.next_name();
        let file = self.dir.open(name, Access::Create)?;
        file.allocate(len).or_else(|error| self.dir.remove(name).and(Err(error)))?;
        Ok(Spare { name, file: file.direct(), len })
    }

    fn next_name(&self) -> FileName {
        FileName::Spare(self.next_number.fetch_add(1, Relaxed))
    }
}

pub(super) fn whole_blocks(bytes: u64) -> u64 {
    bytes - bytes % BLOCK as u64
}
