//! What all the connections share: the disk's backlog, and memory for requests and replies.
//!
//! When one of these runs short, only the requests that need it wait, in the order in which they
//! came. Pings and small reads go on. A session does not expire while it waits for us, and while
//! memory is short a client that holds some and makes no progress is dropped.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use treering_store::tree::{Keeper, Now};

use super::Clients;
use super::bytes::ByteQueue;
use super::connection::{Connection, Phase};

/// A request or a reply of this size never waits for memory.
const ALLOWANCE: usize = 8 << 10;
/// The buffers for that, which each connection may have each way.
const OWN_BYTES: usize = 4 * ALLOWANCE;
/// What they share beyond their own, each way.
const BUDGET: usize = 128 << 20;
/// Up to this size, they have as much again in reserve, and so do not queue behind large ones.
const MODEST: usize = 128 << 10;
/// Watch events and some held reads cannot wait. So a client is dropped if it has this much unsent,
/// or if all together have four times as much and it is past its allowance.
const MAX_UNSENT: usize = 256 << 20;
/// Past this much for all watches, the client with the most is dropped.
const MAX_WATCH_BYTES: usize = 2 << 30;
/// How long a client may hold memory that is short, and make no progress.
pub(crate) const STALL: Duration = Duration::from_secs(2);
pub(crate) const SWEEP_INTERVAL: Duration = Duration::from_millis(100);

/// What a request can wait for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Want {
    Disk,
    RequestMemory,
    ReplyMemory,
    /// The end of an election.
    Service,
    /// The replies to the requests before it.
    OwnReplies,
    /// The leader's answers to the requests before it.
    Answers,
}

const SHARED: [Want; 4] = [Want::Disk, Want::RequestMemory, Want::ReplyMemory, Want::Service];

/// Memory beyond the allowances.
#[derive(Clone, Copy, Default)]
pub(crate) struct Footprint {
    requests: usize,
    replies: usize,
}

#[derive(Default)]
pub(crate) struct Pressure {
    pub is_electing: bool,
    pub is_uplink_full: bool,
    total: Footprint,
    /// For each of `SHARED`.
    waiting: [VecDeque<usize>; SHARED.len()],
    next_sweep: Option<Instant>,
}

impl Pressure {
    #[inline]
    pub fn lacks(&self, want: Want, keeper: &Keeper) -> bool {
        match want {
            Want::Disk => keeper.engine.is_backlogged() || self.is_uplink_full,
            Want::RequestMemory => self.is_short_for_requests(),
            Want::ReplyMemory => self.is_short_for_replies(),
            Want::Service => self.is_electing,
            Want::OwnReplies | Want::Answers => false,
        }
    }

    #[inline]
    pub fn is_short_for_requests(&self) -> bool {
        self.total.requests > BUDGET
    }

    #[inline]
    pub fn is_short_for_replies(&self) -> bool {
        self.total.replies > BUDGET
    }

    /// Whether some of this memory is of a kind that is short.
    pub fn wants_back(&self, Footprint { requests, replies }: Footprint) -> bool {
        (requests > 0 && self.is_short_for_requests())
            || (replies > 0 && self.is_short_for_replies())
    }

    /// Whether a reply that brings a connection's to `bytes` has to wait.
    pub fn delays_reply(&self, bytes: usize) -> bool {
        must_wait(bytes, self.total.replies)
    }

    pub fn defer(&mut self, id: usize, connection: &mut Connection, want: Want) {
        connection.wants = Some(want);
        if let Some(queue) = self.waiting.get_mut(want as usize) {
            queue.push_back(id);
        }
    }

    /// How much may be read from a connection, or `None` if it has been made to wait.
    #[inline]
    pub fn make_room(&mut self, id: usize, connection: &mut Connection) -> Option<usize> {
        let room = self.room_for_requests(&mut connection.input);
        if room.is_none() {
            self.defer(id, connection, Want::RequestMemory);
        }
        room
    }

    #[inline]
    pub fn room_for_requests(&self, input: &mut ByteQueue) -> Option<usize> {
        room(input, self.total.requests)
    }

    /// For the replies that a router reads.
    pub fn room_for_replies(&self, input: &mut ByteQueue) -> Option<usize> {
        room(input, self.total.replies)
    }

    /// Brings the total up to date with a connection's buffers.
    #[inline]
    pub fn account(&mut self, connection: &mut Connection) {
        let replies = connection.output.capacity() + connection.held_bytes.capacity();
        self.recount(&mut connection.footprint, connection.input.capacity(), replies);
    }

    /// Has `footprint` stand for buffers of these sizes.
    #[inline]
    pub fn recount(&mut self, footprint: &mut Footprint, requests: usize, replies: usize) {
        let [requests, replies] = [requests, replies].map(|all| all.saturating_sub(OWN_BYTES));
        let old = std::mem::replace(footprint, Footprint { requests, replies });
        self.total.requests = self.total.requests + requests - old.requests;
        self.total.replies = self.total.replies + replies - old.replies;
    }

    /// Whether there is a use for the memory of idle buffers.
    #[inline]
    pub fn is_tight(&self) -> bool {
        self.total.requests.max(self.total.replies) > BUDGET / 2
    }

    /// Lets idle buffers go while there is a use for their memory.
    #[inline]
    pub fn settle(&mut self, connection: &mut Connection) {
        if self.is_tight() {
            connection.free_empty_buffers();
        }
        self.account(connection);
    }

    #[inline]
    pub fn cannot_afford(&self, connection: &Connection) -> bool {
        let unsent = connection.output.len();
        unsent > MAX_UNSENT || (unsent > ALLOWANCE && self.total.replies > 4 * MAX_UNSENT)
    }

    /// When to sweep. While anybody holds shared memory, that is now and then.
    pub fn next_sweep(&mut self, now: Instant) -> Option<Instant> {
        if self.bytes() > 0 {
            self.sweep_by(now + STALL);
        }
        self.next_sweep
    }

    /// Says once that a sweep is due.
    pub fn take_sweep(&mut self, now: Instant) -> bool {
        self.next_sweep.take_if(|at| *at <= now).is_some()
    }

    pub fn sweep_by(&mut self, latest: Instant) {
        self.next_sweep = Some(self.next_sweep.map_or(latest, |planned| planned.min(latest)));
    }

    pub fn bytes(&self) -> usize {
        self.total.requests + self.total.replies
    }
}

/// How much may be added to `input`, or `None` if it has to wait. A large frame gets all of its
/// memory or none, so whoever holds some can always go on and give it back.
#[inline]
fn room(input: &mut ByteQueue, in_use: usize) -> Option<usize> {
    let mut lacking = 0;
    if let Some(body) = input.next_frame_len().filter(|_| input.len() >= ALLOWANCE) {
        let len = 4 + body;
        if must_wait(len, in_use) && input.capacity() <= OWN_BYTES {
            return None;
        }
        lacking = len.saturating_sub(input.len());
        input.tail().reserve_exact(lacking + ALLOWANCE);
    }
    Some(if in_use > BUDGET { lacking + ALLOWANCE } else { usize::MAX })
}

fn must_wait(bytes: usize, in_use: usize) -> bool {
    bytes > ALLOWANCE && in_use > if bytes <= MODEST { 2 * BUDGET } else { BUDGET }
}

impl Clients {
    /// Drops a connection that has come to cost too much, and says whether it did.
    #[inline]
    pub(super) fn drop_if_excessive(&mut self, id: usize, now: Instant) -> bool {
        let connection = &mut self.connections[id];
        self.pressure.account(connection);
        let is_excessive = self.pressure.cannot_afford(connection);
        if is_excessive {
            self.drop_because(id, "it does not read what it is sent", now);
        }
        is_excessive
    }

    #[inline]
    pub(super) fn limit_watches(&mut self, now: Instant) {
        while self.watches.bytes() > MAX_WATCH_BYTES
            && let ids = self.connections.iter().map(|(id, _)| id)
            && let Some(most) = ids.max_by_key(|&id| self.watches.bytes_of(id as u32))
        {
            self.drop_because(most, "there are too many watches, and it has the most", now);
        }
    }

    /// Lets those go on whose wait is over, and returns when to come back.
    pub(super) fn relieve(&mut self, keeper: &mut Keeper, now: Now) -> Option<Instant> {
        if self.pressure.take_sweep(now.instant) {
            self.sweep(keeper, now);
        }
        for want in SHARED {
            if self.pressure.lacks(want, keeper) {
                let interval = SWEEP_INTERVAL.min(*self.config.timing.session_timeout.start() / 4);
                self.pressure.sweep_by(now.instant + interval);
                continue;
            }
            while let Some(id) = self.pressure.waiting[want as usize].pop_back() {
                let Some(connection) = self.connections.get_mut(id) else { continue };
                if connection.wants.take_if(|wanted| *wanted == want).is_some() {
                    if !connection.has_unsent() {
                        connection.progressed = now.instant;
                    }
                    // They have waited longest, so they go first.
                    if !std::mem::replace(&mut connection.is_queued_for_reading, true) {
                        self.readable.push_front(id);
                    }
                }
            }
        }
        self.pressure.next_sweep(now.instant)
    }

    /// Frees the buffers that are not in use, keeps waiting sessions alive, and drops stalled clients.
    fn sweep(&mut self, keeper: &mut Keeper, now: Now) {
        let mut stalled = Vec::new();
        for (id, connection) in &mut self.connections {
            connection.free_empty_buffers();
            self.pressure.account(connection);
            let waits_for_us = !connection.has_unsent()
                && (connection.wants.is_some_and(|want| SHARED.contains(&want))
                    || connection.outstanding() > 0);
            match &connection.phase {
                Phase::Serving(session) if waits_for_us => keeper.touch(session, now),
                _ if connection.progressed + STALL <= now.instant => {
                    stalled.push((connection.progressed, id))
                }
                _ => {}
            }
        }
        stalled.sort_unstable();
        for (_, id) in stalled {
            if self.pressure.wants_back(self.connections[id].footprint) {
                self.drop_because(
                    id,
                    "memory is short, and it holds some and is stalled",
                    now.instant,
                );
            }
        }
    }

    fn drop_because(&mut self, id: usize, why: &str, now: Instant) {
        let peer = self.connections[id].peer;
        self.door.complain_of(peer, now, format_args!("is dropped: {why}"));
        self.stats.dropped += 1;
        self.disconnect(id);
    }
}
