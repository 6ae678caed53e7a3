//! Any point can be restored, and any damage repaired with no loss but the one that is announced.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use treering_store::Options;
use treering_store::log::Platform;
use treering_store::log::disk::{Access, Bell, Disk, File, Lock, OsDisk, Queue};
use treering_store::log::sim::SimDisk;
use treering_store::offline::{Depth, Error, Point, Remedy, Source};
use treering_store::tree::{Create, Timing, Tree, TreeStore};

use crate::{DIR, image, on};

/// Grows a tree across several segments and snapshots, and returns its image at each zxid.
fn grow(dir: &Path, mut options: Options, seed: u64) -> Vec<Vec<u8>> {
    (options.log.segment_entries, options.log.segment_bytes) = (6, 64 << 10);
    options.keep_snapshots = None;
    let tree = TreeStore::open_with(dir, options, Timing::default()).unwrap();
    let mut random = fastrand::Rng::with_seed(seed);
    let mut images = vec![tree.read(image)];
    for step in 1..=20 {
        let (path, data) = (format!("/{}", random.u8(..6)), vec![step; random.usize(..3000)]);
        // A refusal takes a zxid too.
        let _ = match random.u8(..4) {
            0 => tree.delete(&path, None).wait(),
            1 => tree.set(&path, &data, None).wait().map(drop),
            _ => tree.create(&path, &data, Create::PERSISTENT).wait().map(drop),
        };
        images.push(tree.read(image));
        if step % 8 == 0 {
            tree.snapshot().unwrap();
        }
    }
    tree.close().unwrap();
    images
}

fn paths(tree: &Tree) -> Vec<Vec<u8>> {
    let mut paths = Vec::new();
    tree.for_each(b"/", |path, node| {
        paths.push([path, node.read().0.unwrap_or_default()].concat())
    });
    paths
}

#[test]
fn the_tree_can_be_rebuilt_as_it_was_at_every_zxid() {
    let disk = SimDisk::new(1);
    let images = grow(DIR.as_ref(), on(&disk), 1);
    let source = Source::open(DIR, on(&disk)).unwrap();
    for (zxid, expected) in (0..).zip(&images) {
        assert!(
            image(&source.state_at(Point::Zxid(zxid)).unwrap().tree) == *expected,
            "zxid {zxid}"
        );
    }
    let report = source.examine(Depth::Full).unwrap();
    assert_eq!((report.compared, report.restorable_from()), (2, Some(0)));
}

#[test]
fn whatever_is_damaged_a_repair_keeps_a_true_state_and_announces_the_rest() {
    let mut remedies = Vec::new();
    for history in 0..5 {
        let whole = SimDisk::new(history);
        let images = grow(DIR.as_ref(), on(&whole), history);
        for seed in 0..150 {
            let (mut random, mut files) = (fastrand::Rng::with_seed(seed), whole.files());
            files.retain(|path, _| !path.to_string_lossy().contains("/."));
            let is_single = random.bool();
            for _ in 0..if is_single { 1 } else { 3 } {
                let victim = random.choice(files.keys()).unwrap().clone();
                let bytes = files.get_mut(&victim).unwrap();
                let written = bytes.iter().rposition(|&byte| byte != 0).unwrap_or(0);
                match (random.u8(..8), random.usize(..=written)) {
                    (0, _) => _ = files.remove(&victim),
                    (1, at) => bytes.truncate(at + 1),
                    (_, at) => bytes[at] ^= 1,
                }
            }
            let (disk, case) =
                (SimDisk::with_files(seed, files), format!("history {history}, seed {seed}"));
            let source = Source::open(DIR, on(&disk)).unwrap();
            let plan = source.plan_repair().expect(&case);
            remedies.push(plan.remedy);
            let Some(state) = &plan.report.recovered else { continue };
            let kept = state.tree.zxid();
            assert!(image(&state.tree) == images[kept as usize], "{case}");
            match plan.report.lost {
                Some(lost) => {
                    assert_eq!(lost.first, Some(kept + 1), "{case}");
                    assert!(lost.last.is_none_or(|last| last == 20), "{case}: {lost}");
                }
                None => assert!(kept == 20 || !is_single, "{case}: {:?}", plan.report.faults),
            }
            if plan.remedy == Remedy::Nothing {
                assert!(crate::open(&SimDisk::with_files(0, disk.files())).is_ok(), "{case}");
            }

            source.repair(Some("/new".as_ref()), |_| Ok::<_, Error>(())).expect(&case);
            let repaired = TreeStore::open_with("/new", on(&disk), Timing::default()).expect(&case);
            assert!(repaired.read(paths) == paths(&state.tree), "{case}");
            assert_eq!(repaired.read(Tree::zxid) > 20, plan.remedy == Remedy::CutHistory, "{case}");
        }
    }
    use Remedy::*;
    assert!(
        [Nothing, SetSnapshotsAside, StartNewLog, CutHistory]
            .iter()
            .all(|one| remedies.contains(one))
    );
}

#[test]
fn a_repair_that_is_interrupted_is_never_served_and_can_be_run_again() {
    for renames in 0.. {
        let scratch = tempfile::tempdir().unwrap();
        let (dir, plain) = (scratch.path(), Options::default());
        grow(dir, plain.clone(), 1);
        let expected = Source::open(dir, plain.clone()).unwrap().state_at(Point::Zxid(18)).unwrap();
        std::fs::remove_file(dir.join("log/000000000004.seg")).unwrap();
        let repair = |options| Source::open(dir, options)?.repair(None, |_| Ok::<_, Error>(()));

        let mut failing = plain.clone();
        failing.log.platform = Platform::with_disk(StopsRenaming(renames.into()));
        let is_finished = repair(failing).is_ok();
        if !is_finished {
            assert!(TreeStore::open(dir).is_err(), "after {renames} renames");
            repair(plain).unwrap();
        }
        assert!(
            TreeStore::open(dir).unwrap().read(paths) == paths(&expected.tree),
            "after {renames} renames"
        );
        if is_finished {
            assert!(renames > 4);
            break;
        }
    }
}

/// The real disk, which unlike the simulated one moves files between directories. After so many
/// renames, it changes no more names.
struct StopsRenaming(AtomicI64);

impl StopsRenaming {
    fn disk(&self, renames: i64) -> io::Result<OsDisk> {
        let left = self.0.fetch_sub(renames, Relaxed) - renames;
        if left < 0 { Err(io::ErrorKind::Other.into()) } else { Ok(OsDisk::default()) }
    }
}

impl Disk for StopsRenaming {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        self.disk(0)?.open(path, access)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.disk(1)?.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.disk(0)?.remove(path)
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.disk(0)?.create_dir(dir)
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        self.disk(0)?.exists(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        self.disk(0)?.list(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.disk(0)?.sync_dir(dir)
    }

    fn lock(&self, dir: &Path) -> io::Result<Lock> {
        self.disk(0)?.lock(dir)
    }

    fn free_space(&self, dir: &Path) -> io::Result<u64> {
        self.disk(0)?.free_space(dir)
    }

    fn watch(&self, _: &Path) -> Option<Bell> {
        None
    }

    fn queue(&self, sample: &dyn File, bell: &Bell) -> io::Result<Box<dyn Queue>> {
        self.disk(0)?.queue(sample, bell)
    }
}
