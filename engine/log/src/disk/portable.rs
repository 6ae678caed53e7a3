//! What stands in for `linux/` on any other Unix.
//!
//! Durability needs nothing from here: every write goes the plain way, and is followed by the
//! standard library's `sync_data`, which on macOS is `F_FULLFSYNC`.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use memmap2::Mmap;

use super::{Bell, Queue};

pub const WHY_NOT_DIRECT: &str = "O_DIRECT is used only on Linux";

/// What makes a [`Bell`] readable: a pair of sockets. It never blocks.
#[derive(Debug)]
pub struct Wire {
    reading: UnixStream,
    writing: UnixStream,
}

impl Wire {
    pub fn new() -> io::Result<Self> {
        let (reading, writing) = UnixStream::pair()?;
        reading.set_nonblocking(true)?;
        writing.set_nonblocking(true)?;
        Ok(Self { reading, writing })
    }

    /// There is none, so a tailer polls.
    pub fn watching(_: &Path) -> Option<Self> {
        None
    }

    pub fn reading_end(&self) -> BorrowedFd<'_> {
        self.reading.as_fd()
    }

    pub fn writing_end(&self) -> BorrowedFd<'_> {
        self.writing.as_fd()
    }
}

pub fn ring(_: &Bell) -> io::Result<Box<dyn Queue>> {
    Err(ErrorKind::Unsupported.into())
}

/// NFS checks what it remembers of a directory when that is opened.
pub fn refresh(dir: &Path) -> io::Result<()> {
    File::open(dir).map(drop)
}

/// No blocks are reserved, so a full disk may first show as a write that fails.
pub fn allocate(file: &File, len: u64) -> io::Result<()> {
    if file.metadata()?.len() < len { file.set_len(len) } else { Ok(()) }
}

pub fn deallocate(_: &File, _: Range<u64>) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

/// There is no way to know.
pub fn is_open_only_here(_: &File) -> bool {
    false
}

pub fn bypass_cache(_: &File) -> bool {
    false
}

pub fn evict(_: &File) {}

/// Pages come in when they are touched, so a disk error there is a `SIGBUS`.
pub fn populate(_: &Mmap, _start: usize, _len: usize) -> io::Result<()> {
    Ok(())
}

pub fn release(_: &Mmap, _start: usize, _len: usize) {}
