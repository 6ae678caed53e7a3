//! The log's files. A segment is a header block, a seal block, then batches of records.

mod batch;
mod record;
mod segment;

pub use batch::BatchHeader;
pub use record::{LogId, LogState, Record, Vote};
pub use segment::{Contents, Identity, Seal, SegmentHeader};

/// The unit of writing. No block is written twice in one use of a segment.
pub const BLOCK: usize = 4096;
/// Where a segment's seal is.
pub const SEAL_OFFSET: u64 = BLOCK as u64;
/// Where a segment's first batch is.
pub const FIRST_BATCH: u64 = 2 * BLOCK as u64;
/// The most data in one entry.
pub const MAX_ENTRY: usize = 64 << 20;
/// The largest payload of a batch, compressed or not.
const MAX_PAYLOAD: usize = MAX_ENTRY + (2 << 20);
