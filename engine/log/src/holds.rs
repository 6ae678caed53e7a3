//! What tailers keep from being purged.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use crate::lock;

#[derive(Default)]
pub(crate) struct Holds(Mutex<Vec<Weak<AtomicU64>>>);

impl Holds {
    /// Keeps the entries from the returned index on, for as long as that lives.
    pub fn take(&self, index: u64) -> Arc<AtomicU64> {
        let hold = Arc::new(AtomicU64::new(index));
        lock(&self.0).push(Arc::downgrade(&hold));
        hold
    }

    /// Runs `purge` with the first entry that is held. No new hold is taken meanwhile.
    pub fn respecting<T>(&self, purge: impl FnOnce(u64) -> T) -> T {
        let mut holds = lock(&self.0);
        holds.retain(|hold| hold.strong_count() > 0);
        let held = holds.iter().filter_map(Weak::upgrade).map(|hold| hold.load(Ordering::Relaxed));
        purge(held.min().unwrap_or(u64::MAX))
    }
}
