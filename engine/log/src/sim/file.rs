//! Open files and write queues on the simulated disk.

use std::any::Any;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::BorrowedFd;

use super::SimDisk;
use super::inode::SECTOR;
use super::names::SharedInode;
use super::world::{Call, World};
use crate::disk::{Bell, File, Mapping, Queue, Write};
use crate::lock;

pub(super) struct SimFile {
    pub disk: SimDisk,
    pub inode: SharedInode,
    pub is_writable: bool,
}

/// Usually `len`, but now and then fewer whole sectors.
fn perhaps_short(world: &mut World, len: usize) -> usize {
    match len / SECTOR {
        sectors @ 2.. if world.random.u8(..16) == 0 => SECTOR * world.random.usize(1..sectors),
        _ => len,
    }
}

impl SimFile {
    fn check_room(&self, world: &World, len: u64) -> io::Result<()> {
        let growth = len.saturating_sub(lock(&self.inode).contents().len() as u64);
        match self.is_writable {
            false => Err(ErrorKind::PermissionDenied.into()),
            true if growth > 0 && growth > world.free_space() => Err(ErrorKind::StorageFull.into()),
            true => Ok(()),
        }
    }

    fn sync_range(&self, range: Range<usize>) -> io::Result<()> {
        let mut world = lock(&self.disk.world);
        let admitted = world.admit(self.disk.life, Call::Sync);
        if admitted.is_ok() {
            lock(&self.inode).sync(range);
        } else if world.is_running(self.disk.life) {
            lock(&self.inode).fail_sync(&mut world.random);
        }
        admitted
    }
}

impl File for SimFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut world = self.disk.call(Call::Read)?;
        let inode = lock(&self.inode);
        let rest = inode.contents().get(offset as usize..).unwrap_or_default();
        let count = rest.len().min(buffer.len());
        // An observer leaves the sequence of random numbers alone.
        let count = if self.disk.life.is_some() { perhaps_short(&mut world, count) } else { count };
        buffer[..count].copy_from_slice(&rest[..count]);
        Ok(count)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        let mut world = self.disk.call(Call::Write)?;
        let count = perhaps_short(&mut world, bytes.len());
        self.check_room(&world, offset + count as u64)?;
        lock(&self.inode).write(&bytes[..count], offset as usize);
        Ok(count)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_range(0..usize::MAX - SECTOR)
    }

    fn size(&self) -> io::Result<u64> {
        let _world = self.disk.call(Call::Read)?;
        Ok(lock(&self.inode).contents().len() as u64)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        let world = self.disk.call(Call::Write)?;
        self.check_room(&world, len).map(|()| lock(&self.inode).grow(len as usize))
    }

    fn deallocate(&self, range: Range<u64>) -> io::Result<()> {
        let world = self.disk.call(Call::Write)?;
        self.check_room(&world, 0)
            .map(|()| lock(&self.inode).punch(range.start as usize..range.end as usize))
    }

    fn bypass_cache(&self) {}

    fn evict(&self) {
        lock(&self.inode).evict();
    }

    fn direct_fd(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn map(&self) -> io::Result<Box<dyn Mapping>> {
        let _world = self.disk.call(Call::Read)?;
        Ok(Box::new(lock(&self.inode).contents().to_vec()))
    }
}

impl Mapping for Vec<u8> {
    fn fetch(&self, range: Range<u64>) -> io::Result<&[u8]> {
        self.get(range.start as usize..range.end as usize)
            .ok_or_else(|| ErrorKind::UnexpectedEof.into())
    }

    fn release(&self, _: Range<u64>) {}
}

/// A write reaches the cache when it is submitted, and only its own bytes are synced when it
/// finishes. Writes finish late, short and in any order.
pub(super) struct SimQueue {
    pub disk: SimDisk,
    pub bell: Bell,
    pub depth: usize,
    pub writes: Vec<(Write, io::Result<usize>)>,
}

impl Queue for SimQueue {
    fn depth(&self) -> usize {
        self.depth
    }

    fn submit(&mut self, write: Write) -> io::Result<()> {
        assert!(self.writes.len() < self.depth, "more writes are outstanding than the queue takes");
        let (bytes, offset) = write.remaining();
        let written = write.file.write_at(bytes, offset);
        self.writes.push((write, written));
        self.bell.ring();
        Ok(())
    }

    fn reap(&mut self) -> Option<(Write, io::Result<usize>)> {
        if self.writes.is_empty() || lock(&self.disk.world).is_stalled {
            return None;
        }
        let chosen = lock(&self.disk.world).random.usize(..=self.writes.len());
        if chosen == self.writes.len() {
            self.bell.ring();
            return None;
        }
        let (write, written) = self.writes.swap_remove(chosen);
        let file: &SimFile =
            (&*write.file as &dyn Any).downcast_ref().expect("the file is of this disk");
        let start = write.remaining().1 as usize;
        let durable =
            written.and_then(|count| file.sync_range(start..start + count).map(|()| count));
        Some((write, durable))
    }

    fn describe(&self) -> String {
        "a simulated disk".into()
    }
}
