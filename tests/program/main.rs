//! The `treering` binary as its users see it, over loopback and on the command line.
//!
//! The tests in `root` need a loop device, and run with `--ignored`.

mod client;
mod crashes;
mod harness;
mod pressure;
mod protocol;
mod quotas;
mod root;
mod security;
mod serving;
mod tools;
mod words;
