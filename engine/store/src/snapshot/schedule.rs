//! When the next snapshot is due.

use std::time::{Duration, Instant};

use crate::Options;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub(super) struct Schedule {
    options: Options,
    /// What has been applied since the last snapshot began.
    bytes: u64,
    transactions: u64,
    first_change: Option<Instant>,
    /// The size of the state, going by the last snapshot.
    state_bytes: u64,
    /// Each trigger is lowered by this many 256ths, so that members do not all snapshot at once.
    jitter: u64,
    requested: bool,
    retry: Option<(Instant, Duration)>,
}

impl Schedule {
    pub fn new(options: Options, state_bytes: u64) -> Self {
        let jitter = draw_jitter(&options);
        Self {
            options,
            bytes: 0,
            transactions: 0,
            first_change: None,
            state_bytes,
            jitter,
            requested: false,
            retry: None,
        }
    }

    #[inline]
    pub fn note_applied(&mut self, bytes: u64, transactions: u64) {
        self.bytes += bytes;
        self.transactions += transactions;
    }

    pub fn request(&mut self) {
        self.requested = true;
    }

    pub fn due(&mut self, now: Instant) -> Option<Instant> {
        let lowered = |limit: u64| (limit - limit / 256 * self.jitter).max(1);
        if let Some((at, _)) = self.retry {
            return Some(at);
        }
        if self.requested
            || self.bytes >= lowered(self.options.snapshot_bytes.max(self.state_bytes))
            || self.transactions >= lowered(self.options.snapshot_transactions)
        {
            return Some(now);
        }
        let age = self.options.snapshot_age;
        let age = age - age / 256 * self.jitter as u32;
        (self.transactions > 0).then(|| self.first_change.get_or_insert(now).checked_add(age))?
    }

    pub fn started(&mut self) {
        (self.bytes, self.transactions, self.first_change, self.requested) = (0, 0, None, false);
        self.jitter = draw_jitter(&self.options);
    }

    pub fn succeeded(&mut self, state_bytes: u64) {
        (self.state_bytes, self.retry) = (state_bytes, None);
    }

    /// Returns how long it will be until the next try.
    pub fn failed(&mut self, now: Instant) -> Duration {
        let delay = self.retry.map_or(FIRST_RETRY, |(_, delay)| LONGEST_RETRY.min(2 * delay));
        self.retry = Some((now + delay, delay));
        delay
    }
}

fn draw_jitter(options: &Options) -> u64 {
    (options.log.platform.random)() % 64
}
