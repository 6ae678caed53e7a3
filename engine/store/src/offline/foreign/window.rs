//! A sliding view of a stream, so that a record is always in one piece.

use std::io::{self, Read};

use treering_log::disk::Handle;

/// Small enough to stay in the processor's cache between being read and being checked.
const READ_BYTES: usize = 256 << 10;

/// Reads a file onwards from an offset.
pub(in crate::offline) struct Sequential(pub Handle, pub u64);

impl Read for Sequential {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.file.read_at(buffer, self.1).inspect(|&count| self.1 += count as u64)
    }
}

pub(in crate::offline) struct Window<R> {
    reader: R,
    buffer: Vec<u8>,
    /// The part of `buffer` that has been read and not consumed.
    start: usize,
    end: usize,
    offset: u64,
}

impl<R: Read> Window<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, buffer: vec![0; READ_BYTES], start: 0, end: 0, offset: 0 }
    }

    /// Where the first byte that has not been consumed is.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The next bytes: at least `len`, or all that are left. Memory grows only as they arrive.
    #[inline]
    pub fn peek(&mut self, len: usize) -> io::Result<&[u8]> {
        if self.end - self.start < len {
            self.refill(len)?;
        }
        Ok(&self.buffer[self.start..self.end])
    }

    /// Consumes `len` of the bytes that have been peeked at.
    #[inline]
    pub fn take(&mut self, len: usize) -> &[u8] {
        (self.start, self.offset) = (self.start + len, self.offset + len as u64);
        &self.buffer[self.start - len..self.start]
    }

    #[cold]
    fn refill(&mut self, len: usize) -> io::Result<()> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        while self.end < len {
            if self.end == self.buffer.len() {
                self.buffer.resize(2 * self.end, 0);
            }
            match self.reader.read(&mut self.buffer[self.end..])? {
                0 => break,
                count => self.end += count,
            }
        }
        Ok(())
    }
}

impl Window<Sequential> {
    /// Moves to `offset`, and forgets what has been read, which may have been written to since.
    pub fn seek(&mut self, offset: u64) {
        (self.start, self.end, self.offset, self.reader.1) = (0, 0, offset, offset);
    }

    /// Goes back a little, within what has been read if that is possible.
    pub fn back_to(&mut self, offset: u64) {
        match self.start.checked_sub((self.offset - offset) as usize) {
            Some(start) => (self.start, self.offset) = (start, offset),
            None => self.seek(offset),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_unknown_length_is_found_in_few_steps() -> io::Result<()> {
        let (mut window, mut len) = (Window::new(io::repeat(7)), 0);
        for _ in 0..5 {
            len = window.peek(len + 1)?.len();
        }
        assert_eq!(len, 16 * READ_BYTES);
        Ok(())
    }
}
