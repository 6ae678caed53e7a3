//! The stretch of a file that is in memory.
//!
//! Reads start small, which suits a tailer, and double while they go on. Direct I/O has no
//! read-ahead from the kernel, so at full size another thread takes them over and keeps ahead.

use std::ops::{Deref, Range};
use std::thread;

use crossbeam::channel::{Receiver, Sender, bounded};
use treering_format::log::BLOCK;

use crate::Result;
use crate::disk::{Buffer, Handle};

const READ: Range<usize> = 16 << 10..2 << 20;
/// Room before what is read ahead, for the start of a batch that straddles two reads.
const CARRY: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Window {
    buffer: Buffer,
    /// Where in the buffer the bytes start, and where that is in the file.
    start: usize,
    offset: u64,
    last_read: usize,
    /// Reads on from the end of `buffer`. Whatever fails there is read again, and reported then.
    ahead: Option<Ahead>,
}

/// A thread that fills each buffer that it is given with the next part of a file, until this is
/// dropped. It has two, so the disk does not rest while one is handed over.
struct Ahead {
    empty: Sender<Buffer>,
    filled: Receiver<Buffer>,
}

impl Ahead {
    fn start(file: Handle, mut offset: u64) -> Option<Self> {
        let ((empty, to_fill), (to_use, filled)) = (bounded::<Buffer>(2), bounded(2));
        let fill = move |mut buffer: Buffer| {
            buffer.set_len(CARRY + READ.end);
            let len = file.read(&mut buffer[CARRY..], offset).ok()?;
            buffer.set_len(CARRY + len);
            offset += len as u64;
            to_use.send(buffer).ok().filter(|()| len == READ.end)
        };
        let read = move || <[Buffer; 2]>::default().into_iter().chain(to_fill).try_for_each(fill);
        thread::Builder::new().name("treering-read".into()).spawn(read).ok()?;
        Some(Self { empty, filled })
    }
}

impl Window {
    /// Drops what has been read, so that the next bytes come from the file.
    pub fn forget(&mut self) {
        (self.start, self.ahead) = (0, None);
        self.buffer.set_len(0);
    }

    /// Has the next read be a small one.
    pub fn start_small(&mut self) {
        self.last_read = 0;
    }

    /// Holds `len` bytes from `offset`, or as many as there are. Returns its part from `offset` on.
    #[inline]
    pub fn load(&mut self, file: &Handle, offset: u64, len: usize) -> Result<Range<usize>> {
        if !self.holds(offset, len) {
            self.move_to(file, offset, len)?;
        }
        Ok(((offset - self.offset) as usize).min(self.len())..self.len())
    }

    fn holds(&self, offset: u64, len: usize) -> bool {
        self.offset <= offset && offset + len as u64 <= self.end()
    }

    fn end(&self) -> u64 {
        self.offset + self.len() as u64
    }

    fn move_to(&mut self, file: &Handle, offset: u64, len: usize) -> Result<()> {
        let first_block = offset - offset % BLOCK as u64;
        self.ahead = self.slide_to(first_block);
        if !self.holds(offset, len) {
            self.ahead = None;
            // What follows a huge batch may be another, and reading into that would be wasted.
            let doubled = if len > READ.end { 0 } else { 2 * self.last_read };
            self.last_read = doubled.clamp(READ.start, READ.end);
            let needed = (offset - first_block) as usize + len;
            (self.start, self.offset) = (0, first_block);
            self.buffer.set_len(needed.max(self.last_read).next_multiple_of(BLOCK));
            let read = file.read(&mut self.buffer, first_block);
            self.buffer.set_len(*read.as_ref().unwrap_or(&0));
            read?;
        }
        // A read that ends inside a block has met the end of the file.
        let is_full = self.len() >= READ.end && self.len().is_multiple_of(BLOCK);
        if self.ahead.is_none() && is_full && len <= CARRY && file.file.direct_fd().is_some() {
            self.ahead = Ahead::start(file.clone(), self.end());
        }
        Ok(())
    }

    /// Joins what it has from `offset` on with what was read ahead. If it can, that may go on.
    fn slide_to(&mut self, offset: u64) -> Option<Ahead> {
        let ahead = self.ahead.take()?;
        let kept = self.get(offset.checked_sub(self.offset)? as usize..)?;
        let start = CARRY.checked_sub(kept.len())?;
        let mut next = ahead.filled.recv().ok()?;
        next[start..CARRY].copy_from_slice(kept);
        (self.start, self.offset) = (start, offset);
        // A thread that has met the end takes no more, but its last buffer may be still to come.
        let _ = ahead.empty.send(std::mem::replace(&mut self.buffer, next));
        Some(ahead)
    }
}

impl Deref for Window {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.buffer[self.start..]
    }
}
