//! Writing a log. A record passes through the stage, the committer and the active segment.

mod chain;
pub(crate) mod committer;
mod recovery;
mod spares;
pub(crate) mod stage;
pub(crate) mod upkeep;
mod workshop;
mod writer;

pub use recovery::Recovery;
pub use writer::Writer;
