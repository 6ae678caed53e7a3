//! What only Linux offers. `portable.rs` has the same functions for any other Unix.

mod ring;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use memmap2::{Advice, Mmap, UncheckedAdvice};
use rustix::event::{EventfdFlags, eventfd};
use rustix::fs::{AtFlags, CWD, FallocateFlags, OFlags, StatxFlags, fallocate, inotify};
use rustix::io::{Errno, retry_on_intr};

use super::{Bell, Queue};

pub const WHY_NOT_DIRECT: &str = "the file system refuses O_DIRECT";

/// What makes a [`Bell`] readable: an eventfd, or inotify's events. It never blocks.
#[derive(Debug)]
pub struct Wire(OwnedFd);

impl Wire {
    pub fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    /// One that becomes readable when a file in `dir` changes.
    pub fn watching(dir: &Path) -> Option<Self> {
        use inotify::{CreateFlags, WatchFlags};
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        inotify::add_watch(&events, dir, WatchFlags::MODIFY | WatchFlags::MOVED_TO).ok()?;
        Some(Self(events))
    }

    pub fn reading_end(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    pub fn writing_end(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A queue that writes through io_uring.
pub fn ring(bell: &Bell) -> io::Result<Box<dyn Queue>> {
    Ok(Box::new(ring::RingQueue::new(bell)?))
}

/// NFS remembers that a name is absent until it learns that the directory has changed.
pub fn refresh(dir: &Path) -> io::Result<()> {
    match rustix::fs::statx(CWD, dir, AtFlags::STATX_FORCE_SYNC, StatxFlags::MTIME) {
        Ok(_) | Err(Errno::NOSYS) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub fn allocate(file: &File, len: u64) -> io::Result<()> {
    match retry_on_intr(|| fallocate(file, FallocateFlags::empty(), 0, len)) {
        Err(Errno::OPNOTSUPP) => file.set_len(len),
        allocated => Ok(allocated?),
    }
}

pub fn deallocate(file: &File, range: Range<u64>) -> io::Result<()> {
    let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    Ok(retry_on_intr(|| fallocate(file, punch, range.start, range.end - range.start))?)
}

/// The kernel grants a write lease only on a file that nobody else has open or mapped (fcntl(2)).
#[expect(unsafe_code)]
pub fn is_open_only_here(file: &File) -> bool {
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: the descriptor is open, and these commands take an integer and touch no memory.
    let set =
        |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) } == 0;
    // An `open` during the lease sends us a signal, and the usual one would end the process.
    set(F_SETSIG, libc::SIGURG)
        && set(libc::F_SETLEASE, libc::F_WRLCK)
        && set(libc::F_SETLEASE, libc::F_UNLCK)
}

/// Says whether it could.
pub fn bypass_cache(file: &File) -> bool {
    rustix::fs::fcntl_setfl(file, OFlags::DIRECT).is_ok()
}

pub fn evict(file: &File) {
    let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
}

pub fn populate(map: &Mmap, start: usize, len: usize) -> io::Result<()> {
    match map.advise_range(Advice::PopulateRead, start, len) {
        // Kernels before 5.14 do not know this advice.
        Err(error) if error.kind() != io::ErrorKind::InvalidInput => Err(error),
        _ => Ok(()),
    }
}

#[expect(unsafe_code)]
pub fn release(map: &Mmap, start: usize, len: usize) {
    // SAFETY: the mapping is shared and read-only, so a dropped page comes back unchanged.
    let _ = unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, start, len) };
}
