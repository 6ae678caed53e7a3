//! A log's settings.

use std::time::Duration;

use treering_format::log::Contents;

use crate::{Error, Platform, Result};

/// How a log is kept. A segment is rolled as soon as any of its three limits is reached.
#[derive(Clone)]
pub struct Options {
    /// The size of a segment file, from 32 KiB to 4 GiB. The default is 64 MiB. An entry that is
    /// larger gets a segment of its own size.
    pub segment_bytes: u64,
    /// The most entries in a segment. The default is no limit.
    pub segment_entries: u64,
    /// How long after its first entry a segment is rolled. The default is an hour.
    pub segment_age: Duration,
    /// What the entries hold. Opening a log that holds anything else is refused.
    pub contents: Contents,
    /// Whether this is one member's log under a consensus protocol. A standalone log can become one,
    /// and never goes back.
    pub replicated: bool,
    /// Whether it is opened, and written, even if it is fenced. That is for a standby, whose entries
    /// another log has acknowledged.
    pub ignores_fence: bool,
    /// The disk and the threads to use.
    pub platform: Platform,
}

impl Options {
    /// The least `segment_bytes`.
    pub const MIN_SEGMENT_BYTES: u64 = 32 << 10;
    /// The greatest `segment_bytes`.
    pub const MAX_SEGMENT_BYTES: u64 = 4 << 30;

    pub(crate) fn check(&self) -> Result<()> {
        if !(Self::MIN_SEGMENT_BYTES..=Self::MAX_SEGMENT_BYTES).contains(&self.segment_bytes) {
            return Err(Error::misuse("segment_bytes must be from 32 KiB to 4 GiB"));
        }
        if self.segment_entries == 0 {
            return Err(Error::misuse("segment_entries must be at least 1"));
        }
        Ok(())
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            segment_bytes: 64 << 20,
            segment_entries: u64::MAX,
            segment_age: Duration::from_secs(3600),
            contents: Contents::OPAQUE,
            replicated: false,
            ignores_fence: false,
            platform: Platform::default(),
        }
    }
}
