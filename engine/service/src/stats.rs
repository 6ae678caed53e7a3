//! Counters for operators.

use std::time::{Duration, Instant};

#[derive(Default)]
pub(crate) struct Stats {
    pub received: u64,
    pub events: u64,
    pub answered: u64,
    /// How long replies have waited for the disk. One that did not wait counts as no time.
    pub waited: Duration,
    pub shortest_wait: Option<Duration>,
    pub longest_wait: Duration,
    /// When a read that did not have to wait was last answered.
    pub last_read: Option<Instant>,
}

impl Stats {
    #[inline]
    pub fn note_answered(&mut self, waited: Duration) {
        self.answered += 1;
        self.waited += waited;
        self.shortest_wait =
            Some(self.shortest_wait.map_or(waited, |shortest| shortest.min(waited)));
        self.longest_wait = self.longest_wait.max(waited);
    }
}
