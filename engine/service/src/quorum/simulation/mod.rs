//! Whole members, from a client's bytes to the disk's, on a simulated network, disk and clock.
//!
//! `SEEDS=n` sets how many runs the random test makes. `SEED=n` replays one, with its messages.

mod client;
mod history;
mod host;
mod random;
mod storage_suite;
mod stories;
mod world;
