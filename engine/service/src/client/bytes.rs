//! Bytes that are added at one end and used up at the other.

use std::ops::Deref;

use treering_format::wire::split_frame;

/// A queue keeps this much memory until it is freed, since a new page costs more than filling it.
const KEPT: usize = 4 << 20;
/// Fewer used bytes than this are not worth moving the others for.
const SLACK: usize = 16 << 10;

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
        split_frame(self).map(|(body, _)| body)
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
        } else if self.used > SLACK && self.used > self.bytes.len() / 2 {
            self.bytes.drain(..std::mem::take(&mut self.used));
            self.bytes.shrink_to(KEPT.max(4 * self.bytes.len()));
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
