//! ZooKeeper's directory is refused, or gives a tree that can be served and exported unchanged.

#![no_main]

use arbitrary::Arbitrary;
use treering_fuzz::forge::zookeeper::*;
use treering_fuzz::history::{PATHS, exercise};
use treering_fuzz::{Files, Rot, Tweak, Wrong, on};
use treering_log::sim::SimDisk;
use treering_store::offline::{Depth, Point, Source};

#[derive(Arbitrary, Debug)]
struct Directory {
    logs: [Log; 2],
    snapshots: [Option<Snapshot>; 2],
    until: u8,
}

#[derive(Arbitrary, Debug)]
struct Log {
    /// Each with its session, and perhaps a wrong zxid and a change that the checksum covers.
    records: Vec<(Request, bool, Option<Wrong>, Option<Rot>)>,
    rot: Option<Rot>,
}

#[derive(Arbitrary, Debug)]
enum Request {
    One(Single),
    Multi(Vec<Single>),
    Open(i32),
    Close(Vec<u8>),
    Digested(Single, u64),
}

#[derive(Arbitrary, Debug)]
enum Single {
    Create { path: u8, created: i8, is_ephemeral: bool },
    Container(u8),
    Ttl(u8, u64),
    Delete(u8),
    Set(u8),
    SetAcl(u8),
    Error(i8),
}

#[derive(Arbitrary, Debug)]
struct Snapshot {
    zxid: u8,
    nodes: Vec<(u8, Option<u64>, Option<Tweak>)>,
    compression: Option<bool>,
    /// Before and after the compression.
    rot: [Option<Rot>; 2],
}

fn path(number: u8) -> &'static str {
    PATHS[usize::from(number) % PATHS.len()]
}

impl Single {
    fn txn(&self) -> Txn {
        match *self {
            Self::Create { path: at, created, is_ephemeral } => {
                create_with(path(at), "new", open_acl(), is_ephemeral, created.into())
            }
            Self::Container(at) => create_container(path(at), 1),
            Self::Ttl(at, millis) => create_ttl(path(at), 1, millis),
            Self::Delete(at) => delete(path(at)),
            Self::Set(at) => set(path(at), "changed", 1),
            Self::SetAcl(at) => set_acl(path(at), acl("ip", "10.0.0.1"), 1),
            Self::Error(code) => error(code.into()),
        }
    }
}

impl Request {
    fn txn(&self) -> Txn {
        match self {
            Self::One(single) => single.txn(),
            Self::Multi(parts) => multi(&parts.iter().map(Single::txn).collect::<Vec<_>>()),
            Self::Open(timeout) => create_session(*timeout),
            Self::Close(paths) => {
                close_session(&paths.iter().copied().map(path).collect::<Vec<_>>())
            }
            Self::Digested(single, digest) => single.txn().with_digest(*digest),
        }
    }
}

impl Directory {
    fn files(&self) -> Files {
        let (mut files, mut zxid) = (Files::new(), 0_u64);
        for log in &self.logs {
            let (name, mut bytes) = (format!("/zk/log.{:x}", zxid % 1000 + 1), log_header());
            for (request, session, wrong, rot) in &log.records {
                let mut txn = request.txn();
                Rot::apply(rot, &mut txn.1.0);
                zxid = wrong.map_or(zxid.wrapping_add(1), |wrong| wrong.of(zxid));
                bytes.extend(record(zxid, 1 + u64::from(*session), txn));
            }
            Rot::apply(&log.rot, &mut bytes);
            files.insert(name.into(), bytes);
        }
        for spec in self.snapshots.iter().flatten() {
            let nodes = spec.nodes.iter().map(|&(at, acl_key, tweak)| {
                let mut node = Node { acl_key, ..Node::new(path(at), "old", 0) };
                Tweak::apply(
                    tweak,
                    [&mut node.owner, &mut node.czxid, &mut node.mzxid, &mut node.pzxid],
                );
                node
            });
            let mut bytes = snapshot(&[(1, 1000)], &[built_in(), nodes.collect()].concat());
            Rot::apply(&spec.rot[0], &mut bytes);
            if let Some(is_gzip) = spec.compression {
                bytes = if is_gzip { gzip(&bytes) } else { snappy(&bytes) };
            }
            Rot::apply(&spec.rot[1], &mut bytes);
            files.insert(format!("/zk/snapshot.{:x}", spec.zxid % 8).into(), bytes);
        }
        files
    }
}

libfuzzer_sys::fuzz_target!(|directory: Directory| {
    let disk = SimDisk::with_files(0, directory.files());
    let source = Source::open("/zk", on(&disk)).expect("the names are ZooKeeper's");
    let _ = source.state_at(Point::Zxid(directory.until.into()));
    let Ok(report) = source.examine(Depth::Full) else { return };
    report.restorable_from();

    match source.export("/back".as_ref()) {
        Ok(exported) => {
            let back = Source::open("/back", on(&disk)).and_then(|back| back.state_at(Point::End));
            let mut tree = exported.state.tree;
            assert_eq!(tree.check(), Ok(()));
            // A node's zxid that is past the tree's reads as a log that is missing.
            if let Ok(back) = back {
                assert!(back.faults.is_empty() && back.tree.node_count() == tree.node_count());
            }
            exercise(&mut tree);
        }
        Err(error) => assert!(!report.faults.is_empty(), "verify missed this: {error}"),
    }
});
