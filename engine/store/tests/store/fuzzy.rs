//! Writes between the slices of a snapshot. A stepper holds the snapshot still at any slice.

use treering_format::tree::{Acl, Grant, Permissions, Selection};
use treering_format::wire::{Op, opcode};
use treering_store::log::sim::{SimDisk, Stepper};
use treering_store::offline::{self, NodeView, Point, Source};
use treering_store::snapshot::Snapshot;
use treering_store::tree::{Keeper, Now, Timing, Tree};
use treering_store::{Options, Result, Scope, log, transactions};
use treering_tree::{Caller, Credentials, Rules};

use crate::{DIR, PATIENCE, image, on};

struct Bench {
    keeper: Keeper,
    stepper: Stepper,
    options: Options,
    session: u64,
}

impl Bench {
    fn new(seed: u64, slice_bytes: usize) -> Result<Self> {
        let (disk, stepper) = (SimDisk::new(seed), Stepper::new(seed));
        let log = log::Options { platform: stepper.platform(&disk), ..on(&disk).log };
        let options = Options { log, slice_bytes, keep_snapshots: None, ..Options::default() };
        Ok(Self {
            keeper: Keeper::open(DIR, options.clone(), Timing::default())?,
            stepper,
            options,
            session: 0,
        })
    }

    fn now(&self) -> Now {
        Now { instant: self.stepper.now(), unix_ms: self.keeper.tree().decided_zxid() }
    }

    /// Commits `ops` without moving a snapshot on, and says whether they succeeded.
    fn write(&mut self, ops: &[Op<'_>]) -> Result<bool> {
        let caller = Caller {
            session: self.session,
            credentials: Credentials::SUPER,
            rules: Rules::default(),
        };
        let verdict = self.keeper.write(&caller, ops, self.now(), |_, _| ())?;
        self.keeper.engine.drain(self.stepper.now(), |_, ()| ())?;
        Ok(verdict.is_ok())
    }

    /// Takes a snapshot, calling `between` after each slice with the number of slices so far. Then
    /// checks that the snapshot, alone and with the log, equals a replay of the whole log.
    fn snapshot(
        &mut self,
        mut between: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<Snapshot> {
        self.keeper.engine.request_snapshot();
        let mut slices = 0;
        let index = loop {
            self.keeper.engine.step(self.stepper.now(), |_, ()| ())?;
            while self.stepper.run_one() {}
            match self.keeper.engine.take_snapshot_outcome() {
                Some(outcome) => break outcome?,
                None => slices += 1,
            }
            between(self, slices)?;
        };
        let dirs = self.options.dirs(DIR);
        let snapshot = Snapshot::open(&dirs.snapshots, index)?;
        assert_eq!(image(&snapshot.load()?), image(&self.replay_through(index)?));
        self.check_listings(&snapshot);

        let recovered = treering_store::rebuild::<Tree>(&dirs, snapshot.identity(), None)?;
        assert_eq!(recovered.unusable, [""; 0]);
        assert_eq!(image(&recovered.machine), image(&self.replay_through(u64::MAX)?));
        assert_eq!(image(&recovered.machine), image(self.keeper.tree()));
        Ok(snapshot)
    }

    /// Listing any subtree of a snapshot gives what loading it does.
    fn check_listings(&self, snapshot: &Snapshot) {
        let source = Source::open(snapshot.path(), self.options.clone()).unwrap();
        let tree = source.state_at(Point::End).unwrap().tree;
        let spell = |node: NodeView<'_>| format!("{node:?}");
        for top in ["/", "/a", "/a/a-", "/b/a/b", "/p"].map(str::as_bytes) {
            let (mut listed, mut loaded) = (Vec::new(), Vec::new());
            let listing = source.listing(top).unwrap().unwrap();
            let walked = listing.walk(|node| {
                listed.push(spell(node));
                Ok::<_, offline::Error>(())
            });
            tree.for_each(top, |path, node| loaded.push(spell(NodeView::of(path, node))));
            assert_eq!(
                (walked.map(|()| listed).unwrap(), listing.node_count()),
                (loaded.clone(), loaded.len())
            );

            let sparse = &listing.sparse;
            assert!(sparse.zxid() == tree.zxid() && sparse.sessions().eq(tree.sessions()));
            assert!(sparse.leases().holders().eq(tree.leases().holders()));
            assert!(
                sparse.leases().select(Selection::ALL).eq(tree.leases().select(Selection::ALL))
            );
        }
    }

    fn replay_through(&self, last: u64) -> Result<Tree> {
        let (mut reader, mut tree) = (
            log::Reader::open(self.keeper.engine.log().directory(), 1)?.through(last),
            Tree::default(),
        );
        while let Some(entry) = reader.next_entry()? {
            transactions(entry.data)
                .try_for_each(|txn| tree.apply(txn?, Scope::All))
                .expect("the log applies");
        }
        Ok(tree)
    }
}

fn create_with<'a>(path: &'a str, acl: Acl<'a>, flags: i32) -> Op<'a> {
    Op::Create {
        path: path.as_bytes(),
        data: Some(b"leaf"),
        acl,
        flags,
        ttl_ms: -1,
        opcode: opcode::CREATE,
    }
}

fn create(path: &str) -> Op<'_> {
    create_with(path, Acl::OPEN, 0)
}

fn delete(path: &str) -> Op<'_> {
    Op::Delete { path: path.as_bytes(), version: -1 }
}

fn only(permissions: i32, buffer: &mut Vec<u8>) -> Acl<'_> {
    Acl::encode(&[Grant::to_anyone(Permissions(permissions))], buffer)
}

/// Makes `writes`, each of which must succeed, at each point of a snapshot in turn.
fn at_every_slice(writes: &[&[Op<'_>]]) -> Result<()> {
    for pause in 1..=7 {
        let mut bench = Bench::new(0, 1)?;
        bench.write(&[create("/p"), create("/p/a"), create("/q")])?;
        let snapshot = bench.snapshot(|bench, slices| {
            writes
                .iter()
                .filter(|_| slices == pause)
                .try_for_each(|ops| bench.write(ops).map(|done| assert!(done)))
        })?;
        assert!(!snapshot.manifest().entries.is_empty(), "the writes came during the capture");
    }
    Ok(())
}

#[test]
fn a_parents_counters_are_exact_when_its_children_change_after_it_was_captured() -> Result<()> {
    at_every_slice(&[&[delete("/p/a")], &[create("/p/b")]])
}

#[test]
fn a_multi_that_spans_older_and_newer_slices_is_wholly_there() -> Result<()> {
    at_every_slice(&[&[create("/a"), delete("/p/a"), create("/q/a"), create("/zzz")]])
}

#[test]
fn a_child_can_be_captured_under_a_parent_that_was_replaced_meanwhile() -> Result<()> {
    at_every_slice(&[
        &[delete("/p/a")],
        &[delete("/p")],
        &[create("/p")],
        &[create("/p/z")],
        &[create("/p/z/z")],
    ])
}

#[test]
fn acls_that_come_and_go_during_a_snapshot_stay_with_their_own_nodes() -> Result<()> {
    let (mut first, mut second) = (Vec::new(), Vec::new());
    let (shared, other) = (only(1, &mut first), only(2, &mut second));
    at_every_slice(&[
        &[create_with("/a", shared, 0)],
        &[create_with("/q/a", shared, 0)],
        &[delete("/a")],
        &[create_with("/r", other, 0)],
    ])
}

#[test]
fn a_quota_that_is_set_during_a_snapshot_reports_the_usage_at_its_end() -> Result<()> {
    at_every_slice(&[
        &[create("/zookeeper/quota/p"), create("/zookeeper/quota/p/zookeeper_stats")],
        &[create("/p/b")],
    ])
}

#[test]
fn a_snapshot_plus_replay_equals_a_replay_of_the_whole_log() -> Result<()> {
    let mut writes_between_slices = 0;
    for seed in 0..200 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bench = Bench::new(seed, [1, 100, 400][seed as usize % 3])?;
        let mut work = |bench: &mut Bench, _| {
            (0..random.usize(..8)).try_for_each(|_| do_something(bench, &mut random))
        };
        (0..20).try_for_each(|round| work(&mut bench, round))?;
        for _ in 0..2 {
            let slices = bench.snapshot(&mut work)?.manifest().slices.clone();
            writes_between_slices += slices[slices.len() - 1].applied - slices[0].applied;
        }
    }
    assert!(writes_between_slices > 5_000, "only {writes_between_slices}");
    Ok(())
}

fn do_something_with_leases(bench: &mut Bench, random: &mut fastrand::Rng) -> Result<()> {
    let [name, heir] = [(); 2].map(|()| ["ann", "ann-", "bob"][random.usize(..3)]);
    let path = ["/a", "/a-", "/a/a", "/a/a/b", "/b/a"][random.usize(..5)];
    let [holder, lease, own_prefix, prefix] =
        [("holder", name, ""), ("path", name, path), ("prefix", name, path), ("prefix", "*", path)]
            .map(|(view, name, path)| format!("/zookeeper/leases/{view}/{name}{path}"));
    let make = |path| Op::Create {
        path,
        data: None,
        acl: Acl::OPEN,
        flags: 0,
        ttl_ms: -1,
        opcode: opcode::CREATE,
    };
    bench.write(&[match random.u8(..16) {
        0..3 => make(holder.as_bytes()),
        3..10 => make(lease.as_bytes()),
        10 => Op::SetData { path: lease.as_bytes(), data: Some(heir.as_bytes()), version: -1 },
        kind => delete([&holder, &lease, &own_prefix, &prefix, &lease][usize::from(kind) - 11]),
    }])?;
    // Recalls stay for a while, and are swept at any point of a snapshot.
    if random.u8(..4) == 0 {
        bench.keeper.do_chores(bench.now(), drop)?;
        bench.keeper.engine.drain(bench.stepper.now(), |_, ()| ())?;
    }
    Ok(())
}

fn do_something(bench: &mut Bench, random: &mut fastrand::Rng) -> Result<()> {
    let now = bench.now();
    if random.u8(..20) == 0 {
        bench.keeper.close_session(bench.session, now)?;
        bench.session = bench.keeper.open_session(PATIENCE, now)?.id;
    }
    if random.u8(..3) == 0 {
        return do_something_with_leases(bench, random);
    }
    let mut path = || {
        (0..random.usize(1..4)).map(|_| ["/a", "/a-", "/b"][random.usize(..3)]).collect::<String>()
    };
    let (paths, mut acl) = ([path(), path()], Vec::new());
    let acl = only([31, 31, 1, 2][random.usize(..4)], &mut acl);
    let count = random.usize(1..=2);
    let ops = paths.iter().take(count).map(|path| match random.u8(..12) {
        0..4 => create_with(path, acl, 0),
        4 => create_with(path, acl, [1, 3, 4][random.usize(..3)]),
        5..10 => delete(path),
        10 => Op::SetData { path: path.as_bytes(), data: Some(path.as_bytes()), version: -1 },
        _ => Op::SetAcl { path: path.as_bytes(), acl, version: -1 },
    });
    bench.write(&ops.collect::<Vec<_>>()).map(drop)
}
