//! Snapshots that are damaged, missing or cannot be written, and the purging that rests on them.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use treering_store::log::sim::{Call, SimDisk, Stepper};
use treering_store::tree::{Create, Timing, Tree, TreeStore, Zxids};
use treering_store::{Engine, Error, Options, Result, log, snapshot};

use crate::{DIR, eventually, image, on, open};

fn path(index: u64) -> PathBuf {
    format!("{DIR}/snapshots/{index:020}.snap").into()
}

fn snapshots(disk: &SimDisk) -> Vec<u64> {
    snapshot::list(&on(disk).dirs(DIR).snapshots).expect("the directory can be listed")
}

fn segments(disk: &SimDisk) -> Vec<u64> {
    log::Scanner::segments(&on(disk).dirs(DIR).log).expect("the directory can be listed")
}

fn rot(disk: &SimDisk, index: u64) {
    disk.tamper(path(index), |file| {
        let middle = file.len() / 2;
        file[middle] ^= 1;
    });
}

/// Entries 1 to 4 go into the first segment, 5 to 8 into the second, and so on.
fn four_a_segment(disk: &SimDisk, options: Options) -> Result<TreeStore> {
    let log = log::Options { segment_entries: 4, segment_bytes: 64 << 10, ..on(disk).log };
    TreeStore::open_with(DIR, Options { log, ..options }, Timing::default())
}

/// Writes `entries` nodes of one entry each, too large for their segments to be compacted.
fn grow(tree: &TreeStore, entries: usize) -> Result<()> {
    let mut data = [0; 5000];
    (0..entries).try_for_each(|_| {
        fastrand::Rng::with_seed(tree.read(Tree::zxid)).fill(&mut data);
        tree.create("/ring-", &data, Create::PERSISTENT.sequential()).wait().map(drop)
    })
}

/// Grows by ten entries and takes a snapshot, `count` times.
fn with_snapshots(disk: &SimDisk, count: usize, options: Options) -> Result<Vec<u8>> {
    let tree = four_a_segment(disk, options)?;
    (0..count).try_for_each(|_| grow(&tree, 10).and_then(|()| tree.snapshot().map(drop)))?;
    grow(&tree, 1)?;
    Ok(tree.read(image))
}

fn refusal(disk: &SimDisk) -> Error {
    let before = disk.files();
    let error = open(disk).err().expect("the start is refused");
    assert!(disk.files() == before, "a refusal changed the files");
    error
}

#[test]
fn by_default_three_snapshots_are_kept_with_the_log_from_the_oldest_on() -> Result<()> {
    let disk = SimDisk::new(0);
    let state = with_snapshots(&disk, 5, Options::default())?;

    assert_eq!(snapshots(&disk), [30, 40, 50]);
    assert_eq!(segments(&disk)[0], 8, "it straddles entry 30");
    assert_eq!(open(&disk)?.read(image), state);
    Ok(())
}

#[test]
fn snapshots_come_unasked_by_count_by_volume_and_by_age() -> Result<()> {
    let defaults = Options::default;
    for options in [
        Options { snapshot_transactions: 10, ..defaults() },
        Options { snapshot_bytes: 40_000, ..defaults() },
        Options { snapshot_age: Duration::from_millis(20), ..defaults() },
    ] {
        let disk = SimDisk::new(0);
        let tree = four_a_segment(&disk, options)?;
        grow(&tree, 10)?;
        eventually("there is a second snapshot", || snapshots(&disk).len() > 1);
    }
    Ok(())
}

#[test]
fn a_damaged_snapshot_falls_back_to_an_older_one_and_is_replaced() -> Result<()> {
    let disk = SimDisk::new(0);
    let state = with_snapshots(&disk, 5, Options::default())?;
    rot(&disk, 50);
    disk.tamper(path(40), Vec::clear);

    let tree = open(&disk)?;
    assert_eq!(tree.read(image), state);
    eventually("there is a fresh snapshot", || snapshots(&disk).contains(&51));
    Ok(())
}

#[test]
fn with_no_snapshot_a_whole_log_is_replayed_and_a_purged_one_is_refused() -> Result<()> {
    for keep_snapshots in [None, Some(3)] {
        let disk = SimDisk::new(0);
        let state = with_snapshots(&disk, 5, Options { keep_snapshots, ..Options::default() })?;
        snapshots(&disk).into_iter().for_each(|index| disk.tamper(path(index), Vec::clear));
        let mut removed = disk.files();
        removed.retain(|path, _| !path.starts_with("/data/snapshots"));

        for disk in [disk, SimDisk::with_files(0, removed)] {
            match keep_snapshots {
                None => assert_eq!(open(&disk)?.read(image), state),
                Some(_) => {
                    assert!(matches!(refusal(&disk), Error::Gap { wanted: 1, first: 29, .. }))
                }
            }
        }
    }
    Ok(())
}

#[test]
fn a_store_whose_log_is_gone_or_cut_back_does_not_start_from_its_snapshot() -> Result<()> {
    let disk = SimDisk::new(0);
    with_snapshots(&disk, 0, Options::default())?;
    let early = disk.files();
    with_snapshots(&disk, 1, Options::default())?;

    let mut files = disk.files();
    files.retain(|path, _| !path.starts_with("/data/log"));
    assert!(matches!(
        refusal(&SimDisk::with_files(0, files.clone())),
        Error::LogBehind { index: 11, last: None, .. }
    ));
    files.extend(early);
    assert!(matches!(
        refusal(&SimDisk::with_files(0, files)),
        Error::LogBehind { index: 11, last: Some(1), .. }
    ));
    Ok(())
}

#[test]
fn damage_to_the_log_is_told_in_zxids() -> Result<()> {
    let disk = SimDisk::new(0);
    with_snapshots(&disk, 0, Options::default())?;
    grow(&four_a_segment(&disk, Options::default())?, 11)?;
    let mut files = disk.files();
    files.remove(&PathBuf::from("/data/log/000000000003.seg")).expect("it is there");

    let Error::Unreadable { zxids, cause } = refusal(&SimDisk::with_files(0, files)) else {
        panic!("it has no zxids")
    };
    assert_eq!(zxids, Zxids { first: Some(6), last: Some(9) });
    assert!(
        cause.to_string().starts_with("/data/log/000000000003.seg is missing (entries 6 to 9)"),
        "{cause}"
    );
    Ok(())
}

#[test]
fn only_snapshots_that_verify_count_towards_purging() -> Result<()> {
    let disk = SimDisk::new(0);
    with_snapshots(&disk, 4, Options { keep_snapshots: Some(4), ..Options::default() })?;
    let tree = four_a_segment(&disk, Options::default())?;
    [20, 30, 40].into_iter().for_each(|index| rot(&disk, index));

    tree.snapshot()?;
    let state = tree.read(image);
    tree.close()?;
    assert_eq!(snapshots(&disk), [10, 20, 30, 40, 41]);
    assert_eq!(segments(&disk)[0], 3, "it straddles entry 10");

    rot(&disk, 41);
    assert_eq!(open(&disk)?.read(image), state);
    Ok(())
}

#[test]
fn a_snapshot_with_room_for_half_is_an_ordinary_error_and_leaves_nothing_behind() -> Result<()> {
    let disk = SimDisk::new(0);
    let state = with_snapshots(&disk, 2, Options::default())?;
    let tree =
        TreeStore::open_with(DIR, Options { slice_bytes: 10_000, ..on(&disk) }, Timing::default())?;
    eventually("the log has settled", || {
        disk.files().contains_key(&PathBuf::from("/data/log/000000000006.segz"))
    });
    disk.set_free_space(Some(50_000));

    assert!(matches!(tree.snapshot(), Err(Error::Log(error)) if error.is_out_of_space()));
    tree.close()?;
    let left = disk.files().into_keys().filter(|path| path.starts_with("/data/snapshots"));
    assert!(left.eq([path(10), path(20)]), "the oldest has gone to make room");
    assert_eq!(open(&disk.reboot())?.read(image), state);
    Ok(())
}

#[test]
fn a_snapshot_that_fails_is_tried_again_later_and_later_until_it_works() -> Result<()> {
    let (disk, stepper) = (SimDisk::new(0), Stepper::new(0));
    with_snapshots(&disk, 0, Options::default())?;
    let log = log::Options { platform: stepper.platform(&disk), ..on(&disk).log };
    let mut engine = Engine::<Tree>::open(DIR, Options { log, ..Options::default() })?;
    while stepper.run_one() {}
    let settle = |engine: &mut Engine<Tree>| {
        for _ in 0..20 {
            engine.step(stepper.now(), |_, ()| ()).expect("the store goes on");
            while stepper.run_one() {}
        }
        engine.take_snapshot_outcome().map(|outcome| outcome.is_ok())
    };
    settle(&mut engine);
    let behind = engine.checkpoint();

    engine.request_snapshot();
    for backoff in [500, 1000] {
        disk.fail_once(Some(Call::Open), 0, ErrorKind::PermissionDenied);
        assert_eq!(settle(&mut engine), Some(false));
        stepper.advance(Duration::from_millis(backoff - 1));
        assert_eq!((settle(&mut engine), engine.checkpoint()), (None, behind));
        stepper.advance(Duration::from_millis(1));
    }
    assert_eq!(settle(&mut engine), Some(true));
    assert!(behind.unmerged_bytes > 5000);
    assert_eq!(
        engine.checkpoint(),
        snapshot::Checkpoint { since: stepper.now(), unmerged_bytes: 0 }
    );
    Ok(())
}

#[test]
fn the_scrub_answers_rot_with_a_snapshot_that_a_restart_can_use() -> Result<()> {
    for victim in ["/data/log/000000000002.seg".into(), path(0)] {
        let disk = SimDisk::new(0);
        let tree = four_a_segment(
            &disk,
            Options { scrub_interval: Duration::from_millis(10), ..Options::default() },
        )?;
        grow(&tree, 10)?;
        disk.tamper(&victim, |file| {
            *file.iter_mut().take(9000).next_back().expect("it is not empty") ^= 1
        });

        eventually("there is a fresh snapshot", || snapshots(&disk).contains(&10));
        assert_eq!(open(&disk.reboot())?.read(image), tree.read(image));
    }
    Ok(())
}

#[test]
fn a_log_that_is_kept_apart_is_not_taken_over_by_another_data_directory() -> Result<()> {
    let disk = SimDisk::new(0);
    let apart = || Options { log_home: Some("/fast".into()), ..on(&disk) };
    grow(&TreeStore::open_with(DIR, apart(), Timing::default())?, 1)?;

    assert!(matches!(
        TreeStore::open_with("/mistyped", apart(), Timing::default()),
        Err(Error::StrayLog { .. })
    ));
    assert!(matches!(refusal(&disk), Error::LogBehind { last: None, .. }), "nor is it forgotten");
    Ok(())
}

#[test]
fn a_snapshot_that_has_been_checked_does_not_stay_in_memory() -> Result<()> {
    let scratch = tempfile::tempdir().unwrap();
    let (tree, mut bark) = (TreeStore::open(scratch.path())?, vec![0; 300_000]);
    for n in 0..60 {
        fastrand::Rng::with_seed(n).fill(&mut bark);
        tree.create(&format!("/{n}"), &bark, Create::PERSISTENT).wait()?;
    }
    let index = tree.snapshot()?;
    tree.close()?;

    let dirs = Options::default().dirs(scratch.path());
    let snapshot = snapshot::Snapshot::open(&dirs.snapshots, index)?;
    snapshot.verify()?;
    let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
    let (_, ours) = maps.split_once(snapshot.path().to_str().unwrap()).unwrap();
    let resident = ours.lines().find_map(|line| line.strip_prefix("Rss:")?.strip_suffix("kB"));
    assert!(resident.unwrap().trim().parse::<u32>().unwrap() < 500, "{resident:?} kB");
    Ok(())
}
