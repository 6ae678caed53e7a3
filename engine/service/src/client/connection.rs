//! One connection: its buffers, and how far ahead of its replies it may get.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use treering_format::tree::Session;
use treering_store::tree::Now;
use treering_tree::Credentials;

use super::bytes::ByteQueue;
use super::pressure::{Footprint, Want};
use super::transport::Transport;
use super::weight;
use crate::auth::Policy;
use crate::auth::sasl::Challenge;
use crate::stats::{Activity, Traffic};
use crate::tls;

/// No more requests are taken while this much is unsent or held.
const CONGESTED_BYTES: usize = 1 << 20;
const PROGRESS_BYTES: usize = 32 << 10;

pub(crate) enum Phase {
    /// Waiting for the first frame, until a deadline.
    Greeting(Instant),
    Serving(Session),
    /// Sending the last replies, until a deadline.
    Closing(Instant),
}

impl Phase {
    pub(crate) fn deadline(&self) -> Option<Instant> {
        if let Self::Greeting(deadline) | Self::Closing(deadline) = self {
            Some(*deadline)
        } else {
            None
        }
    }
}

/// A request whose turn to be answered has not come.
pub(crate) struct Held {
    /// The zxid that its reply waits for, or `None` if it is a read that has not run.
    pub zxid: Option<u64>,
    /// The length of the reply or the request in `held_bytes`.
    pub len: usize,
    pub weight: usize,
    pub since: Instant,
}

pub(crate) struct Connection {
    pub(crate) transport: Transport,
    /// Unlike its number, this is never used again.
    pub(crate) serial: u64,
    pub peer: SocketAddr,
    pub phase: Phase,
    /// The id of the session that it has or had, or 0.
    pub session: u64,
    /// Whether its session has gone on to another member.
    pub(crate) has_moved: bool,
    /// How many of its requests wait for the leader's answer. They come after all that are held.
    pub(crate) unanswered: usize,
    /// The zxid that the last of its replies waits or waited for.
    pub(crate) last_awaited: u64,
    pub credentials: Credentials,
    /// Whether a router has said that it is a client's.
    pub(super) is_routed: bool,
    pub(crate) challenge: Option<Challenge>,
    /// Requests that have been received and not taken.
    pub(crate) input: ByteQueue,
    pub(crate) output: ByteQueue,
    pub(crate) held: VecDeque<Held>,
    pub(crate) held_bytes: ByteQueue,
    pub(crate) held_weight: usize,
    /// Whether `input` may start with a whole frame.
    pub(crate) has_frames: bool,
    /// What its next request waits for.
    pub(crate) wants: Option<Want>,
    pub(crate) footprint: Footprint,
    /// When a request or a fair piece of one last came from it, or a byte went to it.
    pub(crate) progressed: Instant,
    pub(crate) is_queued_for_reading: bool,
    pub(crate) is_queued_for_sending: bool,
    pub traffic: Traffic,
    pub activity: Activity,
}

impl Connection {
    pub(crate) fn new(
        transport: Transport,
        serial: u64,
        peer: SocketAddr,
        deadline: Instant,
        now: Now,
    ) -> Self {
        Self {
            transport,
            peer,
            phase: Phase::Greeting(deadline),
            serial,
            session: 0,
            has_moved: false,
            unanswered: 0,
            last_awaited: 0,
            credentials: Credentials { address: Some(peer.ip()), ..Credentials::default() },
            is_routed: false,
            challenge: None,
            input: ByteQueue::default(),
            output: ByteQueue::default(),
            held: VecDeque::new(),
            held_bytes: ByteQueue::default(),
            held_weight: 0,
            has_frames: false,
            wants: None,
            footprint: Footprint::default(),
            progressed: now.instant,
            is_queued_for_reading: false,
            is_queued_for_sending: false,
            traffic: Traffic::default(),
            activity: Activity { established_ms: now.unix_ms, ..Activity::default() },
        }
    }

    /// Gives it what it has before its first request.
    pub fn identify(&mut self, policy: &Policy) {
        self.credentials.is_super = policy.skips_acls;
        let subject = self.transport.certificate().and_then(tls::subject);
        if let Some(subject) = subject.filter(|subject| !subject.is_empty()) {
            policy.grant(&mut self.credentials, "x509", subject.into());
        }
    }

    /// Whether the last bytes that were added to its input count as progress. A large frame makes
    /// some piece by piece, but not a byte at a time.
    #[inline]
    pub fn is_further_with(&self, received: usize) -> bool {
        let len = self.input.len();
        len / PROGRESS_BYTES > (len - received) / PROGRESS_BYTES
    }

    /// How many of its requests have been taken and not answered.
    pub fn outstanding(&self) -> usize {
        self.held.len() + self.unanswered
    }

    pub fn is_secure(&self) -> bool {
        self.transport.is_secure()
    }

    #[inline]
    pub(crate) fn hold(&mut self, held: Held) {
        self.held_weight += held.weight;
        self.held.push_back(held);
    }

    #[inline]
    pub(crate) fn is_congested(&self) -> bool {
        self.output.len() + self.held_bytes.len() >= CONGESTED_BYTES
            || self.held_weight >= weight::FULL
    }

    /// Whether a held read may wait for the client to catch up. It may not if a later write would
    /// then be applied before it.
    #[inline]
    pub(crate) fn may_pause_reads(&self, applied: u64) -> bool {
        self.output.len() >= CONGESTED_BYTES && self.last_awaited <= applied && self.unanswered == 0
    }

    /// Whether the next held request is a read that was paused, and can go on.
    pub(crate) fn has_paused_read(&self) -> bool {
        self.output.len() < CONGESTED_BYTES
            && self.held.front().is_some_and(|held| held.zxid.is_none())
    }

    #[inline]
    pub fn is_taking_requests(&self) -> bool {
        let is_waiting = match self.wants {
            Some(Want::OwnReplies) => !self.held.is_empty(),
            Some(Want::Answers) => self.unanswered > 0,
            other => other.is_some(),
        };
        !matches!(self.phase, Phase::Closing(_)) && !self.is_congested() && !is_waiting
    }

    pub(crate) fn can_take_requests(&self) -> bool {
        (self.transport.is_readable || self.has_frames) && self.is_taking_requests()
    }

    pub(crate) fn free_empty_buffers(&mut self) {
        [&mut self.input, &mut self.output, &mut self.held_bytes]
            .into_iter()
            .for_each(ByteQueue::free_if_empty);
    }

    pub(crate) fn has_unsent(&self) -> bool {
        !self.output.is_empty() || self.transport.has_unsent()
    }

    pub(crate) fn is_drained(&self) -> bool {
        !self.has_unsent() && self.outstanding() == 0
    }

    /// Sends until the socket is full, and returns how much went.
    #[inline]
    pub(crate) fn send(&mut self, zxid: u64, now: Now) -> io::Result<usize> {
        let sent = self.transport.send(&self.output)?;
        if sent > 0 {
            self.output.consume(sent);
            self.progressed = now.instant;
            (self.activity.replied_ms, self.activity.zxid) = (now.unix_ms, zxid);
        }
        Ok(sent)
    }
}
