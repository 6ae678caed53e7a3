//! Seeded simulations: random work against a plain model, on a disk that fails anywhere.
//!
//! Each run is one seed, and lives through many crashes. It checks four rules:
//! 1. A write that was acknowledged survives. Any other is wholly there or wholly absent.
//! 2. A snapshot plus replay equals the model, in every field.
//! 3. What a crash leaves behind is handled unattended, and damage is never passed off as that.
//! 4. A refusal names the file, and leaves the files as it found them.
//!
//! `CRASHES=n` sets how many crashes each simulation goes through. `SEED=n` replays one run.

mod leases;
mod log;
mod machine;
mod model;
mod tree;

use std::panic::catch_unwind;
use std::sync::{Mutex, OnceLock};
use std::thread;

const CRASHES_PER_SEED: u64 = 20;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect("the setting is a number"))
}

/// Calls `run` with one seed after another on every core, and says how to replay one that fails.
fn simulate(name: &str, run: fn(u64)) {
    let seeds = match setting("SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..setting("CRASHES").unwrap_or(10_000).div_ceil(CRASHES_PER_SEED),
    };
    let (seeds, failed) = (Mutex::new(seeds), OnceLock::new());
    let next = || seeds.lock().expect("nothing panics under this lock").next();
    let work = || {
        while let Some(seed) = next().filter(|_| failed.get().is_none()) {
            if catch_unwind(|| run(seed)).is_err() {
                failed.get_or_init(|| seed);
            }
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(work)));
    if let Some(seed) = failed.get() {
        panic!("replay with: SEED={seed} cargo test --test simulation {name}");
    }
}

#[test]
fn the_log_keeps_every_acknowledged_record() {
    simulate("the_log", |seed| _ = log::run(seed));
}

#[test]
fn the_tree_keeps_every_acknowledged_write() {
    simulate("the_tree", |seed| _ = tree::run(seed));
}

#[test]
fn a_seed_replays_to_the_same_bytes() {
    for seed in 0..5 {
        assert!(log::run(seed) == log::run(seed), "seed {seed}");
        assert!(tree::run(seed) == tree::run(seed), "seed {seed}");
    }
}
