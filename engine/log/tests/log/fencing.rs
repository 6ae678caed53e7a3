//! A successor fences a writer that goes on as if nothing had happened.

use treering_format::names::FileName;
use treering_log::disk::{Access, Directory};
use treering_log::sim::{SimDisk, Stepper};
use treering_log::{Error, Options, Platform, Reader, Record, Recovery, Result};

use crate::{DIR, on, open, ring};

fn as_seen_by_another(disk: &SimDisk) -> Directory {
    Platform::with_disk(disk.observer()).directory(DIR)
}

/// Raises the fence, and returns the index of the last entry that is there.
fn take_over(dir: &Directory) -> Result<u64> {
    dir.open(FileName::Fence, Access::CreateNew)?;
    let (mut reader, mut last) = (Reader::open(dir, 1)?, 0);
    while let Some(entry) = reader.next_entry()? {
        last = entry.id.index;
    }
    Ok(last)
}

#[test]
fn wherever_a_writer_is_paused_it_acknowledges_only_what_its_successor_has_read() -> Result<()> {
    for seed in 0..500 {
        let (disk, mut random) = (SimDisk::new(seed), fastrand::Rng::with_seed(seed));
        let stepper = Stepper::new(seed);
        let options =
            Options { segment_bytes: 64 << 10, platform: stepper.platform(&disk), ..on(&disk) };
        // No time passes, so only the look that follows a sync can find the fence.
        let (mut log, now) = (Recovery::begin(DIR, options)?.finish()?, stepper.now());
        let (paused_at, mut cut) = (random.u64(..100), None);

        let Err(error) = (0..).try_for_each(|step| {
            if step == paused_at {
                cut = Some(take_over(&as_seen_by_another(&disk))?);
            }
            match random.u8(..8) {
                0..3 => log.push(&Record::Entry { term: 0, kind: 0, data: &ring(step) }).map(drop),
                3..5 => log.flush(now),
                5..7 => log.reap(now),
                _ => log.flush_and_wait(now),
            }?;
            assert!(cut.is_none_or(|cut| log.durable().last.index <= cut), "seed {seed}");
            Ok(())
        }) else {
            unreachable!("there is no last step")
        };
        assert!(matches!(error, Error::Fenced(_)), "seed {seed}: {error}");
    }
    Ok(())
}

#[test]
fn a_fenced_log_is_opened_only_by_one_who_ignores_the_fence() -> Result<()> {
    let disk = SimDisk::new(1);
    open(&disk)?.append(b"spring")?;
    take_over(&as_seen_by_another(&disk))?;
    assert!(take_over(&as_seen_by_another(&disk)).is_err(), "there is one successor");

    let files = disk.files();
    assert!(matches!(open(&disk), Err(Error::Fenced(_))));
    assert!(disk.files() == files);
    let copy = treering_log::Log::open_with(DIR, Options { ignores_fence: true, ..on(&disk) })?;
    assert_eq!(copy.append(b"summer")?, 2);
    Ok(())
}
