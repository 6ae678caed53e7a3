//! Has a replay fetch ahead only while it is slow. One whose keys stay in the cache would lose by it.

use std::time::{Duration, Instant};

use treering_format::snapshot::Framed;

use crate::engine::apply_entry;
use crate::{Malformed, Scope, StateMachine, transactions};

/// A transaction that takes longer than this is waiting for memory.
const SLOW: Duration = Duration::from_nanos(450);
/// What is fetched for this many is still in the nearest caches when they are applied.
const STRIDE: usize = 128;

pub(crate) struct Foresight {
    /// When the last entry was begun, and how many transactions it had.
    last: (Instant, u32),
}

impl Foresight {
    pub fn new() -> Self {
        Self { last: (Instant::now(), 0) }
    }

    /// Applies `entry` a stride at a time, and returns how many transactions it had.
    pub fn apply<M: StateMachine>(
        &mut self,
        machine: &mut M,
        mut entry: &[u8],
        mut on_applied: impl FnMut(&M, M::Output),
    ) -> Result<u64, Malformed> {
        let mut count = 0;
        while !entry.is_empty() {
            let mut txns = Framed::decode_all(entry);
            txns.nth(STRIDE - 1);
            let (stride, rest) = entry.split_at(entry.len() - txns.rest().len());
            entry = rest;
            self.look_at(stride, machine);
            count += apply_entry(machine, stride, Scope::All, &mut on_applied)?;
        }
        Ok(count)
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
