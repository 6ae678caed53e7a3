//! The threads and runtimes beside the loop's.

use std::io;

use tokio::runtime::{Builder, Runtime};

/// Starts a thread that nobody joins. It has to end by itself once the loop has.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(format!("treering-{name}")).spawn(work).map(drop)
}

/// One that runs only on the thread that blocks on it.
pub(crate) fn new_runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}
