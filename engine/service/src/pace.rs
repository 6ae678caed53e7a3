//! Two ways in which the loop avoids a sleep. Waking takes as long as a request does, so with few
//! clients it is most of their latency.

use std::time::{Duration, Instant};

/// The loop does not block on the disk this soon after a read, since more are likely to come.
const AFTER_READ: Duration = Duration::from_millis(2);
/// After a blocking write that took longer than this, there is none for `BACKOFF` times as long.
const SLOW_WRITE: Duration = Duration::from_micros(500);
const BACKOFF: u32 = 20;
/// How long the loop looks for a lone client's next request before it sleeps.
const LINGER: Duration = Duration::from_micros(60);

/// How long a member looks for the next leg of a write, while at most `RELAY_WRITES` are applied
/// at a time and at most `RELAY_GAP` apart. More keep it busy anyway.
const RELAY_LINGER: Duration = Duration::from_micros(120);
const RELAY_WRITES: u64 = 4;
const RELAY_GAP: Duration = Duration::from_millis(1);

pub(crate) struct Pace {
    may_block_from: Instant,
    has_spare_core: bool,
    /// The end of the last turn that served clients, and whether it is worth lingering after it.
    served_at: Instant,
    lingers: bool,
    /// A member's zxid, when that last moved, and whether it did so soon and by little.
    applied: (u64, Instant, bool),
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        let has_spare_core =
            std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
        Self {
            may_block_from: now,
            has_spare_core,
            served_at: now,
            lingers: false,
            applied: (0, now, false),
        }
    }

    /// Whether a small write should be made on the loop's own thread. While all clients are waiting
    /// for a fast disk, there is nothing else to do meanwhile.
    pub fn may_block(&self, last_read: Option<Instant>, now: Instant) -> bool {
        self.may_block_from <= now && last_read.is_none_or(|read| read + AFTER_READ <= now)
    }

    pub fn note_blocked(&mut self, began: Instant, ended: Instant) {
        if ended - began > SLOW_WRITE {
            self.may_block_from = ended + BACKOFF * (ended - began);
        }
    }

    /// Lingering pays only for one client that sends its next request as soon as it has a reply.
    pub fn note_turn(&mut self, clients: usize, began: Instant, ended: Instant) {
        if clients > 0 {
            self.lingers =
                self.has_spare_core && clients == 1 && began < self.served_at + 2 * LINGER;
            self.served_at = ended;
        }
    }

    /// Until when a member whose tree is at `zxid` lingers.
    pub fn linger_as_member(&mut self, zxid: u64, now: Instant) -> Option<Instant> {
        let (last, at, _) = self.applied;
        let is_recent = now < at + RELAY_GAP;
        if zxid != last {
            self.applied = (zxid, now, is_recent && zxid.wrapping_sub(last) <= RELAY_WRITES);
        }
        (self.has_spare_core && is_recent && self.applied.2).then(|| now + RELAY_LINGER)
    }

    pub fn is_lingering(&self, now: Instant) -> bool {
        self.lingers && now < self.served_at + LINGER
    }
}
