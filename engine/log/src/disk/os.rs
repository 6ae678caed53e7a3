//! The real file system.

use std::ffi::OsString;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::{fs, io};

use memmap2::Mmap;
use rustix::fs::OFlags;
use rustix::io::{Errno, retry_on_intr};

use super::plain::PlainQueue;
use super::system::{self, Wire};
use super::{Access, Bell, Disk, File, Lock, Mapping, Queue};

/// The machine's own disks. Every choice here gives the same guarantees and the same files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OsDisk {
    /// Whether to use io_uring where it is allowed.
    pub ring: bool,
    /// Whether to use `O_DIRECT` where it is allowed. Without it the ring is not used either.
    pub direct: bool,
}

/// A disk that is told of freed blocks holds up the log's writes meanwhile, for a time that grows
/// with their number.
const FREED_AT_ONCE: u64 = 4 << 20;

static BYTES_READ: AtomicU64 = AtomicU64::new(0);

impl OsDisk {
    /// How much this process has read from files, mapped or not. It tells how far long work has got.
    pub fn bytes_read() -> u64 {
        BYTES_READ.load(Relaxed)
    }

    /// Shortens a file that was at `path` step by step, unless anybody else can still read it.
    fn wear_down(&self, file: &fs::File, path: &Path) -> io::Result<()> {
        // Otherwise a crash could bring the name back without the contents.
        self.sync_dir(&path.with_file_name("."))?;
        let metadata = file.metadata()?;
        if metadata.nlink() == 0 && system::is_open_only_here(file) {
            let mut steps = (0..metadata.len().div_ceil(FREED_AT_ONCE)).rev();
            // Closing it frees whatever a failure leaves.
            let _ = steps.try_for_each(|step| file.set_len(step * FREED_AT_ONCE));
        }
        Ok(())
    }
}

impl Default for OsDisk {
    fn default() -> Self {
        Self { ring: true, direct: true }
    }
}

impl Disk for OsDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        let file = fs::File::options()
            .read(true)
            .write(access != Access::Read)
            .create(access == Access::Create)
            .truncate(access == Access::Create)
            .create_new(access == Access::CreateNew)
            .mode(0o600)
            .open(path)?;
        Ok(Arc::new(OsFile { file, may_bypass: self.direct, direct: AtomicBool::new(false) }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        // Closing the last descriptor of a large file frees all of its blocks at once.
        let is_large = fs::symlink_metadata(path)?.len() > FREED_AT_ONCE;
        let file = is_large.then(|| fs::File::options().write(true).open(path).ok()).flatten();
        fs::remove_file(path)?;
        file.map_or(Ok(()), |file| self.wear_down(&file, path))
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        fs::DirBuilder::new().mode(0o700).create(dir)
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        system::refresh(path.parent().unwrap_or(path))?;
        fs::exists(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        fs::File::open(dir)?.sync_all()
    }

    /// Locks the directory itself, which needs no file and so works on a full disk.
    fn lock(&self, dir: &Path) -> io::Result<Lock> {
        let dir = fs::File::open(dir)?;
        dir.try_lock()?;
        Ok(Box::new(Locked(dir)))
    }

    fn free_space(&self, dir: &Path) -> io::Result<u64> {
        let stats = rustix::fs::statvfs(dir)?;
        // Some file systems have no size, and report none.
        Ok(if stats.f_blocks == 0 {
            u64::MAX
        } else {
            stats.f_bavail.saturating_mul(stats.f_frsize)
        })
    }

    fn watch(&self, dir: &Path) -> Option<Bell> {
        Wire::watching(dir).map(Bell::on)
    }

    fn queue(&self, sample: &dyn File, bell: &Bell) -> io::Result<Box<dyn Queue>> {
        let reason = match (self.direct, sample.direct_fd(), self.ring) {
            (false, ..) => "O_DIRECT is turned off".into(),
            (_, None, _) => system::WHY_NOT_DIRECT.into(),
            (.., false) => "io_uring is turned off".into(),
            _ => match system::ring(bell) {
                Ok(ring) => return Ok(ring),
                Err(error) => format!("io_uring is refused: {error}"),
            },
        };
        Ok(Box::new(PlainQueue::new(reason, bell.clone())?))
    }
}

/// Unlocks explicitly, since a child that is between fork and exec shares the descriptor.
struct Locked(fs::File);

impl Drop for Locked {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

struct OsFile {
    file: fs::File,
    may_bypass: bool,
    direct: AtomicBool,
}

impl OsFile {
    /// Some file systems accept `O_DIRECT`, and refuse it only at the first read or write.
    fn transfer(&self, mut call: impl FnMut() -> Result<usize, Errno>) -> io::Result<usize> {
        match retry_on_intr(&mut call) {
            Err(Errno::INVAL) if self.direct.swap(false, Relaxed) => {
                rustix::fs::fcntl_setfl(&self.file, OFlags::empty())?;
                Ok(retry_on_intr(call)?)
            }
            transferred => Ok(transferred?),
        }
    }
}

impl File for OsFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let read = self.transfer(|| rustix::io::pread(&self.file, &mut *buffer, offset))?;
        BYTES_READ.fetch_add(read as u64, Relaxed);
        Ok(read)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.transfer(|| rustix::io::pwrite(&self.file, bytes, offset))
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        system::allocate(&self.file, len)
    }

    fn deallocate(&self, range: Range<u64>) -> io::Result<()> {
        system::deallocate(&self.file, range)
    }

    fn bypass_cache(&self) {
        let direct = self.may_bypass && system::bypass_cache(&self.file);
        self.direct.store(direct, Relaxed);
    }

    fn evict(&self) {
        system::evict(&self.file);
    }

    fn direct_fd(&self) -> Option<BorrowedFd<'_>> {
        self.direct.load(Relaxed).then(|| self.file.as_fd())
    }

    #[expect(unsafe_code)]
    fn map(&self) -> io::Result<Box<dyn Mapping>> {
        // SAFETY: only published snapshots are mapped. Those are never written, and `remove`
        // shortens none that is open or mapped.
        Ok(Box::new(unsafe { Mmap::map(&self.file)? }))
    }
}

impl Mapping for Mmap {
    fn fetch(&self, range: Range<u64>) -> io::Result<&[u8]> {
        let start = range.start as usize;
        let bytes = self.get(start..range.end as usize).ok_or(io::ErrorKind::UnexpectedEof)?;
        BYTES_READ.fetch_add(bytes.len() as u64, Relaxed);
        system::populate(self, start, bytes.len()).map(|()| bytes)
    }

    fn release(&self, range: Range<u64>) {
        if let Some(bytes) = self.get(range.start as usize..range.end as usize) {
            system::release(self, range.start as usize, bytes.len());
        }
    }
}
