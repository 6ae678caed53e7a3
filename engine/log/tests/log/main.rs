//! The log as its users see it.

mod appending;
mod faults;
mod fencing;
#[path = "../../../../tests/patience.rs"]
mod patience;
mod reading;
mod recovery;
mod tailing;

use std::path::PathBuf;

use treering_log::disk::OsDisk;
use treering_log::sim::SimDisk;
use treering_log::{Log, Options, Platform, Result};

use patience::{PATIENCE, eventually};

const DIR: &str = "/log";
const BLOCK: usize = 4096;

/// Small segments on the real disk, by each way of writing to it.
fn every_io_path() -> [Options; 3] {
    [(true, true), (false, true), (false, false)].map(|(ring, direct)| Options {
        platform: Platform::with_disk(OsDisk { ring, direct }),
        segment_bytes: 256 << 10,
        ..Options::default()
    })
}

fn on(disk: &SimDisk) -> Options {
    Options {
        platform: Platform::with_disk(disk.clone()),
        segment_bytes: 1 << 20,
        ..Options::default()
    }
}

fn open(disk: &SimDisk) -> Result<Log> {
    Log::open_with(DIR, on(disk))
}

fn segment(sequence: u64) -> PathBuf {
    format!("{DIR}/{sequence:012}.seg").into()
}

/// Entry `n` of the tests that need many. It fills most of a block, so it is never compacted.
fn ring(n: u64) -> Vec<u8> {
    let mut data = vec![0; 3000];
    fastrand::Rng::with_seed(n).fill(&mut data);
    data
}

fn read_all(log: &Log) -> Result<Vec<Vec<u8>>> {
    let (mut reader, mut all) = (log.read_from(log.state().purged.index + 1)?, Vec::new());
    while let Some(entry) = reader.next_entry()? {
        all.push(entry.data.to_vec());
    }
    Ok(all)
}
