//! The stretch of a file that is in memory.
//!
//! Reads start small, which suits a tailer, and double while they go on. Direct I/O has no
//! read-ahead from the kernel, so at full size the next is made on another thread meanwhile.

use std::ops::{Deref, Range};
use std::thread::{self, JoinHandle};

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
    ahead: Option<JoinHandle<Option<Buffer>>>,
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
        let spare = self.slide_to(first_block);
        if !self.holds(offset, len) {
            self.last_read = (2 * self.last_read).clamp(READ.start, READ.end);
            let needed = (offset - first_block) as usize + len;
            (self.start, self.offset) = (0, first_block);
            self.buffer.set_len(needed.max(self.last_read).next_multiple_of(BLOCK));
            let read = file.read(&mut self.buffer, first_block);
            self.buffer.set_len(*read.as_ref().unwrap_or(&0));
            read?;
        }
        // A read that ends inside a block has met the end of the file.
        let is_full = self.len() >= READ.end && self.len().is_multiple_of(BLOCK);
        if is_full && len <= CARRY && file.file.direct_fd().is_some() {
            self.read_ahead(file.clone(), spare.unwrap_or_default());
        }
        Ok(())
    }

    /// Joins what it has from `offset` on with what was read ahead, and returns the old buffer.
    fn slide_to(&mut self, offset: u64) -> Option<Buffer> {
        let ahead = self.ahead.take()?;
        let kept = self.get(offset.checked_sub(self.offset)? as usize..)?;
        let start = CARRY.checked_sub(kept.len())?;
        let mut next = ahead.join().ok()??;
        next[start..CARRY].copy_from_slice(kept);
        (self.start, self.offset) = (start, offset);
        Some(std::mem::replace(&mut self.buffer, next))
    }

    fn read_ahead(&mut self, file: Handle, mut buffer: Buffer) {
        let offset = self.end();
        let read = move || {
            buffer.set_len(CARRY + READ.end);
            let len = file.read(&mut buffer[CARRY..], offset).ok()?;
            buffer.set_len(CARRY + len);
            Some(buffer)
        };
        self.ahead = thread::Builder::new().name("treering-read".into()).spawn(read).ok();
    }
}

impl Deref for Window {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.buffer[self.start..]
    }
}
