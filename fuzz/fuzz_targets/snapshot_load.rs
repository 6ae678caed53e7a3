//! A snapshot is refused, or gives a tree that can be used.

#![no_main]

use treering_format::tree::CONTENTS;
use treering_fuzz::{history, log, snapshot};
use treering_log::disk::{Access, Handle};
use treering_log::sim::SimDisk;
use treering_store::snapshot::Snapshot;
use treering_tree::Tree;

libfuzzer_sys::fuzz_target!(|spec: snapshot::Snapshot| {
    let bytes = spec.build(&log::identity(CONTENTS, false), &mut Tree::default(), &mut Vec::new());
    let disk = SimDisk::with_files(0, [("/snap".into(), bytes)].into());
    let file = Handle::open(&disk, "/snap".into(), Access::Read).expect("it is there");
    if let Ok(mut tree) = Snapshot::open_file(file).and_then(|snapshot| snapshot.load::<Tree>()) {
        history::exercise(&mut tree);
    }
});
