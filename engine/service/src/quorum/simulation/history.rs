//! What clients saw of some registers, and whether one order of events explains it.

use std::collections::{BTreeMap, BTreeSet};

use porcupine_rs::{Model, Operation};

/// Each value is written once. A register starts at 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Write(u64),
    Read(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub register: usize,
    pub access: Access,
    pub began: u64,
    /// `None` for a write whose outcome the client never learnt.
    pub ended: Option<u64>,
}

#[derive(Clone)]
struct Register;

impl Model for Register {
    type State = u64;
    type Op = Access;
    type Metadata = ();

    fn init() -> u64 {
        0
    }

    fn step(&held: &u64, access: &Access) -> (bool, u64) {
        match *access {
            Access::Write(value) => (true, value),
            Access::Read(value) => (value == held, held),
        }
    }
}

pub fn is_linearizable(events: &[Event]) -> bool {
    let read =
        |event: &Event| if let Access::Read(value) = event.access { Some(value) } else { None };
    let seen: BTreeSet<u64> = events.iter().filter_map(read).collect();
    let mut registers = BTreeMap::<_, Vec<Operation<Register>>>::new();
    for &Event { register, access, began, ended } in events {
        // One that nobody saw may as well never have happened, and the search is far shorter so.
        if ended.is_some() || matches!(access, Access::Write(value) if seen.contains(&value)) {
            // Within a step, replies are taken before the next requests are sent.
            let (call_time, return_time) =
                (2 * began as i64 + 1, ended.map_or(i64::MAX, |at| 2 * at as i64));
            let operation =
                Operation { client_id: None, call_time, return_time, op: access, metadata: None };
            registers.entry(register).or_default().push(operation);
        }
    }
    registers.values().all(|operations| porcupine_rs::check_operations(operations))
}
