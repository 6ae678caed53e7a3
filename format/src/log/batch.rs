//! The header of a batch: the records of one write.

use super::{LogState, MAX_PAYLOAD};
use crate::Malformed;

/// Stands before each payload. A batch with no records is a *mark*, written only for its voucher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    /// The CRC-32 of the payload as stored.
    pub payload_crc: u32,
    /// The payload's length as stored.
    pub stored_len: u32,
    /// Its length after decompression, or 0 if it is not compressed.
    pub raw_len: u32,
    /// How many records the log had before this batch.
    pub records_before: u64,
    /// The index of the log's last entry before this batch.
    pub index_before: u64,
    /// The *voucher*: this many records were durable when this batch was written.
    pub durable: u64,
}

impl BatchHeader {
    /// The encoded length.
    pub const LEN: usize = 48;

    /// The header for an uncompressed `payload` that follows the state `before`.
    pub fn new(payload: &[u8], before: &LogState, durable: u64) -> Self {
        Self {
            payload_crc: crc32fast::hash(payload),
            stored_len: payload.len() as u32,
            raw_len: 0,
            records_before: before.records,
            index_before: before.last.index,
            durable,
        }
    }

    /// The header as it must stand at `offset` in the segment that has this `salt`.
    pub fn encode(&self, salt: u64, offset: u64) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        let longs = [salt, self.records_before, self.index_before, self.durable];
        bytes[..32].copy_from_slice(longs.map(u64::to_le_bytes).as_flattened());
        let words = [self.stored_len, self.raw_len, self.payload_crc];
        bytes[32..44].copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
        let crc = checksum(&bytes, offset);
        bytes[44..].copy_from_slice(&crc.to_le_bytes());
        bytes
    }

    /// Decodes the header that `bytes` starts with. One from another use of the file, or from
    /// another place in it, does not validate.
    pub fn decode(bytes: &[u8], salt: u64, offset: u64) -> Result<Self, Malformed> {
        let bytes: &[u8; Self::LEN] = bytes.first_chunk().ok_or(Malformed::Truncated)?;
        let long = |n: usize| u64::from_le_bytes(bytes.as_chunks().0[n]);
        let word = |n: usize| u32::from_le_bytes(bytes.as_chunks().0[8 + n]);
        if long(0) != salt {
            return Err(Malformed::Absent("batch header"));
        }
        if word(3) != checksum(bytes, offset) {
            return Err(Malformed::Checksum);
        }
        if word(0).max(word(1)) as usize > MAX_PAYLOAD
            || long(1).max(long(2)).max(long(3)) > LogState::MAX_COUNT
        {
            return Err(Malformed::Invalid("a batch header is out of range"));
        }
        Ok(Self {
            records_before: long(1),
            index_before: long(2),
            durable: long(3),
            stored_len: word(0),
            raw_len: word(1),
            payload_crc: word(2),
        })
    }

    /// Checks the payload that `bytes` starts with, and returns it as stored.
    pub fn payload<'a>(&self, bytes: &'a [u8]) -> Result<&'a [u8], Malformed> {
        let payload = bytes.get(..self.stored_len as usize).ok_or(Malformed::Truncated)?;
        (crc32fast::hash(payload) == self.payload_crc).then_some(payload).ok_or(Malformed::Checksum)
    }
}

fn checksum(header: &[u8; BatchHeader::LEN], offset: u64) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    crc.update(&header[..44]);
    crc.update(&offset.to_le_bytes());
    crc.finalize()
}
