//! Fetching ahead halves the time for keys that are out of the cache, and adds a third for those
//! that are in it. So work goes in strides, both ways are timed, and the quicker is mostly taken.

use std::time::Instant;

/// One stride in this many goes the way that has been slower.
const TRIAL_EVERY: u32 = 32;

/// Decides whether the next stride of some work is fetched ahead.
#[derive(Default)]
pub struct Foresight {
    /// Nanoseconds for an item of late, without fetching and with.
    costs: [u64; 2],
    strides: u32,
    current: Option<Stride>,
}

struct Stride {
    began: Instant,
    is_fetched: bool,
    items: usize,
}

impl Foresight {
    /// What is fetched for this many items is still in the nearest caches when they have their turn.
    pub const STRIDE: usize = 64;
    /// Work of fewer bytes than this has too few items to gain anything.
    pub const WORTH_IT: usize = 512;

    /// Is called before each item. At the start of a stride it runs `fetch`, if that is likely to pay.
    #[inline]
    pub fn before_item(&mut self, fetch: impl FnOnce()) {
        match &mut self.current {
            Some(stride) if stride.items < Self::STRIDE => stride.items += 1,
            _ => self.before_items(1, fetch),
        }
    }

    /// The same for a stride that is given whole.
    pub(crate) fn before_items(&mut self, items: usize, fetch: impl FnOnce()) {
        self.pause();
        self.strides = self.strides.wrapping_add(1);
        // A near tie is noise, in work that fetching does nothing for.
        let pays = self.costs[1] < self.costs[0] - self.costs[0] / 8;
        let is_fetched = pays != self.strides.is_multiple_of(TRIAL_EVERY);
        self.current = Some(Stride { began: Instant::now(), is_fetched, items });
        if is_fetched {
            fetch();
        }
    }

    /// Is called when no item follows at once. What was fetched in vain counts against fetching.
    #[inline]
    pub fn pause(&mut self) {
        if let Some(Stride { began, is_fetched, items }) = self.current.take() {
            self.note(is_fetched, began.elapsed().as_nanos() as u64 / items.max(1) as u64);
        }
    }

    /// A stride that was interrupted must not count for much.
    fn note(&mut self, fetched: bool, nanos: u64) {
        let ceiling = 2 * self.costs[0].max(self.costs[1]).max(100);
        let cost = &mut self.costs[usize::from(fetched)];
        *cost = (3 * *cost + nanos.min(ceiling)) / 4;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of a thousand strides are fetched, if an item takes these times without and with.
    fn fetched(foresight: &mut Foresight, nanos: [u64; 2]) -> usize {
        let stride = |_: &u32| {
            let mut fetched = false;
            foresight.before_item(|| fetched = true);
            foresight.current = None;
            foresight.note(fetched, nanos[usize::from(fetched)]);
            fetched
        };
        (0..1000).filter(stride).count()
    }

    #[test]
    fn it_follows_the_keys_into_the_cache_and_out_again() {
        let mut foresight = Foresight::default();
        for _ in 0..3 {
            assert!(fetched(&mut foresight, [1500, 700]) > 800);
            assert!(fetched(&mut foresight, [170, 300]) < 400);
        }
    }
}
