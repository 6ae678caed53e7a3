//! Durable writes through io_uring.
//!
//! Each write carries `RWF_DSYNC`, so its completion covers exactly the bytes that it reports, and
//! there is no separate sync to be cancelled or to overtake a short write.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use io_uring::{IoUring, Probe, opcode, types};
use rustix::io::ReadWriteFlags;

use crate::disk::{Bell, Queue, Write};

const DEPTH: usize = 4;

pub(super) struct RingQueue {
    ring: IoUring,
    /// The kernel may read a write's buffer for as long as the write is here.
    slots: [Option<Write>; DEPTH],
}

impl RingQueue {
    pub fn new(bell: &Bell) -> io::Result<Self> {
        let ring = IoUring::new(DEPTH as u32)?;
        let mut probe = Probe::new();
        ring.submitter().register_probe(&mut probe)?;
        if !probe.is_supported(opcode::Write::CODE) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        ring.submitter().register_eventfd(bell.as_fd().as_raw_fd())?;
        // A sandbox may allow making a ring and still forbid entering it.
        ring.submit()?;
        Ok(Self { ring, slots: Default::default() })
    }

    fn enter(&self, completions: usize) -> io::Result<()> {
        loop {
            match self.ring.submit_and_wait(completions) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                entered => return entered.map(drop),
            }
        }
    }
}

impl Queue for RingQueue {
    fn depth(&self) -> usize {
        DEPTH
    }

    #[expect(unsafe_code)]
    fn submit(&mut self, write: Write) -> io::Result<()> {
        let slot =
            self.slots.iter().position(Option::is_none).expect("the caller keeps to the depth");
        let fd = write.file.direct_fd().ok_or(io::ErrorKind::Unsupported)?.as_raw_fd();
        let (bytes, offset) = write.remaining();
        let request = opcode::Write::new(types::Fd(fd), bytes.as_ptr(), bytes.len() as u32)
            .offset(offset)
            .rw_flags(ReadWriteFlags::DSYNC.bits() as i32)
            .build()
            .user_data(slot as u64);
        // SAFETY: the file and the buffer's heap memory belong to `write`, which stays untouched in
        // its slot until its completion is reaped. `drop` waits for that, or leaks it.
        unsafe { self.ring.submission().push(&request) }.map_err(io::Error::other)?;
        self.slots[slot] = Some(write);
        self.enter(0)
    }

    fn reap(&mut self) -> Option<(Write, io::Result<usize>)> {
        let completion = self.ring.completion().next()?;
        let write = self.slots[completion.user_data() as usize].take()?;
        let result = completion.result();
        Some((write, usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))))
    }

    fn describe(&self) -> String {
        "io_uring with O_DIRECT".into()
    }
}

impl Drop for RingQueue {
    fn drop(&mut self) {
        while self.slots.iter().any(Option::is_some) {
            if self.reap().is_none() && self.enter(1).is_err() {
                std::mem::forget(std::mem::take(&mut self.slots));
            }
        }
    }
}
