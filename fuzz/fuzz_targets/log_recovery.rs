//! Recovery either refuses and changes nothing, or gives a log that works and recovers again.

#![no_main]

use treering_fuzz::log::{self, DIR, Segment};
use treering_log::sim::{SimDisk, Stepper};
use treering_log::{Contents, Options, Reader, Record, Recovery, Result, Scanner};

libfuzzer_sys::fuzz_target!(|input: (bool, Vec<Segment>)| {
    let (replicated, segments) = input;
    let entries = (0..).map(|n| vec![n as u8; n % 5 * 1000]);
    let files = log::build(&segments, log::identity(Contents::OPAQUE, replicated), entries);
    let stepper = Stepper::new(0);
    let _ = recover(&SimDisk::with_files(0, files), &stepper, replicated);
    stepper.abandon_jobs();
});

fn recover(disk: &SimDisk, stepper: &Stepper, replicated: bool) -> Result<()> {
    let options = |disk| Options { replicated, ..treering_fuzz::options(disk, stepper) };
    let (dir, before) = (options(disk).platform.directory(DIR), disk.files());
    let _ = Scanner::open(&dir).and_then(|mut scanner| {
        while scanner.next_record()?.is_some() {}
        scanner.check_reaches_back()
    });
    for index in [1, 3, 9] {
        let _ = Reader::open(&dir, index).and_then(|mut reader| reader.next_entry().map(drop));
    }
    let recovery = Recovery::begin(DIR, options(disk))
        .and_then(|recovery| recovery.verify().map(|()| recovery));
    assert!(disk.files() == before, "only `finish` changes files");

    let mut writer = recovery?.finish()?;
    let state = *writer.push(&Record::Entry { term: 0, kind: 0, data: b"more" })?;
    writer.drain(stepper.now())?;
    while stepper.run_one() {}
    let rebooted = disk.reboot();
    let again = Recovery::begin(DIR, options(&rebooted)).expect("what was acknowledged recovers");
    assert_eq!(again.state(), state);
    Ok(())
}
