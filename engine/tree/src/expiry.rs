//! When silent sessions end. The holders of leases are timed in the same way.
//!
//! Deadlines are rounded up to a tick, so a busy session changes its bucket once a tick at most,
//! and a session never ends early.

use std::collections::BTreeSet;
use std::hash::Hash;

use hashbrown::HashMap;

/// Sessions by deadline. Times are milliseconds on any clock that never goes back.
pub struct Expiry<Id = u64> {
    tick_ms: u64,
    deadlines: HashMap<Id, u64>,
    buckets: BTreeSet<(u64, Id)>,
}

impl<Id: Clone + Ord + Hash> Expiry<Id> {
    /// No sessions, with buckets that are `tick_ms` wide.
    pub fn new(tick_ms: u64) -> Self {
        Self { tick_ms: tick_ms.max(1), deadlines: HashMap::new(), buckets: BTreeSet::new() }
    }

    /// Gives `session` until `timeout_ms` after `now`.
    #[inline]
    pub fn touch(&mut self, session: Id, timeout_ms: u32, now: u64) {
        let deadline = ((now + u64::from(timeout_ms)) / self.tick_ms + 1) * self.tick_ms;
        let old = self.deadlines.insert(session.clone(), deadline);
        if old != Some(deadline) {
            old.map(|old| self.buckets.remove(&(old, session.clone())));
            self.buckets.insert((deadline, session));
        }
    }

    /// Stops tracking `session`.
    pub fn forget(&mut self, session: Id) {
        self.deadlines.remove(&session).map(|deadline| self.buckets.remove(&(deadline, session)));
    }

    /// Each deadline and whose it is, the earliest first.
    pub fn deadlines(&self) -> impl Iterator<Item = (u64, Id)> {
        self.buckets.iter().cloned()
    }

    /// The earliest deadline, and whose it is.
    pub fn earliest(&self) -> Option<(u64, Id)> {
        self.buckets.first().cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_ends_within_a_tick_after_its_timeout_and_never_before() {
        let mut expiry = Expiry::new(100);
        expiry.touch(7, 400, 1_030);
        assert_eq!(expiry.earliest(), Some((1_500, 7)));

        expiry.touch(8, 400, 1_100);
        expiry.touch(7, 400, 1_250);
        assert_eq!(expiry.earliest(), Some((1_600, 8)));

        expiry.forget(8);
        assert_eq!(expiry.earliest(), Some((1_700, 7)));
    }
}
