//! `cargo bench`. Every write is durable, and no value compresses or repeats.

mod leases;
mod log;
mod store;
mod tree;

use std::time::Duration;

use criterion::Criterion;
use tempfile::TempDir;

/// Under `target/`, since the system's temporary directory may be in memory.
fn scratch() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Random bytes to take values from.
struct Noise(Vec<u8>);

impl Noise {
    fn new() -> Self {
        let mut bytes = vec![0; 16 << 20];
        fastrand::fill(&mut bytes);
        Self(bytes)
    }

    fn take(&self, len: usize) -> &[u8] {
        &self.0[fastrand::usize(..self.0.len() - len)..][..len]
    }
}

fn main() {
    let second = Duration::from_secs(1);
    let criterion =
        Criterion::default().sample_size(10).warm_up_time(second / 2).measurement_time(2 * second);
    let (mut criterion, noise) = (criterion.configure_from_args(), Noise::new());
    for bench in [
        log::append,
        log::group_commit,
        log::replay,
        log::tail,
        tree::in_memory,
        leases::in_memory,
        leases::releasing,
        store::writes,
        store::large,
    ] {
        bench(&mut criterion, &noise);
    }
    criterion.final_summary();
}
