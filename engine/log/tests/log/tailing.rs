//! Following a live log.

use std::thread;
use std::time::Duration;

use tempfile::tempdir;
use treering_format::log::{BatchHeader, FIRST_BATCH};
use treering_log::sim::{SimDisk, Stepper};
use treering_log::{
    Error, Log, LogId, Options, Position, Record, Recovery, Result, Scanner, Tailer,
};

use crate::{DIR, PATIENCE, eventually, every_io_path, on, open, ring, segment};

fn next(tailer: &mut Tailer) -> Result<(u64, Vec<u8>)> {
    let entry = tailer.next_entry(PATIENCE)?.expect("an entry comes");
    Ok((entry.id.index, entry.data))
}

fn is_waiting(tailer: &mut Tailer) -> Result<bool> {
    Ok(tailer.next_entry(Duration::ZERO)?.is_none())
}

fn ten_a_segment(disk: &SimDisk) -> Result<Log> {
    let log =
        Log::open_with(DIR, Options { segment_entries: 10, segment_bytes: 100 << 10, ..on(disk) })?;
    (1..=35).try_for_each(|n| log.append(&ring(n)).map(drop))?;
    Ok(log)
}

#[test]
fn tailers_of_both_kinds_follow_a_writer_through_rolls_and_compactions() -> Result<()> {
    let data = |n: u64| if n % 200 < 100 { n.to_string().into_bytes() } else { ring(n) };
    for options in every_io_path() {
        let dir = tempdir().expect("there is a temporary directory");
        let log = Log::open_with(&dir, options.clone())?;
        let tailers = [log.tail(None)?, Tailer::open(&options.platform.directory(&dir), None)?];
        thread::scope(|scope| {
            for mut tailer in tailers {
                scope.spawn(move || {
                    (1..=600).for_each(|n| {
                        assert_eq!(next(&mut tailer).expect("it reads"), (n, data(n)))
                    })
                });
            }
            (1..=600).try_for_each(|n| log.append(&data(n)).map(drop))
        })?;
    }
    Ok(())
}

#[test]
fn a_tailer_that_has_read_far_ahead_still_sees_what_is_written_there_later() -> Result<()> {
    let dir = tempdir().expect("there is a temporary directory");
    let (log, data) = (Log::open(&dir)?, |n: u64| vec![n as u8; 100_000]);
    let directory = Options::default().platform.directory(&dir);
    let mut tailers = [log.tail(None)?, Tailer::open(&directory, None)?];
    for round in [1..=150, 151..=151, 152..=250] {
        round.clone().try_for_each(|n| log.append(&data(n)).map(drop))?;
        for tailer in &mut tailers {
            for n in round.clone() {
                assert!(next(tailer)? == (n, data(n)), "entry {n}");
            }
            assert!(is_waiting(tailer)?);
        }
    }
    Ok(())
}

#[test]
fn an_entry_is_returned_only_once_something_vouches_for_it() -> Result<()> {
    let (disk, stepper) = (SimDisk::new(0), Stepper::new(0));
    let options = Options { platform: stepper.platform(&disk), ..on(&disk) };
    let mut writer = Recovery::begin(DIR, options)?.finish()?;
    let mut tailer = Tailer::open(writer.directory(), None)?;

    writer.push(&Record::Entry { term: 0, kind: 0, data: b"spring" })?;
    writer.flush_and_wait(stepper.now())?;
    assert!(is_waiting(&mut tailer)?, "from the files alone, it might not be durable");

    stepper.advance(Duration::from_millis(2));
    writer.flush(stepper.now())?;
    writer.drain(stepper.now())?;
    assert_eq!(next(&mut tailer)?, (1, b"spring".to_vec()));
    Ok(())
}

#[test]
fn in_a_replicated_log_only_what_the_commit_mark_covers_is_returned() -> Result<()> {
    let log = Log::open_with(DIR, Options { replicated: true, ..on(&SimDisk::new(0)) })?;
    let mut tailer = log.tail(None)?;
    log.submit_record(&Record::Entry { term: 1, kind: 0, data: b"overruled" })?.wait()?;
    assert!(is_waiting(&mut tailer)?);

    log.submit_record(&Record::TruncateAfter(LogId::default()))?;
    log.submit_record(&Record::Entry { term: 2, kind: 0, data: b"committed" })?;
    log.submit_record(&Record::Commit(LogId { term: 2, index: 1 }))?;
    assert_eq!(next(&mut tailer)?, (1, b"committed".to_vec()));
    Ok(())
}

#[test]
fn a_saved_position_resumes_after_a_restart_but_not_in_another_log() -> Result<()> {
    let disk = SimDisk::new(0);
    let log = ten_a_segment(&disk)?;
    let mut tailer = log.tail(None)?;
    (1..=12).try_for_each(|_| next(&mut tailer).map(drop))?;
    let saved = tailer.position();

    assert_eq!(next(&mut open(&disk.reboot())?.tail(Some(saved))?)?, (13, ring(13)));
    assert!(matches!(open(&SimDisk::new(1))?.tail(Some(saved)), Err(Error::OtherHistory { .. })));
    Ok(())
}

#[test]
fn a_hold_keeps_segments_from_a_purge_and_without_one_the_gap_is_named() -> Result<()> {
    let disk = SimDisk::new(0);
    let log = ten_a_segment(&disk)?;
    let mut holding = log.tail(Some(Position { history: log.identity().history, index: 15 }))?;
    holding.hold_back_purging()?;
    let careless = Position { index: 5, ..holding.position() };

    log.purge_through(35)?;
    eventually("the first segment is gone", || !disk.files().contains_key(&segment(1)));
    assert!(matches!(log.tail(Some(careless)), Err(Error::Purged { wanted: 5, first: 11 })));
    (15..=35).try_for_each(|n| next(&mut holding).map(|entry| assert_eq!(entry, (n, ring(n)))))?;

    (36..=41).try_for_each(|n| log.append(&ring(n)).map(drop))?;
    eventually("the segments that were held are gone", || !disk.files().contains_key(&segment(3)));
    Ok(())
}

#[test]
fn a_segment_that_goes_missing_ahead_of_a_tailer_is_named() -> Result<()> {
    let disk = SimDisk::new(0);
    ten_a_segment(&disk)?.close()?;
    let dir = on(&disk).platform.directory(DIR);
    let mut tailer = Tailer::open(&dir, None)?;
    dir.remove(treering_format::names::FileName::Segment(2))?;

    (1..=10).try_for_each(|_| next(&mut tailer).map(drop))?;
    let error = next(&mut tailer).expect_err("it stops").to_string();
    assert!(error.starts_with("/log/000000000002.seg is missing (entries 11 to 20)"), "{error}");
    Ok(())
}

#[test]
fn a_tailer_in_the_writers_process_reads_to_the_end_and_then_hears_of_the_close() -> Result<()> {
    let log = open(&SimDisk::new(0))?;
    let mut tailer = log.tail(None)?;
    log.submit(b"last words")?;
    log.close()?;

    assert_eq!(next(&mut tailer)?.1, b"last words");
    assert!(matches!(tailer.next_entry(PATIENCE), Err(Error::Closed)));
    Ok(())
}

#[test]
fn a_jump_in_the_middle_of_a_segment_is_an_error_and_not_an_endless_loop() -> Result<()> {
    let disk = SimDisk::new(0);
    open(&disk)?.close()?;
    let dir = on(&disk).platform.directory(DIR);
    let (header, mut payload) = (*Scanner::open(&dir)?.header(), Vec::new());
    Record::Purge(LogId { term: 0, index: 9 }).encode(&mut payload);
    let batch = BatchHeader::new(&payload, &header.before, 0).encode(header.salt, FIRST_BATCH);
    disk.tamper(segment(1), |file| {
        _ = file.splice(FIRST_BATCH as usize..FIRST_BATCH as usize, [&batch, &payload[..]].concat())
    });

    let next = Tailer::open(&dir, None)?.next_entry(Duration::ZERO);
    assert!(matches!(next, Err(Error::Purged { wanted: 1, first: 10 })));
    Ok(())
}
