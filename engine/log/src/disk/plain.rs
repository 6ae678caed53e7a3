//! Durable writes by `pwrite` and `fdatasync`, on a thread of their own.

use std::io;
use std::thread::{self, JoinHandle};

use crossbeam::channel::{Receiver, Sender, bounded};

use super::{Bell, Queue, Write};

/// One write at a time: what arrives meanwhile shares the next sync, and an error that a sync
/// reports once cannot be another write's.
pub(super) struct PlainQueue {
    reason: String,
    writes: Option<Sender<Write>>,
    finished: Receiver<(Write, io::Result<usize>)>,
    thread: Option<JoinHandle<()>>,
}

impl PlainQueue {
    pub fn new(reason: String, bell: Bell) -> io::Result<Self> {
        let (writes, queued) = bounded::<Write>(1);
        let (finish, finished) = bounded(1);
        let thread = thread::Builder::new().name("treering-sync".into()).spawn(move || {
            for write in queued {
                let (bytes, offset) = write.remaining();
                let written = write.file.write_at(bytes, offset);
                let durable = written.and_then(|count| write.file.sync().map(|()| count));
                let _ = finish.send((write, durable));
                bell.ring();
            }
        })?;
        Ok(Self { reason, writes: Some(writes), finished, thread: Some(thread) })
    }
}

impl Queue for PlainQueue {
    fn depth(&self) -> usize {
        1
    }

    fn submit(&mut self, write: Write) -> io::Result<()> {
        let sent = self.writes.as_ref().and_then(|writes| writes.send(write).ok());
        sent.ok_or_else(|| io::ErrorKind::BrokenPipe.into())
    }

    fn reap(&mut self) -> Option<(Write, io::Result<usize>)> {
        self.finished.try_recv().ok()
    }

    fn describe(&self) -> String {
        format!("plain writes and fdatasync ({})", self.reason)
    }
}

impl Drop for PlainQueue {
    fn drop(&mut self) {
        self.writes = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
