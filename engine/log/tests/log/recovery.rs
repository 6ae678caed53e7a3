//! What recovery makes of each thing that it can find.

use treering_format::Malformed;
use treering_format::log::BatchHeader;
use treering_log::sim::{SimDisk, Stepper};
use treering_log::{Damage, Error, Log, Options, Record, Recovery, Result, Scanner, Writer};

use crate::{BLOCK, DIR, on, open, read_all, ring, segment};

/// A writer that does only what it is told, so it writes no mark and compacts nothing by itself.
struct Bench {
    disk: SimDisk,
    stepper: Stepper,
    writer: Writer,
}

impl Bench {
    fn new(segment_entries: u64) -> Result<Self> {
        let (disk, stepper) = (SimDisk::new(0), Stepper::new(0));
        let options = Options { platform: stepper.platform(&disk), segment_entries, ..on(&disk) };
        Ok(Self { writer: Recovery::begin(DIR, options)?.finish()?, disk, stepper })
    }

    fn push(&mut self, data: &[u8]) -> Result<()> {
        self.writer.push(&Record::Entry { term: 0, kind: 0, data }).map(drop)
    }

    fn append_rings(mut self, rings: std::ops::RangeInclusive<u64>) -> Result<Self> {
        for n in rings {
            self.push(&ring(n))?;
            self.writer.flush_and_wait(self.stepper.now())?;
        }
        Ok(self)
    }

    fn close(mut self) -> Result<SimDisk> {
        self.writer.drain(self.stepper.now())?;
        Ok(self.disk.restart())
    }
}

/// The offset of the `n`th batch of a segment whose batches are one block each.
fn batch(n: usize) -> usize {
    (n + 1) * BLOCK
}

/// The damage that opening reports, having changed nothing.
fn refusal(disk: &SimDisk) -> Damage {
    let before = disk.files();
    let Err(Error::Damaged(damage)) = open(disk) else { panic!("the damage went unnoticed") };
    assert!(disk.files() == before, "a refusal changed the files");
    *damage
}

fn rings(last: u64) -> Vec<Vec<u8>> {
    (1..=last).map(ring).collect()
}

#[test]
fn a_newest_segment_with_no_header_or_half_of_one_was_never_used() -> Result<()> {
    for len in [0, 20, 2 * BLOCK] {
        let mut files = Bench::new(u64::MAX)?.append_rings(1..=3)?.close()?.files();
        let mut half_made = files[&segment(1)][..len].to_vec();
        half_made.iter_mut().skip(20).for_each(|byte| *byte = 0);
        files.insert(segment(2), half_made);

        let log = open(&SimDisk::with_files(0, files))?;
        assert_eq!(log.append(&ring(4))?, 4);
        assert_eq!(read_all(&log)?, rings(4));
    }
    Ok(())
}

#[test]
fn the_same_in_a_segment_that_was_used_is_damage() -> Result<()> {
    for (sequence, first) in [(2, 4), (3, 7)] {
        let disk = Bench::new(3)?.append_rings(1..=8)?.close()?;
        disk.tamper(segment(sequence), |file| file.truncate(20));

        let damage = refusal(&disk);
        assert_eq!((damage.file, damage.first), (segment(sequence), Some(first)));
    }
    Ok(())
}

#[test]
fn a_hole_in_an_unsynced_batch_is_a_torn_tail_and_nothing_beyond_it_comes_back() -> Result<()> {
    // The second write was sent while the first was on its way, so it vouches only for the rings.
    let mut bench = Bench::new(u64::MAX)?.append_rings(1..=2)?;
    bench.push(&[0xaa; 10_000])?;
    bench.writer.flush_and_wait(bench.stepper.now())?;
    let header = *Scanner::open(bench.writer.directory())?.header();
    let mut beyond = Vec::new();
    Record::Entry { term: 0, kind: 0, data: b"whole, but beyond the hole" }.encode(&mut beyond);
    let beyond = [
        &BatchHeader::new(&beyond, bench.writer.durable(), 2).encode(header.salt, batch(6) as u64),
        &beyond[..],
    ]
    .concat();
    let disk = bench.disk.restart();
    disk.tamper(segment(1), |file| {
        file[batch(4)..batch(5)].fill(0);
        file[batch(6)..][..beyond.len()].copy_from_slice(&beyond);
    });

    let log = open(&disk)?;
    assert_eq!(read_all(&log)?, rings(2));
    log.append(&[0xbb; 10_000])?;
    drop(log);
    assert_eq!(read_all(&open(&disk.reboot())?)?, [ring(1), ring(2), vec![0xbb; 10_000]]);
    Ok(())
}

#[test]
fn one_flipped_bit_in_an_acknowledged_batch_is_damage_wherever_it_is() -> Result<()> {
    const LENGTH_FIELD: usize = 35;
    for (entry, within) in [(50, 1000), (50, LENGTH_FIELD), (100, 1000), (1, 0)] {
        let disk = Bench::new(u64::MAX)?.append_rings(1..=100)?.close()?;
        disk.tamper(segment(1), |file| file[batch(entry) + within] ^= 0x40);

        let damage = refusal(&disk);
        assert_eq!(damage.fault.map(|(offset, _)| offset), Some(batch(entry) as u64));
        assert_eq!((damage.first, damage.last), (Some(entry as u64), Some(entry as u64)));
    }
    Ok(())
}

#[test]
fn zeroed_blocks_and_a_file_cut_short_are_damage_too() -> Result<()> {
    let zero = |file: &mut Vec<u8>| file[batch(5)..batch(9)].fill(0);
    let cut = |file: &mut Vec<u8>| file.truncate(batch(5));
    for damage in [zero, cut] {
        let disk = Bench::new(u64::MAX)?.append_rings(1..=10)?.close()?;
        disk.tamper(segment(1), damage);
        assert_eq!(refusal(&disk).first, Some(5));
    }
    Ok(())
}

#[test]
fn what_a_recycled_file_held_before_never_replays() -> Result<()> {
    let mut bench = Bench::new(100)?.append_rings(1..=101)?;
    bench.writer.push(&Record::Purge(bench.writer.durable().last))?;
    bench.writer.flush_and_wait(bench.stepper.now())?;
    while bench.stepper.run_one() {}
    let disk = bench.append_rings(102..=203)?.disk.reboot();
    let leftover = &disk.files()[&segment(3)][batch(50)..batch(51)];
    assert!(
        leftover.windows(3000).any(|bytes| bytes == ring(50)),
        "the third segment is the first one's file"
    );

    assert_eq!(read_all(&open(&disk)?)?, (102..=203).map(ring).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn a_missing_segment_is_named_with_its_entries_be_it_first_middle_or_last() -> Result<()> {
    for (sequence, first, last) in [(1, 1, Some(3)), (2, 4, Some(6)), (3, 7, None)] {
        let mut files = Bench::new(3)?.append_rings(1..=8)?.close()?.files();
        files.remove(&segment(sequence));

        let expected = Damage { file: segment(sequence), fault: None, first: Some(first), last };
        assert_eq!(refusal(&SimDisk::with_files(0, files)), expected);
    }
    Ok(())
}

#[test]
fn the_segment_that_a_restart_began_is_missed_too() -> Result<()> {
    let disk = Bench::new(u64::MAX)?.append_rings(1..=3)?.disk.reboot();
    open(&disk)?.append(&ring(4))?;
    let mut files = disk.files();
    files.remove(&segment(2));

    assert_eq!(refusal(&SimDisk::with_files(0, files)).file, segment(2));
    Ok(())
}

#[test]
fn a_segment_from_a_copy_that_went_its_own_way_is_refused() -> Result<()> {
    let original = Bench::new(u64::MAX)?.append_rings(1..=3)?.close()?.files();
    let [mut ours, theirs] = [1, 2].map(|seed| {
        let disk = SimDisk::with_files(seed, original.clone());
        for n in 4..=5 {
            open(&disk).and_then(|log| log.append(&ring(n * seed))).expect("the copy works");
        }
        disk.files()
    });
    ours.insert(segment(3), theirs[&segment(3)].clone());

    let cause = Malformed::Invalid("the segment does not carry on from the one before");
    assert_eq!(refusal(&SimDisk::with_files(0, ours)).fault, Some((0, cause)));
    Ok(())
}

#[test]
fn a_file_from_a_newer_release_is_refused_as_that() -> Result<()> {
    let disk = Bench::new(u64::MAX)?.append_rings(1..=1)?.close()?;
    disk.tamper(segment(1), |file| {
        file[8] = 2;
        let end = 16 + usize::from(file[12]);
        let crc = crc32fast::hash(&file[..end]);
        file[end..end + 4].copy_from_slice(&crc.to_le_bytes());
    });

    let error = Log::open_with(DIR, on(&disk)).err().expect("it is refused").to_string();
    assert_eq!(
        error,
        "/log/000000000001.seg: format version 2 is unknown; this release reads version 1"
    );
    assert!(Scanner::open(&on(&disk).platform.directory(DIR)).is_err());
    Ok(())
}
