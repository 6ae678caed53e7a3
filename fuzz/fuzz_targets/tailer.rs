//! The files change under a tailer in any way. It still returns indexes one by one, or an error.

#![no_main]

use std::time::Duration;

use treering_fuzz::log::{self, DIR, Segment};
use treering_log::disk::{Access, Disk};
use treering_log::sim::{SimDisk, Stepper};
use treering_log::{Contents, Position, Tailer};

/// The log as it stands at one moment, and how many entries are asked for then.
type Version = (Vec<Segment>, u8);

libfuzzer_sys::fuzz_target!(|input: (bool, Option<u8>, [Version; 3])| {
    let (replicated, from, versions) = input;
    let (identity, disk) = (log::identity(Contents::OPAQUE, replicated), SimDisk::new(0));
    let dir = Stepper::new(0).platform(&disk).directory(DIR);
    dir.create().expect("the disk works");
    let (mut position, mut tailer) =
        (from.map(|index| Position { history: identity.history, index: index.into() }), None);

    for (segments, reads) in versions {
        let files = log::build(&segments, identity, (0..).map(|n| vec![n as u8; n % 3 * 100]));
        let gone = disk.files().into_keys().filter(|path| !files.contains_key(path));
        gone.for_each(|path| disk.remove(&path).expect("it is there"));
        for (path, contents) in files {
            disk.open(&path, Access::Create).expect("the disk works");
            disk.tamper(path, |file| *file = contents);
        }
        tailer = tailer.or_else(|| Tailer::open(&dir, position).ok());
        let Some(tailer) = &mut tailer else { continue };
        for _ in 0..reads {
            position = Some(tailer.position());
            let Ok(Some(entry)) = tailer.next_entry(Duration::ZERO) else { break };
            assert_eq!(Some(entry.id.index), position.map(|position| position.index));
        }
    }
});
