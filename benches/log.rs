//! The log alone.

use std::cell::LazyCell;
use std::thread;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput};
use treering_log::disk::OsDisk;
use treering_log::{Log, Options, Platform, Position, Tailer};

use crate::{Noise, scratch};

const RECORD: usize = 256;

fn each_io_path(mut bench: impl FnMut(&str, &Log)) {
    for (name, ring) in [("ring", true), ("plain", false)] {
        let (dir, platform) = (scratch(), Platform::with_disk(OsDisk { ring, direct: true }));
        bench(name, &Log::open_with(&dir, Options { platform, ..Options::default() }).unwrap());
    }
}

/// Purges as a real user does, so that the disk does not fill and segments are recycled.
fn purge(log: &Log) {
    log.purge_through(log.state().last.index).unwrap();
}

/// One thread, waiting for each entry or only for the last.
pub fn append(criterion: &mut Criterion, noise: &Noise) {
    let mut group = criterion.benchmark_group("append");
    group.throughput(Throughput::Elements(1));
    each_io_path(|path, log| {
        for len in [RECORD, 64 << 10] {
            group.bench_function(format!("{path}/waiting/{len}"), |bencher| {
                purge(log);
                bencher.iter(|| log.append(noise.take(len)).unwrap());
            });
            group.bench_function(format!("{path}/pipelined/{len}"), |bencher| {
                bencher.iter_custom(|count| {
                    purge(log);
                    let began = Instant::now();
                    let last =
                        (0..count).fold(None, |_, _| Some(log.submit(noise.take(len)).unwrap()));
                    last.unwrap().wait().unwrap();
                    began.elapsed()
                });
            });
        }
    });
}

/// Many threads, each waiting for each of its entries.
pub fn group_commit(criterion: &mut Criterion, noise: &Noise) {
    const EACH: u64 = 50;
    let mut group = criterion.benchmark_group("group_commit");
    each_io_path(|path, log| {
        for threads in [16, 64] {
            group.throughput(Throughput::Elements(threads * EACH));
            group.bench_function(format!("{path}/{threads}"), |bencher| {
                bencher.iter_custom(|rounds| {
                    purge(log);
                    let began = Instant::now();
                    let append = || {
                        (0..rounds * EACH).for_each(|_| _ = log.append(noise.take(RECORD)).unwrap())
                    };
                    thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(append)));
                    began.elapsed()
                });
            });
        }
    });
}

/// Reads from the disk, since the log bypasses the page cache.
pub fn replay(criterion: &mut Criterion, noise: &Noise) {
    const ENTRIES: u64 = 1_000_000;
    let dir = scratch();
    let log = LazyCell::new(|| {
        let log = Log::open(&dir).unwrap();
        (0..ENTRIES).for_each(|_| _ = log.submit(noise.take(RECORD)).unwrap());
        log
    });
    let mut group = criterion.benchmark_group("replay");
    group.throughput(Throughput::Elements(ENTRIES)).bench_function("all", |bencher| {
        LazyCell::force(&log);
        bencher.iter(|| {
            let mut reader = log.read_from(1).unwrap();
            assert_eq!(
                std::iter::from_fn(|| reader.next_entry().unwrap().map(drop)).count() as u64,
                ENTRIES
            );
        });
    });
    group.throughput(Throughput::Elements(1)).bench_function("one_at_random", |bencher| {
        LazyCell::force(&log);
        bencher.iter(|| {
            log.read_from(fastrand::u64(1..=ENTRIES)).unwrap().next_entry().unwrap().unwrap().id
        });
    });
}

/// From an append to a tailer's having it. From the files alone, that includes the wait for a mark.
pub fn tail(criterion: &mut Criterion, noise: &Noise) {
    let dir = scratch();
    let log = Log::open(&dir).unwrap();
    let end =
        || Some(Position { history: log.identity().history, index: log.state().last.index + 1 });
    let mut group = criterion.benchmark_group("tail");
    for name in ["beside_the_writer", "from_the_files"] {
        group.bench_function(name, |bencher| {
            let mut tailer = match name {
                "beside_the_writer" => log.tail(end()).unwrap(),
                _ => Tailer::open(&Platform::default().directory(&dir), end()).unwrap(),
            };
            bencher.iter(|| {
                log.submit(noise.take(RECORD)).unwrap();
                tailer.next_entry(Duration::MAX).unwrap().unwrap()
            });
        });
    }
}
