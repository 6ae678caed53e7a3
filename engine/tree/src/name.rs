//! A child's name in a form that most comparisons settle with no loop, branch or cache miss.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

/// How many of a name's bytes its head holds.
const HEAD: usize = 15;

/// A name that is being looked for.
pub(crate) struct Name<'a> {
    pub bytes: &'a [u8],
    /// Its first bytes, padded, and then their count. With the tail, it sorts as the name does.
    head: u128,
    /// One byte of its hash.
    pub tag: u8,
}

impl<'a> Name<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let head = pad(&bytes[..bytes.len().min(HEAD)]);
        let hash = match bytes.len() {
            ..=HEAD => FixedState::default().hash_one(head),
            _ => FixedState::default().hash_one(bytes),
        };
        Self { bytes, head, tag: (hash >> 56) as u8 }
    }

    #[inline]
    fn tail(&self) -> &'a [u8] {
        self.bytes.get(HEAD..).unwrap_or_default()
    }
}

/// Reads the first and the last word, which overlap, rather than loop over the bytes.
#[inline]
fn pad(head: &[u8]) -> u128 {
    let at = |word: u128, end: usize| word << (8 * (16 - end));
    let len = head.len();
    let bytes = if let Some((&first, &last)) = head.first_chunk::<8>().zip(head.last_chunk()) {
        at(u64::from_be_bytes(first).into(), 8) | at(u64::from_be_bytes(last).into(), len)
    } else if let Some((&first, &last)) = head.first_chunk::<4>().zip(head.last_chunk()) {
        at(u32::from_be_bytes(first).into(), 4) | at(u32::from_be_bytes(last).into(), len)
    } else {
        (1..).zip(head).fold(0, |bytes, (end, &byte)| bytes | at(byte.into(), end))
    };
    bytes | len as u128
}

/// A name that is kept as the start of a range.
pub(crate) struct Bound {
    head: u128,
    tail: Box<[u8]>,
}

impl Bound {
    pub fn new(name: &[u8]) -> Self {
        let name = Name::new(name);
        Self { head: name.head, tail: name.tail().into() }
    }

    #[inline]
    pub fn touch(&self) {
        std::hint::black_box(self.head as u64);
    }

    /// Whether `name` is this one or sorts after it.
    #[inline]
    pub fn admits(&self, name: &Name<'_>) -> bool {
        if self.head == name.head { *self.tail <= *name.tail() } else { self.head < name.head }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_sort_as_their_bytes_do() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut name = || -> Vec<u8> {
            let byte = |random: &mut fastrand::Rng| [0, 0, 0, 0, 0, 0, 1, 255][random.usize(..8)];
            (0..random.usize(..20)).map(|_| byte(&mut random)).collect()
        };
        for _ in 0..50_000 {
            let (bound, other) = (name(), name());
            let admits = Bound::new(&bound).admits(&Name::new(&other));
            assert_eq!(admits, bound <= other, "{bound:?} {other:?}");
        }
    }
}
