//! Every byte layout of treering, with no I/O, threads or clock.
//!
//! Decoders take bytes that may be damaged or hostile. They never panic, and never allocate from a
//! length that has not been checked against a limit. `docs/formats.md` describes the stored layouts.
//!
//! The stored bytes are stable from release to release. This crate's items are not, unless
//! `treering-log` or `treering-store` exports them too.
//!
//! A batch of the log validates only where it was written, and only as it was written:
//!
//! ```
//! use treering_format::Malformed;
//! use treering_format::log::{BatchHeader, LogState};
//!
//! let (salt, offset) = (0x5eed, 4096);
//! let stored = BatchHeader::new(b"spring", &LogState::default(), 0).encode(salt, offset);
//!
//! let header = BatchHeader::decode(&stored, salt, offset)?;
//! assert_eq!(header.payload(b"spring")?, b"spring");
//! assert_eq!(header.payload(b"string"), Err(Malformed::Checksum));
//! assert!(BatchHeader::decode(&stored, salt, 2 * offset).is_err());
//! # Ok::<(), Malformed>(())
//! ```

pub mod backup;
mod codec;
pub mod compress;
mod envelope;
#[doc(hidden)]
pub mod foreign;
pub mod log;
pub mod names;
pub mod origin;
pub mod quorum;
pub mod snapshot;
pub mod standby;
pub mod tree;
pub mod wire;

pub use codec::Sequence;

/// The version of the segment and snapshot layouts that this release reads and writes.
pub const VERSION: u32 = 1;

/// Why some bytes could not be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    /// They end too soon.
    #[error("the data ends too soon")]
    Truncated,
    /// They do not match their checksum.
    #[error("bad checksum")]
    Checksum,
    /// They do not start as the expected structure does.
    #[error("no {0} is there")]
    Absent(&'static str),
    /// They are whole, but in a format version that this release does not know.
    #[error("format version {0} is unknown; this release reads version {VERSION}")]
    Version(u32),
    /// They break the rule that is named.
    #[error("{0}")]
    Invalid(&'static str),
}
