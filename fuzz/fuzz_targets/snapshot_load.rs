//! A snapshot is refused, or gives a tree that can be used. Listing it never panics either.

#![no_main]

use treering_format::tree::CONTENTS;
use treering_fuzz::{history, log, on, snapshot};
use treering_log::disk::{Access, Handle};
use treering_log::sim::SimDisk;
use treering_store::offline::{Error, Source};
use treering_store::snapshot::Snapshot;
use treering_tree::Tree;

libfuzzer_sys::fuzz_target!(|spec: snapshot::Snapshot| {
    let bytes = spec.build(&log::identity(CONTENTS, false), &mut Tree::default(), &mut Vec::new());
    let disk = SimDisk::with_files(0, [("/a.snap".into(), bytes)].into());
    let file = Handle::open(&disk, "/a.snap".into(), Access::Read).expect("it is there");
    if let Ok(mut tree) = Snapshot::open_file(file).and_then(|snapshot| snapshot.load::<Tree>()) {
        history::exercise(&mut tree);
    }
    for top in [&b"/"[..], b"/a/a"] {
        if let Ok(Some(listing)) = Source::open("/a.snap", on(&disk)).and_then(|it| it.listing(top))
        {
            listing.walk(|_| Ok::<_, Error>(())).expect("it has been read once");
        }
    }
});
