//! Bytes that are added at one end and used up at the other.

use std::ops::Deref;

/// An empty queue keeps this much memory at most.
const KEPT: usize = 128 << 10;
/// One that is nearly empty keeps this much.
const KEPT_IN_USE: usize = 2 << 20;

#[derive(Default)]
pub(crate) struct ByteQueue {
    bytes: Vec<u8>,
    used: usize,
}

impl ByteQueue {
    /// For appending to. What is there already must be left alone.
    #[inline]
    pub fn tail(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    /// The length that it starts with.
    #[inline]
    pub fn next_frame_len(&self) -> Option<usize> {
        self.first_chunk().map(|&prefix| u32::from_be_bytes(prefix) as usize)
    }

    /// The body of the frame that it starts with, if all of that is there.
    #[inline]
    pub fn next_frame(&self) -> Option<&[u8]> {
        self.get(4..4 + self.next_frame_len()?)
    }

    pub fn free_if_empty(&mut self) {
        if self.is_empty() {
            *self = Self::default();
        }
    }

    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.used += count;
        if self.used == self.bytes.len() {
            self.used = 0;
            self.bytes.clear();
            self.bytes.shrink_to(KEPT);
        } else if self.used > KEPT / 8 && self.used > self.bytes.len() / 2 {
            self.bytes.drain(..std::mem::take(&mut self.used));
            self.bytes.shrink_to(KEPT_IN_USE.max(4 * self.bytes.len()));
        }
    }
}

impl Deref for ByteQueue {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[self.used..]
    }
}
