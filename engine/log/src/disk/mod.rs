//! The one way to the disk.
//!
//! What is relied on:
//! - What a successful sync covered survives a power cut. Anything else may be kept, lost or torn,
//!   but a write disturbs no 4 KiB block that it does not touch.
//! - A new, renamed or removed name is durable once its directory has been synced, and a rename is
//!   never half done.

mod bell;
mod buffer;
mod directory;
mod handle;
mod os;
mod plain;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod system;

use std::any::Any;
use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

pub use bell::Bell;
pub use buffer::Buffer;
pub use directory::Directory;
#[doc(hidden)]
pub use handle::Handle;
pub use os::OsDisk;

/// A file system.
pub trait Disk: Send + Sync + 'static {
    /// Opens a file.
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>>;
    /// Renames a file, replacing any at `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes one directory.
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    /// Whether a name exists by now, even if another machine has only just made it.
    fn exists(&self, path: &Path) -> io::Result<bool>;
    /// The names in a directory.
    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>>;
    /// Makes the names in a directory durable.
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// Keeps other lockers out of a directory, or fails with `WouldBlock`.
    fn lock(&self, dir: &Path) -> io::Result<Lock>;
    /// How many more bytes fit under a directory.
    fn free_space(&self, dir: &Path) -> io::Result<u64>;
    /// A bell that rings when a file in the directory changes, where the system offers that.
    fn watch(&self, dir: &Path) -> Option<Bell>;
    /// The best queue for files such as `sample`. It rings `bell` when a write has finished.
    fn queue(&self, sample: &dyn File, bell: &Bell) -> io::Result<Box<dyn Queue>>;
}

/// Held until it is dropped or its process ends.
pub type Lock = Box<dyn Send + Sync>;

/// How a file is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// For reading.
    Read,
    /// For reading and writing.
    Write,
    /// For reading and writing, made or emptied first.
    Create,
    /// For reading and writing, made first. If it exists, that is `AlreadyExists`.
    CreateNew,
}

/// An open file.
pub trait File: Any + Send + Sync {
    /// Reads some bytes; 0 means the end.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Writes some of `bytes`.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize>;
    /// Makes the contents and the length durable.
    fn sync(&self) -> io::Result<()>;
    /// The length.
    fn size(&self) -> io::Result<u64>;
    /// Grows the file to `len` and reserves its blocks.
    fn allocate(&self, len: u64) -> io::Result<()>;
    /// Gives the blocks of a range back. It then reads as zeros; the length stays.
    fn deallocate(&self, range: Range<u64>) -> io::Result<()>;
    /// Goes around the page cache if that is allowed. From then on, use whole blocks of a [`Buffer`].
    fn bypass_cache(&self);
    /// Drops the file's clean pages from the cache, so that the next read is of the disk.
    fn evict(&self);
    /// The descriptor, if there is one and it bypasses the cache.
    fn direct_fd(&self) -> Option<BorrowedFd<'_>>;
    /// Maps a file that will not change.
    fn map(&self) -> io::Result<Box<dyn Mapping>>;
}

/// A file in memory.
pub trait Mapping: Send + Sync {
    /// Brings a range in, so that a disk error is reported here and does not become a signal.
    fn fetch(&self, range: Range<u64>) -> io::Result<&[u8]>;
    /// Says that a range will not be needed again.
    fn release(&self, range: Range<u64>);
}

/// A write of whole blocks that is to be made durable.
pub struct Write {
    /// Where to.
    pub file: Arc<dyn File>,
    /// Where the buffer starts in the file.
    pub offset: u64,
    /// What to write.
    pub buffer: Buffer,
    /// How much of it is durable already.
    pub done: usize,
    /// The submitter's name for it.
    pub tag: u64,
}

impl Write {
    /// The bytes that are left, and their offset.
    pub fn remaining(&self) -> (&[u8], u64) {
        (&self.buffer[self.done..], self.offset + self.done as u64)
    }
}

/// Durable writes that run while the caller goes on. They may finish short, and in any order.
/// Dropping the queue waits for them.
pub trait Queue: Send + Sync {
    /// The most writes that may be outstanding.
    fn depth(&self) -> usize;
    /// Starts a write.
    fn submit(&mut self, write: Write) -> io::Result<()>;
    /// A write that has finished, and how many more of its bytes are durable.
    fn reap(&mut self) -> Option<(Write, io::Result<usize>)>;
    /// Says how it writes, for the operator.
    fn describe(&self) -> String;
}
