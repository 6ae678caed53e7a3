//! One connection: its socket, its buffers and their limits.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::IpAddr;
use std::time::Instant;

use mio::event::Event;
use mio::net::TcpStream;
use treering_format::tree::Session;
use treering_tree::Credentials;

use super::bytes::ByteQueue;

/// No more requests are taken while this much is unsent or held.
const CONGESTED_BYTES: usize = 1 << 20;
/// Nor while this many reads are held, since each may have a large reply.
const MAX_HELD_READS: usize = 128;
/// Watch events and some held reads cannot wait, so a client that leaves this much unread is dropped.
const MAX_UNSENT_BYTES: usize = 256 << 20;

pub(super) enum Phase {
    /// Waiting for the first frame, until a deadline.
    Greeting(Instant),
    Serving(Session),
    /// Sending the last replies, until a deadline.
    Closing(Instant),
}

impl Phase {
    pub fn deadline(&self) -> Option<Instant> {
        if let Self::Greeting(deadline) | Self::Closing(deadline) = self {
            Some(*deadline)
        } else {
            None
        }
    }
}

/// A request whose turn to be answered has not come.
pub(super) struct Held {
    /// The zxid that its reply waits for, or `None` if it is a read that has not run.
    pub zxid: Option<u64>,
    /// The length of the reply or the request in `held_bytes`.
    pub len: usize,
    pub since: Instant,
}

pub(super) struct Connection {
    socket: TcpStream,
    pub address: IpAddr,
    pub phase: Phase,
    /// The id of the session that it has or had, or 0.
    pub session: u64,
    /// The zxid that the last of its replies waits or waited for.
    pub last_awaited: u64,
    pub credentials: Credentials,
    /// Requests that have been received and not taken.
    pub input: ByteQueue,
    pub output: ByteQueue,
    pub held: VecDeque<Held>,
    pub held_bytes: ByteQueue,
    pub held_reads: usize,
    /// Whether `input` may start with a whole frame.
    pub has_frames: bool,
    /// Readiness is reported only when it changes, so it is remembered here.
    is_readable: bool,
    is_writable: bool,
    is_hung_up: bool,
    pub is_queued_for_reading: bool,
    pub is_queued_for_sending: bool,
}

impl Connection {
    pub fn new(socket: TcpStream, address: IpAddr, deadline: Instant) -> Self {
        Self {
            socket,
            address,
            phase: Phase::Greeting(deadline),
            session: 0,
            last_awaited: 0,
            credentials: Credentials { address: Some(address), ..Credentials::default() },
            input: ByteQueue::default(),
            output: ByteQueue::default(),
            held: VecDeque::new(),
            held_bytes: ByteQueue::default(),
            held_reads: 0,
            has_frames: false,
            is_readable: false,
            is_writable: true,
            is_hung_up: false,
            is_queued_for_reading: false,
            is_queued_for_sending: false,
        }
    }

    pub fn note_ready(&mut self, event: &Event) {
        self.is_hung_up |= event.is_read_closed() || event.is_error();
        self.is_readable |= event.is_readable() || self.is_hung_up;
        self.is_writable |= event.is_writable() || self.is_hung_up;
    }

    #[inline]
    pub fn is_congested(&self) -> bool {
        self.output.len() + self.held_bytes.len() >= CONGESTED_BYTES
            || self.held_reads >= MAX_HELD_READS
    }

    /// Whether a held read may wait for the client to catch up. It may not if a later write would
    /// then be applied before it.
    #[inline]
    pub fn may_pause_reads(&self, applied: u64) -> bool {
        self.output.len() >= CONGESTED_BYTES && self.last_awaited <= applied
    }

    /// Whether the next held request is a read that was paused, and can go on.
    pub fn has_paused_read(&self) -> bool {
        self.output.len() < CONGESTED_BYTES
            && self.held.front().is_some_and(|held| held.zxid.is_none())
    }

    #[inline]
    pub fn is_overflowing(&self) -> bool {
        self.output.len() > MAX_UNSENT_BYTES
    }

    #[inline]
    pub fn is_taking_requests(&self) -> bool {
        !matches!(self.phase, Phase::Closing(_)) && !self.is_congested()
    }

    pub fn can_take_requests(&self) -> bool {
        (self.is_readable || self.has_frames) && self.is_taking_requests()
    }

    pub fn has_unsent(&self) -> bool {
        !self.output.is_empty()
    }

    pub fn is_drained(&self) -> bool {
        self.output.is_empty() && self.held.is_empty()
    }

    /// Reads once. `None` means that the client will send nothing more.
    pub fn receive(&mut self, buffer: &mut [u8]) -> Option<usize> {
        match self.socket.read(buffer) {
            Ok(count @ 1..) => {
                // A short read of a stream has emptied it (epoll(7)), but has not shown its end.
                self.is_readable = count == buffer.len() || self.is_hung_up;
                Some(count)
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                self.is_readable = error.kind() == ErrorKind::Interrupted;
                Some(0)
            }
            Ok(0) | Err(_) => None,
        }
    }

    /// Sends until the socket is full, and returns how much went.
    pub fn send(&mut self) -> io::Result<usize> {
        let unsent = self.output.len();
        while self.is_writable && self.has_unsent() {
            match self.socket.write(&self.output) {
                Ok(count) => self.output.consume(count),
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.is_writable = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(unsent - self.output.len())
    }
}
