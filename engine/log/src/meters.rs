//! What a log measures of itself.

const BUCKETS: usize = 28;

/// How a log's writes have gone since it was opened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Meters {
    /// From the start of each write until it was seen to be durable, in microseconds.
    pub sync_micros: Histogram,
    /// The size of the records in each write that had any.
    pub batch_bytes: Histogram,
}

/// Counts values by the power of two that they reach up to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Histogram {
    counts: [u64; BUCKETS],
    sum: u64,
}

impl Histogram {
    /// Counts `value`.
    #[inline]
    pub fn note(&mut self, value: u64) {
        let power = u64::BITS - value.saturating_sub(1).leading_zeros();
        self.counts[(power as usize).min(BUCKETS - 1)] += 1;
        self.sum = self.sum.wrapping_add(value);
    }

    /// Each bucket's greatest value, which the last has none of, and how many values fell in it.
    pub fn buckets(&self) -> impl Iterator<Item = (Option<u64>, u64)> {
        (0..BUCKETS - 1).map(|power| Some(1 << power)).chain([None]).zip(self.counts)
    }

    /// How many values there were.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// What they add up to.
    pub fn sum(&self) -> u64 {
        self.sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_falls_in_the_first_bucket_that_reaches_it() {
        let mut histogram = Histogram::default();
        [0, 1, 2, 3, 4, 5, 1 << 40].into_iter().for_each(|value| histogram.note(value));

        let used: Vec<_> = histogram.buckets().filter(|&(_, count)| count > 0).collect();
        assert_eq!(used, [(Some(1), 2), (Some(2), 1), (Some(4), 2), (Some(8), 1), (None, 1)]);
    }
}
