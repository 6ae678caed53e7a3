//! Has a replay fetch ahead only while it is slow. One whose keys stay in the cache would lose by it.

use std::time::{Duration, Instant};

use crate::{StateMachine, transactions};

/// A transaction that takes longer than this is waiting for memory.
const SLOW: Duration = Duration::from_nanos(450);

pub(crate) struct Foresight {
    /// When the last entry was begun, and how many transactions it had.
    last: (Instant, u32),
}

impl Foresight {
    pub fn new() -> Self {
        Self { last: (Instant::now(), 0) }
    }

    /// Call it just before `entry` is applied.
    pub fn look_at(&mut self, entry: &[u8], machine: &impl StateMachine) {
        let (now, txns) = (Instant::now(), || transactions(entry).flatten());
        let (began, count) = std::mem::replace(&mut self.last, (now, txns().count() as u32));
        if now - began > count * SLOW {
            machine.foresee(txns());
        }
    }
}
