//! Builds files for the fuzz targets from structured input.
//!
//! Everything is right unless the input says otherwise, and checksums are computed last. So a wrong
//! field or a changed byte reaches the logic behind them. Only `Rot` is left for checksums to find.

#[path = "../../tests/forge/mod.rs"]
pub mod forge;
pub mod history;
pub mod log;
pub mod snapshot;

use std::collections::BTreeMap;
use std::path::PathBuf;

use arbitrary::Arbitrary;
use treering_log::Options;
use treering_log::sim::{SimDisk, Stepper};

pub type Files = BTreeMap<PathBuf, Vec<u8>>;

pub fn options(disk: &SimDisk, stepper: &Stepper) -> Options {
    Options { platform: stepper.platform(disk), segment_bytes: 32 << 10, ..Options::default() }
}

/// The settings for reading `disk` with the offline tools.
pub fn on(disk: &SimDisk) -> treering_store::Options {
    treering_store::Options { log: options(disk, &Stepper::new(0)), ..Default::default() }
}

/// A wrong value for a number.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Wrong {
    By(i8),
    Small(u8),
    NearPowerOfTwo(u8, i8),
}

impl Wrong {
    pub fn of(self, right: u64) -> u64 {
        match self {
            Self::By(delta) => right.wrapping_add_signed(delta.into()),
            Self::Small(value) => value.into(),
            Self::NearPowerOfTwo(power, delta) => 1_u64
                .checked_shl(u32::from(power % 65))
                .unwrap_or(0)
                .wrapping_add_signed(delta.into()),
        }
    }
}

/// Makes one of a structure's numbers wrong.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Tweak(u8, Wrong);

impl Tweak {
    pub fn apply<const N: usize>(tweak: Option<Self>, mut fields: [&mut u64; N]) {
        if let Some(Self(which, wrong)) = tweak {
            let field = &mut fields[usize::from(which) % N];
            **field = wrong.of(**field);
        }
    }
}

/// A change to some bytes.
#[derive(Arbitrary, Clone, Debug)]
pub enum Rot {
    Flip(u16, u8),
    Insert(u16, Vec<u8>),
    Cut(u16),
    Zero(u16, u16),
}

impl Rot {
    pub fn apply(rot: &Option<Self>, bytes: &mut Vec<u8>) {
        let len = bytes.len();
        let place = |at: &u16| usize::from(*at) % len;
        match rot.as_ref().filter(|_| len > 0) {
            Some(Self::Flip(at, bits)) => bytes[place(at)] ^= bits,
            Some(Self::Insert(at, new)) => {
                _ = bytes.splice(place(at)..place(at), new.iter().copied())
            }
            Some(Self::Cut(at)) => bytes.truncate(place(at)),
            Some(Self::Zero(at, count)) => {
                bytes[place(at)..len.min(place(at) + usize::from(*count))].fill(0)
            }
            None => {}
        }
    }
}
