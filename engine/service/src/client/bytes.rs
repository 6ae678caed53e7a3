//! Bytes that are added at one end and used up at the other.

use std::ops::Deref;

/// An empty queue keeps this much memory at most.
const KEPT: usize = 128 << 10;

#[derive(Default)]
pub(super) struct ByteQueue {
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
    pub fn consume(&mut self, count: usize) {
        self.used += count;
        if self.used == self.bytes.len() {
            self.used = 0;
            self.bytes.clear();
            self.bytes.shrink_to(KEPT);
        } else if self.used > KEPT / 8 && self.used > self.bytes.len() / 2 {
            self.bytes.drain(..std::mem::take(&mut self.used));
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
