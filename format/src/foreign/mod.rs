//! Other programs' files. All of their fixed-width numbers are big-endian.

pub mod hdfs;
pub mod zookeeper;

use crate::Malformed;

/// The largest record that is read from a foreign file.
pub const MAX_RECORD: usize = 64 << 20;

/// A log file that is a header, numbered and checksummed records back to back, and then padding.
pub trait Framing {
    /// The length of the file's header.
    const HEADER: usize;
    /// How much of a record [`peek`](Self::peek) needs. No record is shorter.
    const PREFIX: usize;

    /// The version in the header that `bytes` starts with.
    fn version(bytes: &[u8]) -> Result<i32, Malformed>;

    /// Whether the records of this version can be read.
    fn is_supported(version: i32) -> bool;

    /// The length and the number of the record that `bytes` starts with, if it could be one.
    fn peek(bytes: &[u8]) -> Option<(usize, u64)>;

    /// Whether all of `record` is one record that matches its checksum.
    fn is_intact(record: &[u8]) -> bool;

    /// Whether the unwritten part of a file may hold this byte.
    fn is_padding(byte: u8) -> bool;

    /// Whether the record `next` may come straight after the record `before`.
    fn follows(before: u64, next: u64) -> bool;
}
