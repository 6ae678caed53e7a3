//! The `treering` binary as its users see it, over loopback and on the command line.
//!
//! The tests in `root` need a loop device and those in `status_page` Chromium, so they run with `--ignored`.

mod admin;
mod backups;
mod bench;
mod browser;
mod client;
mod cluster;
mod coordinator;
mod crashes;
mod ensemble;
mod failover;
mod failover_pair;
mod failover_rig;
mod federation;
#[path = "../forge/mod.rs"]
mod forge;
mod harness;
mod hdfs;
mod leases;
mod logging;
mod migrating;
mod pressure;
mod protocol;
mod proxy;
mod quotas;
mod restoring;
mod root;
mod routing;
mod routing_model;
mod routing_security;
mod routing_sessions;
mod security;
mod serving;
mod shell;
mod standby;
mod standby_checkpoints;
mod standby_promotion;
mod standby_rig;
mod status_page;
mod tools;
mod tools_rig;
mod words;
