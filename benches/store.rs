//! The embedded tree, on the disk.

use std::cell::LazyCell;
use std::time::Instant;

use criterion::{Criterion, Throughput};
use treering_store::snapshot::Snapshot;
use treering_store::tree::{Create, Timing, Tree, TreeStore};
use treering_store::{Options, rebuild};

use crate::{Noise, scratch};

pub fn writes(criterion: &mut Criterion, noise: &Noise) {
    let dir = scratch();
    let tree = TreeStore::open(&dir).unwrap();
    tree.create("/node", noise.take(100), Create::PERSISTENT).wait().unwrap();
    let set = || tree.set("/node", noise.take(100), None);

    let mut group = criterion.benchmark_group("store");
    group.throughput(Throughput::Elements(1));
    group.bench_function("get", |bencher| bencher.iter(|| tree.get("/node").unwrap()));
    group.bench_function("set/waiting", |bencher| bencher.iter(|| set().wait().unwrap()));
    group.bench_function("set/pipelined", |bencher| {
        bencher.iter_custom(|count| {
            let began = Instant::now();
            (0..count).fold(None, |_, _| Some(set())).unwrap().wait().unwrap();
            began.elapsed()
        });
    });
}

/// A million nodes of 100 bytes, a thousand to a parent.
pub fn large(criterion: &mut Criterion, noise: &Noise) {
    const NODES: u64 = 1_000_000;
    let (dir, options) = (scratch(), Options { snapshot_bytes: u64::MAX, ..Options::default() });
    let dirs = options.dirs(&dir);
    let tree = LazyCell::new(|| {
        let tree = TreeStore::open_with(&dir, options, Timing::default()).unwrap();
        let path =
            |n| if n % 1000 == 0 { format!("/{}", n / 1000) } else { format!("/{}/{n}", n / 1000) };
        let last = (0..NODES)
            .fold(None, |_, n| Some(tree.create(&path(n), noise.take(100), Create::PERSISTENT)));
        last.unwrap().wait().unwrap();
        tree
    });
    let mut group = criterion.benchmark_group("million_nodes");
    group.throughput(Throughput::Elements(NODES));
    group.bench_function("replay_log", |bencher| {
        LazyCell::force(&tree);
        let identity = Snapshot::open(&dirs.snapshots, 0).unwrap().identity();
        bencher.iter_with_large_drop(|| {
            rebuild::<Tree>(&dirs, identity, None)
                .inspect(|rebuilt| assert_eq!(rebuilt.transactions, NODES))
                .unwrap()
        });
    });
    group.bench_function("write_snapshot", |bencher| {
        LazyCell::force(&tree);
        bencher.iter(|| tree.snapshot().unwrap());
    });
    group.bench_function("load_snapshot", |bencher| {
        let index = tree.snapshot().unwrap();
        bencher.iter_with_large_drop(|| {
            Snapshot::open(&dirs.snapshots, index).unwrap().load::<Tree>().unwrap()
        });
    });
}
