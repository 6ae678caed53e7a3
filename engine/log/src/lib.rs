//! A write-ahead log for opaque entries: group commit, rollover, recovery and a tailer.
//!
//! ```
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # let dir = scratch.path();
//! let log = treering_log::Log::open(dir)?;
//! let first = log.append(b"spring")?; // Durable when it returns.
//! let pending = log.submit(b"summer")?; // Pipelined: wait for it, or await it.
//! pending.wait()?;
//!
//! let mut reader = log.read_from(first)?;
//! while let Some(entry) = reader.next_entry()? {
//!     println!("{}: {}", entry.id.index, entry.data.escape_ascii());
//! }
//! # Ok(())
//! # }
//! ```
//!
//! [`Log`] is shared between threads. A program with an event loop of its own can own a [`Writer`]
//! instead, which has no thread between it and the disk. [`Reader`] and [`Tailer`]
//! need no lock, change nothing, and are safe beside a writer in any process.
//!
//! It is made for Linux. On another Unix it syncs each batch the plain way, with the same promises.
//! That compiles for macOS and FreeBSD, and has never been run on either.
//!
//! What these pages show is the supported API. The crate also exports, hidden from them, what only
//! treering's own server and tools need. That may change in any release.

pub mod disk;
mod error;
mod holds;
mod log;
mod meters;
mod options;
mod platform;
mod progress;
mod read;
pub mod sim;
mod write;

pub use error::{Damage, Error, Result};
pub use log::Log;
pub use options::Options;
pub use platform::{Executor, Job, Platform};
pub use progress::Pending;
pub use read::{Entry, Position, Reader, Tailer};
pub use treering_format::log::{Contents, Identity, LogId, LogState, MAX_ENTRY, Record, Vote};
pub use write::{Recovery, Writer};
#[doc(hidden)]
pub use {
    meters::{Histogram, Meters},
    platform::Worker,
    read::{Scanned, Scanner},
};

/// Takes a lock even if a thread panicked under it. No lock here guards a half-made change.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
