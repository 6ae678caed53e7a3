//! The tree with no disk: deciding, applying and reading.

use std::cell::{LazyCell, RefCell};

use criterion::{Criterion, Throughput};
use treering_format::snapshot::Scope;
use treering_format::tree::Acl;
use treering_format::wire::{Op, opcode};
use treering_tree::{Caller, Credentials, Rules, Tree};

use crate::Noise;

fn write(tree: &mut Tree, op: Op<'_>, txn: &mut Vec<u8>) {
    let caller = Caller { session: 0, credentials: Credentials::SUPER, rules: Rules::default() };
    txn.clear();
    tree.decide(&caller, &[op], 1_800_000_000_000, txn, |_, _| ()).unwrap();
    tree.apply(txn, Scope::All).unwrap();
}

fn create<'a>(path: &'a [u8], data: &'a [u8]) -> Op<'a> {
    Op::Create {
        path,
        data: Some(data),
        acl: Acl::OPEN,
        flags: 0,
        ttl_ms: -1,
        opcode: opcode::CREATE,
    }
}

/// One parent with random names, which is the hardest case for its children's index.
pub fn in_memory(criterion: &mut Criterion, noise: &Noise) {
    let mut group = criterion.benchmark_group("tree");
    for children in [1_000, 1_000_000] {
        let path =
            |n: u64| format!("/parent/{:016x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)).into_bytes();
        let paths: LazyCell<Vec<_>, _> = LazyCell::new(|| (0..2 * children).map(path).collect());
        let present = || &paths[fastrand::usize(..children as usize)][..];
        let absent = || &paths[fastrand::usize(children as usize..2 * children as usize)][..];
        let tree = LazyCell::new(|| {
            let mut tree = Tree::default();
            write(&mut tree, create(b"/parent", b""), &mut Vec::new());
            (0..children)
                .for_each(|n| write(&mut tree, create(&path(n), noise.take(100)), &mut Vec::new()));
            RefCell::new(tree)
        });
        let txn = &mut Vec::new();
        group.throughput(Throughput::Elements(1));
        group.bench_function(format!("get/{children}"), |bencher| {
            let tree = tree.borrow();
            bencher.iter(|| tree.node(present()).unwrap().read().1);
        });
        group.bench_function(format!("set/{children}"), |bencher| {
            let tree = &mut tree.borrow_mut();
            bencher.iter(|| {
                write(
                    tree,
                    Op::SetData { path: present(), data: Some(noise.take(100)), version: -1 },
                    txn,
                )
            });
        });
        group.bench_function(format!("create_and_delete/{children}"), |bencher| {
            let tree = &mut tree.borrow_mut();
            bencher.iter(|| {
                let path = absent();
                write(tree, create(path, noise.take(100)), txn);
                write(tree, Op::Delete { path, version: -1 }, txn);
            });
        });
        group.throughput(Throughput::Elements(children));
        group.bench_function(format!("children/{children}"), |bencher| {
            let tree = tree.borrow();
            bencher.iter(|| {
                tree.node(b"/parent")
                    .unwrap()
                    .children()
                    .map(|child| child.name().len())
                    .sum::<usize>()
            });
        });
    }
}
