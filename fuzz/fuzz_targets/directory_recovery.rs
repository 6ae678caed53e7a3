//! A whole data directory is refused with nothing changed, or gives a store that runs.

#![no_main]

use std::time::Duration;

use treering_format::names::FileName;
use treering_format::tree::CONTENTS;
use treering_fuzz::{Files, history, log, snapshot};
use treering_log::sim::{SimDisk, Stepper};
use treering_store::tree::{Keeper, Now, Timing};
use treering_store::{Options, Result};
use treering_tree::Tree;

libfuzzer_sys::fuzz_target!(|input: (
    Vec<log::Segment>,
    Vec<snapshot::Snapshot>,
    Vec<history::Step>
)| {
    let (segments, snapshots, later) = input;
    let (identity, mut tree, mut entries) =
        (log::identity(CONTENTS, false), Tree::default(), Vec::new());
    let mut files = Files::new();
    for snapshot in snapshots.iter().take(3) {
        let bytes = snapshot.build(&identity, &mut tree, &mut entries);
        files.insert(
            format!("/data/snapshots/{}", FileName::Snapshot(entries.len() as u64)).into(),
            bytes,
        );
    }
    entries.extend(later.iter().map(|step| step.entry(&mut tree)));
    files.extend(log::build(&segments, identity, entries.into_iter()));

    let (disk, stepper) = (SimDisk::with_files(0, files.clone()), Stepper::new(0));
    let options = Options {
        log: treering_fuzz::options(&disk, &stepper),
        slice_bytes: 100,
        ..Options::default()
    };
    match Keeper::open(
        "/data",
        options,
        Timing { reap_interval: Duration::ZERO, ..Timing::default() },
    ) {
        Ok(keeper) => _ = run(keeper, &stepper),
        Err(_) => assert!(disk.files() == files, "a refusal changed the files"),
    }
    stepper.abandon_jobs();
});

/// Sessions expire, nodes are reaped, a snapshot is taken and the log is purged.
fn run(mut keeper: Keeper, stepper: &Stepper) -> Result<()> {
    keeper.engine.request_snapshot();
    for unix_ms in 0..20 {
        stepper.advance(Duration::from_secs(1));
        keeper.do_chores(Now { instant: stepper.now(), unix_ms }, drop)?;
        keeper.engine.step(stepper.now(), |_, ()| ())?;
        while stepper.run_one() {}
    }
    Ok(())
}
