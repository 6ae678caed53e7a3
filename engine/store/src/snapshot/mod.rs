//! Snapshots: written in slices while transactions go on, and loaded through a memory map.

mod file;
mod incoming;
mod retention;
mod schedule;
mod scrub;
mod snapshotter;
mod writer;

use treering_format::names::FileName;
use treering_log::Result;
use treering_log::disk::Directory;

pub use file::Snapshot;
pub use incoming::Incoming;
pub use schedule::retry_pause;
pub use snapshotter::Checkpoint;
pub(crate) use snapshotter::Snapshotter;
pub(crate) use writer::write_whole;

/// The snapshots in `dir`, oldest first, each by the last entry that it covers.
pub fn list(dir: &Directory) -> Result<Vec<u64>> {
    let index = |name| if let FileName::Snapshot(index) = name { Some(index) } else { None };
    let mut indexes: Vec<u64> = dir.list()?.into_iter().filter_map(index).collect();
    indexes.sort_unstable();
    Ok(indexes)
}
