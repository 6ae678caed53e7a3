//! The store as its users see it.

mod counters;
#[path = "../../../../tests/forge/mod.rs"]
mod forge;
mod fuzzy;
mod importing;
mod leases;
mod repairing;
mod snapshots;
mod tree;

use std::time::{Duration, Instant};

use treering_store::log::Platform;
use treering_store::log::sim::SimDisk;
use treering_store::tree::{Timing, Tree, TreeStore};
use treering_store::{Options, Result, log};

const DIR: &str = "/data";
/// How long a test waits for something that should come at once.
const PATIENCE: Duration = Duration::from_secs(20);

fn on(disk: &SimDisk) -> Options {
    let platform = Platform::with_disk(disk.clone());
    Options {
        log: log::Options { platform, segment_bytes: 256 << 10, ..Default::default() },
        ..Options::default()
    }
}

fn open(disk: &SimDisk) -> Result<TreeStore> {
    TreeStore::open_with(DIR, on(disk), Timing::default())
}

/// The whole state, in a form that can be compared.
fn image(tree: &Tree) -> Vec<u8> {
    let mut image = Vec::new();
    assert_eq!(tree.capture(b"", usize::MAX, &mut image), None);
    image
}

#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
