//! The times that the tree goes by.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// One reading of both clocks. Timeouts use only the one that never goes back.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// For timeouts.
    pub instant: Instant,
    /// For Stats and TTLs: milliseconds since 1970.
    pub unix_ms: u64,
}

impl Now {
    /// Reads the clocks.
    pub fn read() -> Self {
        Self::at(Instant::now(), SystemTime::now())
    }

    /// From readings that have been taken.
    pub fn at(instant: Instant, date: SystemTime) -> Self {
        let since_1970 = date.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { instant, unix_ms: since_1970.as_millis() as u64 }
    }
}

/// Counts the time for which we could have heard from a session.
///
/// It is read several times a tick. A longer gap is a pause of ours, such as a stalled disk or a
/// frozen machine, and counts as half a tick, so that it is never taken for a client's silence.
pub(super) struct AwakeClock {
    last_reading: Instant,
    awake: Duration,
    longest_gap: Duration,
}

impl AwakeClock {
    pub fn new(now: Instant, tick: Duration) -> Self {
        Self {
            last_reading: now,
            awake: Duration::ZERO,
            longest_gap: (tick / 2).max(Duration::from_millis(10)),
        }
    }

    /// Milliseconds since it was made.
    #[inline]
    pub fn read(&mut self, now: Instant) -> u64 {
        self.awake += now.saturating_duration_since(self.last_reading).min(self.longest_gap);
        self.last_reading = self.last_reading.max(now);
        self.awake.as_millis() as u64
    }

    /// How long it is from the last reading to `millis`.
    pub fn until(&self, millis: u64) -> Duration {
        Duration::from_millis(millis).saturating_sub(self.awake)
    }

    /// When to read it next, so as to see it reach `millis`.
    pub fn next_reading(&self, millis: u64) -> Instant {
        self.last_reading + self.until(millis).min(self.longest_gap / 2)
    }
}
