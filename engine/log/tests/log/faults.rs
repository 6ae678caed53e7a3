//! Power cuts, failed calls and full disks.

use std::io::ErrorKind;

use treering_log::sim::{Call, SimDisk};
use treering_log::{Error, Log, Options, Record, Result, Vote};

use crate::{DIR, eventually, on, open, read_all, ring};

fn small(disk: &SimDisk) -> Options {
    Options { segment_bytes: 64 << 10, ..on(disk) }
}

#[test]
fn a_power_cut_the_moment_an_append_returns_keeps_it() -> Result<()> {
    for seed in 0..100 {
        let disk = SimDisk::new(seed);
        let log = Log::open_with(DIR, small(&disk))?;
        log.append(b"spring")?;

        disk.stop_at(Call::Sync, 0);
        assert!(log.append(b"summer").is_err(), "seed {seed}");

        // Nobody was promised summer: it may be whole or absent, never partial.
        let found = read_all(&Log::open_with(DIR, small(&disk.reboot()))?)?;
        assert!(found == [b"spring"] || found == [b"spring", b"summer"], "seed {seed}: {found:?}");
    }
    Ok(())
}

#[test]
fn writes_that_finish_short_or_out_of_order_are_whole_when_acknowledged() -> Result<()> {
    for seed in 0..50 {
        let disk = SimDisk::new(seed);
        let log = open(&disk)?;
        (1..100).try_for_each(|n| log.submit(&ring(n)).map(drop))?;
        log.submit(&ring(100))?.wait()?;

        assert!(
            read_all(&open(&disk.reboot())?)? == (1..=100).map(ring).collect::<Vec<_>>(),
            "seed {seed}"
        );
    }
    Ok(())
}

#[test]
fn a_failed_sync_closes_the_log_and_what_only_the_cache_held_is_written_again() -> Result<()> {
    let mut kept_summer = 0;
    for seed in 0..50 {
        let disk = SimDisk::new(seed);
        Log::open_with(DIR, small(&disk))?.append(b"spring")?;
        let log = Log::open_with(DIR, small(&disk))?;
        eventually("a spare is ready", || {
            disk.files().keys().any(|path| path.to_string_lossy().ends_with("spare"))
        });

        // The fault may strike the preparation of that spare, which the log outlives.
        let failure = std::iter::repeat_with(|| {
            disk.fail_once(Some(Call::Sync), 0, ErrorKind::Other);
            log.append(&ring(0))
        });
        let acknowledged = 1 + failure.take_while(Result::is_ok).count();
        assert!(
            matches!(log.append(b"autumn"), Err(Error::Io { .. })),
            "seed {seed}: the disk works again, but the log is closed"
        );

        let disk = disk.restart();
        let served = read_all(&Log::open_with(DIR, small(&disk))?)?;
        assert_eq!(read_all(&Log::open_with(DIR, small(&disk.reboot()))?)?, served, "seed {seed}");
        kept_summer += served.len() - acknowledged;
    }
    assert!(kept_summer > 0, "no run recovered an entry from the cache");
    Ok(())
}

#[test]
fn nothing_is_acknowledged_on_the_strength_of_a_name_that_was_not_synced() -> Result<()> {
    for seed in 0..200 {
        let disk = SimDisk::new(seed);
        disk.stop_at(Call::SyncDir, seed % 10);
        let log = Log::open_with(DIR, Options { segment_entries: 2, ..small(&disk) });
        let acknowledged =
            log.map_or(0, |log| (1..).take_while(|&n| log.append(&ring(n)).is_ok()).count());

        assert!(
            read_all(&Log::open_with(DIR, small(&disk.reboot()))?)?.len() >= acknowledged,
            "seed {seed}"
        );
    }
    Ok(())
}

#[test]
fn a_full_disk_refuses_entries_keeps_a_reserve_and_resumes_by_itself() -> Result<()> {
    let disk = SimDisk::new(0);
    let log = open(&disk)?;
    disk.set_free_space(Some(0));
    let refusal = (1..).find_map(|n| log.append(&ring(n)).err()).expect("the disk is finite");
    assert!(matches!(refusal, Error::Full(_)), "{refusal}");
    let acknowledged = log.state().last.index;

    // The reserve serves restart after restart.
    drop(log);
    for _ in 0..5 {
        disk.set_free_space(Some(0));
        assert_eq!(read_all(&open(&disk)?)?.len() as u64, acknowledged);
    }
    let log = open(&disk)?;
    eventually("entries are refused again", || log.append(b"").is_err());
    log.purge_through(1)?;

    disk.set_free_space(None);
    eventually("entries are taken again", || log.append(b"").is_ok());
    Ok(())
}

#[test]
fn an_entry_larger_than_the_room_is_refused_and_smaller_ones_go_on() -> Result<()> {
    let disk = SimDisk::new(0);
    disk.set_free_space(Some(20 << 20));
    let log = open(&disk)?;

    assert!(matches!(log.append(&vec![0; 30 << 20]), Err(Error::Full(_))));
    assert_eq!(log.append(b"small")?, 1);
    Ok(())
}

#[test]
fn on_a_full_disk_a_segment_that_is_due_for_a_roll_still_takes_votes() -> Result<()> {
    let disk = SimDisk::new(0);
    let log = Log::open_with(DIR, Options { replicated: true, segment_entries: 1, ..on(&disk) })?;
    disk.set_free_space(Some(0));
    eventually("entries are refused", || {
        log.submit(&[0; 600_000]).and_then(|pending| pending.wait()).is_err()
    });

    log.submit_record(&Record::Vote(Vote { term: 1, candidate: 1, granted: false }))?
        .wait()
        .map(drop)
}
