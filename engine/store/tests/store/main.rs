//! The store as its users see it.

mod counters;
#[path = "../../../../tests/forge/mod.rs"]
mod forge;
mod fuzzy;
mod importing;
mod leases;
#[path = "../../../../tests/patience.rs"]
mod patience;
mod repairing;
mod snapshots;
mod tree;

use treering_store::log::Platform;
use treering_store::log::sim::SimDisk;
use treering_store::tree::{Timing, Tree, TreeStore};
use treering_store::{Options, Result, log};

use patience::{PATIENCE, eventually};

const DIR: &str = "/data";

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
