//! Warnings about trouble that lasts, which would otherwise come with every try.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// The same complaint is not made again within this long, and nor are more than so many others.
const INTERVAL: Duration = Duration::from_secs(60);
const MOST: usize = 100;

#[derive(Default)]
pub(crate) struct Complaints(BTreeMap<String, Instant>);

impl Complaints {
    pub fn make(&mut self, complaint: String, now: Instant) {
        self.0.retain(|_, made| now < *made + INTERVAL);
        if self.0.len() < MOST && !self.0.contains_key(&complaint) {
            tracing::warn!("{complaint}");
            self.0.insert(complaint, now);
        }
    }

    /// The trouble is over, so it is news if it comes back.
    pub fn forget(&mut self) {
        self.0.clear();
    }
}
