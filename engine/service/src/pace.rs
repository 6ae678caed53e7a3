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

pub(crate) struct Pace {
    may_block_from: Instant,
    has_spare_core: bool,
    /// The end of the last turn that served clients, and whether it is worth lingering after it.
    served_at: Instant,
    lingers: bool,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        let has_spare_core =
            std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
        Self { may_block_from: now, has_spare_core, served_at: now, lingers: false }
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

    pub fn is_lingering(&self, now: Instant) -> bool {
        self.lingers && now < self.served_at + LINGER
    }
}
