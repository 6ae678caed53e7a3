//! Who keeps a log busy.

use std::cmp::Reverse;

use hashbrown::HashMap;

/// Counts how often each key is seen, in bounded memory.
///
/// When there are too many, every count is lowered by the median and those that reach 0 are
/// dropped, as Misra and Gries do. So a count is never too high, and too low by at most `error`.
#[derive(Default)]
pub struct Tally {
    counts: HashMap<Vec<u8>, u64>,
    error: u64,
}

impl Tally {
    /// Up to this many keys, the counts are exact.
    const MAX_KEYS: usize = 200_000;

    /// Counts `key` once more.
    pub fn add(&mut self, key: &[u8]) {
        *self.counts.entry_ref(key).or_insert(0) += 1;
        if self.counts.len() > Self::MAX_KEYS {
            let mut counts: Vec<u64> = self.counts.values().copied().collect();
            let median = *counts.select_nth_unstable(Self::MAX_KEYS / 2).1;
            self.counts.retain(|_, count| {
                *count = count.saturating_sub(median);
                *count > 0
            });
            self.error += median;
        }
    }

    /// How much too low a count may be.
    pub fn error(&self) -> u64 {
        self.error
    }

    /// The `count` keys that were seen most, with how often.
    pub fn top(&self, count: usize) -> Vec<(&[u8], u64)> {
        let mut all: Vec<_> = self.counts.iter().map(|(key, &seen)| (&**key, seen)).collect();
        all.sort_unstable_by_key(|&(key, seen)| (Reverse(seen), key));
        all.truncate(count);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_key_stands_out_among_more_keys_than_are_kept() {
        let mut tally = Tally::default();
        for n in 0..3 * Tally::MAX_KEYS {
            tally.add(&n.to_be_bytes());
            (n % 1000 == 0).then(|| tally.add(b"busy"));
        }
        let (key, seen) = tally.top(1)[0];
        assert_eq!(key, b"busy");
        assert!(tally.error() > 0 && (seen..=seen + tally.error()).contains(&600), "{seen}");
        assert!(tally.counts.len() <= Tally::MAX_KEYS);
    }
}
