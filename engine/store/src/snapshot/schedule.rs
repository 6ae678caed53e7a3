//! When the next snapshot is due.

use std::time::{Duration, Instant};

use crate::Options;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// A hold ends when the log is this many times as long as it would otherwise get.
const OVERDUE: u64 = 4;

pub(crate) struct Schedule {
    /// Until then the triggers start no snapshot, since someone else sees to that.
    pub held_until: Option<Instant>,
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
    /// When to try again, and how many tries in a row have failed.
    retry: Option<(Instant, u32)>,
}

impl Schedule {
    pub fn new(options: Options, state_bytes: u64) -> Self {
        let jitter = draw_jitter(&options);
        Self {
            held_until: None,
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
        if let Some((at, _)) = self.retry {
            return Some(at);
        }
        if self.requested || self.bytes / OVERDUE >= self.bytes_limit() {
            return Some(now);
        }
        self.triggered(now).map(|at| at.max(self.held_until.unwrap_or(at)))
    }

    pub fn is_held_back(&mut self, now: Instant) -> bool {
        let is_triggered = self.triggered(now).is_some_and(|at| at <= now);
        is_triggered && !self.is_retrying() && self.due(now) > Some(now)
    }

    pub fn is_retrying(&self) -> bool {
        self.retry.is_some()
    }

    fn bytes_limit(&self) -> u64 {
        self.options.snapshot_bytes.max(self.state_bytes)
    }

    /// When the first of the three triggers is reached.
    fn triggered(&mut self, now: Instant) -> Option<Instant> {
        let lowered = |limit: u64| (limit - limit / 256 * self.jitter).max(1);
        if self.bytes >= lowered(self.bytes_limit())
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

    /// A snapshot from elsewhere covers all but the part `left` of what has been applied.
    pub fn adopted(&mut self, state_bytes: u64, left: impl Fn(u64) -> u64) {
        (self.bytes, self.transactions) = (left(self.bytes), left(self.transactions));
        self.first_change = None;
        self.succeeded(state_bytes);
    }

    pub fn succeeded(&mut self, state_bytes: u64) {
        (self.state_bytes, self.retry) = (state_bytes, None);
    }

    /// Returns how long it will be until the next try.
    pub fn failed(&mut self, now: Instant) -> Duration {
        let failures = self.retry.map_or(1, |(_, failures)| failures.saturating_add(1));
        self.retry = Some((now + retry_pause(failures), failures));
        retry_pause(failures)
    }
}

/// How long to wait after so many tries at a snapshot have failed in a row: 0.5 s, doubling up to 30 s.
pub fn retry_pause(failures: u32) -> Duration {
    LONGEST_RETRY.min(FIRST_RETRY * 2_u32.saturating_pow(failures.saturating_sub(1)))
}

fn draw_jitter(options: &Options) -> u64 {
    (options.log.platform.random)() % 64
}
