//! The clock by which a lease or a lock is known to be still ours.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The time since the machine started. Unlike `Instant` it counts a suspension, and every process
/// reads the same.
pub fn uptime() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().expect("the clock starts at zero")
}
