//! Reading a log, live or not.
//!
//! Segments are compacted and recycled under their readers. So they are read into owned buffers,
//! and opened again by name before anything is called damaged.

pub(crate) mod catalog;
mod reader;
mod scanner;
pub(crate) mod segment;
mod tailer;
mod window;

pub use reader::{Entry, Reader};
pub use scanner::{Scanned, Scanner};
pub use tailer::{Position, Tailer};
