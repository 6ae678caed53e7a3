//! Writes the files of ZooKeeper and HDFS for tests and benchmarks, sharing no code with their readers.

// Each user takes only some of it.
#![allow(dead_code)]

pub mod hdfs;
pub mod zookeeper;

/// Big-endian fields, one after another.
#[derive(Clone, Default)]
pub struct Fields(pub Vec<u8>);

impl Fields {
    pub fn raw(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.extend(bytes.as_ref());
        self
    }

    pub fn short(self, short: i16) -> Self {
        self.raw(short.to_be_bytes())
    }

    pub fn int(self, int: i32) -> Self {
        self.raw(int.to_be_bytes())
    }

    pub fn long(self, long: u64) -> Self {
        self.raw(long.to_be_bytes())
    }

    /// After a 32-bit length.
    pub fn bytes(self, bytes: impl AsRef<[u8]>) -> Self {
        self.int(bytes.as_ref().len() as i32).raw(bytes)
    }

    /// After a 16-bit length.
    pub fn string(self, bytes: impl AsRef<[u8]>) -> Self {
        self.short(bytes.as_ref().len() as i16).raw(bytes)
    }
}

pub fn fields() -> Fields {
    Fields::default()
}

/// The time of the transaction `number`: one a second from 2027-01-02T08:40:00Z.
pub fn time_of(number: u64) -> u64 {
    1_798_879_200_000 + 1000 * u64::from(number as u32)
}
