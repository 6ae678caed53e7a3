//! Leases with no disk. Each figure is taken with a thousand leases and with a million, so a scan
//! would show as a factor of a thousand.

use std::cell::{LazyCell, RefCell};
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode, Throughput};
use treering_format::snapshot::Scope;
use treering_format::tree::Acl;
use treering_format::wire::{Op, opcode};
use treering_tree::{Caller, Credentials, Monitor, Rules, Tree};

use crate::Noise;

const TIME: u64 = 1_800_000_000_000;

/// A tree and its monitor, driven as a server drives them.
#[derive(Default)]
struct Lessor {
    tree: Tree,
    monitor: Monitor,
    txn: Vec<u8>,
    now: u64,
}

fn node(view: &str, holder: u64, path: &str) -> Vec<u8> {
    format!("/zookeeper/leases/{view}/worker-{holder}{path}").into_bytes()
}

/// 24 bytes, in no order.
fn file(n: u64) -> String {
    format!("/files/{:017x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

fn create(path: &[u8]) -> Op<'_> {
    Op::Create { path, data: None, acl: Acl::OPEN, flags: 0, ttl_ms: -1, opcode: opcode::CREATE }
}

fn set(path: &[u8]) -> Op<'_> {
    Op::SetData { path, data: None, version: -1 }
}

fn delete(path: &[u8]) -> Op<'_> {
    Op::Delete { path, version: -1 }
}

impl Lessor {
    fn with(leases: u64, holders: u64) -> Self {
        let mut lessor = Self::default();
        lessor.write(create(b"/files"));
        (0..holders).for_each(|holder| lessor.write(create(&node("holder", holder, ""))));
        (0..leases).for_each(|n| lessor.write(create(&node("path", n % holders, &file(n)))));
        lessor
    }

    fn write(&mut self, op: Op<'_>) {
        let Self { tree, monitor, txn, now } = self;
        let caller =
            Caller { session: 1, credentials: &Credentials::default(), rules: Rules::default() };
        txn.clear();
        tree.decide_under(Some(monitor), &caller, &[op], TIME, txn, |_, _| ()).unwrap();
        monitor.set_timers(tree, || *now);
        tree.apply(txn, Scope::All).unwrap();
    }

    /// One turn of the monitor. Says whether it has more to sweep.
    fn check(&mut self) -> bool {
        let Self { tree, monitor, txn, now } = self;
        let lapsed = monitor.check(tree, *now);
        if !lapsed.is_empty() {
            txn.clear();
            tree.decide_lapse(monitor, &lapsed, TIME, txn);
            tree.apply(txn, Scope::All).unwrap();
        }
        if monitor.wants_sweep(tree) {
            txn.clear();
            tree.decide_sweep(monitor, TIME, txn);
            tree.apply(txn, Scope::All).unwrap();
        }
        monitor.has_sweeping(tree)
    }
}

fn resident_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    kilobytes.unwrap().trim().parse::<u64>().unwrap() * 1024
}

pub fn in_memory(criterion: &mut Criterion, _: &Noise) {
    let mut group = criterion.benchmark_group("leases");
    // They are kept, so that a later one's memory is not what an earlier one has freed.
    let mut kept = Vec::new();
    for (leases, holders) in [(1_000, 1), (1_000, 1_000), (1_000_000, 1), (1_000_000, 1_000_000)] {
        let lessor = LazyCell::new(move || {
            let (before, lessor) = (resident_bytes(), Lessor::with(leases, holders));
            let each = resident_bytes().saturating_sub(before) / leases;
            if leases >= 1_000_000 {
                println!("{leases} leases of {holders} holders take {each} bytes each");
            }
            RefCell::new(lessor)
        });
        let mut time = |name: &str, step: &dyn Fn(&mut Lessor)| {
            group.bench_function(format!("{name}/{leases}_leases/{holders}_holders"), |bencher| {
                let lessor = &mut lessor.borrow_mut();
                bencher.iter(|| step(lessor));
            });
        };
        time("check_none_due", &|lessor| assert!(!lessor.check()));
        time("renew", &|lessor| lessor.write(set(&node("holder", fastrand::u64(..holders), ""))));
        time("acquire_and_release", &|lessor| {
            let lease = node("path", fastrand::u64(..holders), &file(fastrand::u64(leases..)));
            lessor.write(create(&lease));
            lessor.write(delete(&lease));
        });
        time("write_beside", &|lessor| lessor.write(set(b"/files")));
        // One more holder comes, and is found among all the others when its time is up.
        time("acquire_and_lapse", &|lessor| {
            let (holder, limits) = (node("holder", holders, ""), Some(&b"hard=1ms"[..]));
            let opcode = opcode::CREATE;
            lessor.write(Op::Create {
                path: &holder,
                data: limits,
                acl: Acl::OPEN,
                flags: 0,
                ttl_ms: -1,
                opcode,
            });
            lessor.write(create(&node("path", holders, &file(leases))));
            lessor.now += 3;
            assert!(!lessor.check() && lessor.tree.leases().stored_count() as u64 == leases);
            // Or else the others' time would be up too, in the end.
            lessor.now -= 3;
        });
        kept.push(lessor);
    }
}

/// What the client of a million leases waits for, and what the monitor then does between requests.
pub fn releasing(criterion: &mut Criterion, _: &Noise) {
    const LEASES: u64 = 1_000_000;
    let mut group = criterion.benchmark_group("million_leases");
    let lessor = LazyCell::new(|| RefCell::new(Lessor::with(LEASES, 1)));
    let (holder, prefix) = (node("holder", 0, ""), node("prefix", 0, "/files"));
    // Nothing sweeps here, so each release meets all the leases again.
    group.bench_function("release_by_prefix", |bencher| {
        let lessor = &mut lessor.borrow_mut();
        bencher.iter(|| lessor.write(delete(&prefix)));
    });
    group.bench_function("release_by_holder_and_make_it_again", |bencher| {
        let lessor = &mut lessor.borrow_mut();
        bencher.iter(|| [delete(&holder), create(&holder)].map(|op| lessor.write(op)));
    });
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(LEASES));
    group.bench_function("sweep", |bencher| {
        let sweep = |_| {
            let mut lessor = Lessor::with(LEASES, 1);
            lessor.write(delete(&holder));
            let began = Instant::now();
            while lessor.check() {}
            assert_eq!(lessor.tree.leases().stored_count(), 0);
            began.elapsed()
        };
        bencher.iter_custom(|count| (0..count).map(sweep).sum::<Duration>());
    });
}
