//! The `treering` binary as its users see it, over loopback and on the command line.
//!
//! The tests in `root` need a loop device, and run with `--ignored`.

mod client;
mod cluster;
mod crashes;
mod ensemble;
#[path = "../forge/mod.rs"]
mod forge;
mod harness;
mod hdfs;
mod leases;
mod migrating;
mod pressure;
mod protocol;
mod quotas;
mod restoring;
mod root;
mod security;
mod serving;
mod tools;
mod words;
