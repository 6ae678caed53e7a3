//! How a sleeping thread is told that there is something to do.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::system::Wire;

/// A descriptor that becomes readable when it is rung. Clones share it.
#[derive(Clone, Debug)]
pub struct Bell(Arc<Wire>);

impl Bell {
    /// A silent bell.
    pub fn new() -> io::Result<Self> {
        Wire::new().map(Self::on)
    }

    /// A bell that rings whenever `wire` has something to read.
    pub(super) fn on(wire: Wire) -> Self {
        Self(Arc::new(wire))
    }

    /// Ends the current or the next wait.
    pub fn ring(&self) {
        // It can fail only if the wire is full, and then it is ringing.
        let _ = rustix::io::write(self.0.writing_end(), &1_u64.to_ne_bytes());
    }

    /// Sleeps until the bell rings or the deadline passes, and silences it. It may return early.
    pub fn wait(&self, deadline: Option<Instant>) {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        if poll(&mut [PollFd::new(self, PollFlags::IN)], timeout.as_ref()) != Ok(0) {
            let _ = rustix::io::read(self, &mut [0; 1024]);
        }
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.reading_end()
    }
}
