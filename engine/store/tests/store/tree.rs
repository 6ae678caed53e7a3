//! The embedded tree: nodes, multis, watches and sessions.

use std::thread;
use std::time::Duration;

use treering_store::log::sim::SimDisk;
use treering_store::tree::{Code, Create, EventKind, Op, Stat, Timing, TreeStore, WatchKind};
use treering_store::{Error, Pending, Result};

use crate::{DIR, PATIENCE, eventually, image, on, open};

fn refusal<T>(pending: Pending<T>) -> Option<Code> {
    pending.wait().err()?.code()
}

fn hasty(disk: &SimDisk) -> Result<TreeStore> {
    let tick = Duration::from_millis(10);
    TreeStore::open_with(
        DIR,
        on(disk),
        Timing { tick, session_timeout: tick..=PATIENCE, reap_interval: tick },
    )
}

#[test]
fn a_node_is_created_changed_and_deleted_and_its_stat_tells_the_story() -> Result<()> {
    let tree = open(&SimDisk::new(0))?;
    let created = tree.create("/oak", b"acorn", Create::PERSISTENT).wait()?.stat;
    assert_eq!(refusal(tree.create("/oak", b"", Create::PERSISTENT)), Some(Code::NodeExists));
    tree.set("/oak", b"sapling", Some(0)).wait()?;
    assert_eq!(refusal(tree.set("/oak", b"", Some(0))), Some(Code::BadVersion));
    tree.create("/oak/leaf", b"", Create::PERSISTENT).wait()?;
    assert_eq!(refusal(tree.delete("/oak", None)), Some(Code::NotEmpty));
    tree.delete("/oak/leaf", Some(0)).wait()?;

    let (data, stat) = tree.get("/oak")?;
    assert_eq!(data, b"sapling");
    assert_eq!(
        stat,
        Stat {
            mzxid: 3,
            mtime: stat.mtime,
            version: 1,
            cversion: 2,
            data_length: 7,
            pzxid: 7,
            ..created
        }
    );
    assert_eq!(tree.exists("/oak/leaf"), None);
    assert_eq!(tree.get("/ash").unwrap_err().to_string(), "/ash: there is no such node");
    Ok(())
}

#[test]
fn sequential_names_count_every_child_ever_created_even_from_many_threads() -> Result<()> {
    let tree = open(&SimDisk::new(0))?;
    tree.create("/q", b"", Create::PERSISTENT).wait()?;
    let first = tree.create("/q/n-", b"", Create::PERSISTENT.sequential()).wait()?.path;
    tree.delete(&first, None).wait()?;

    let create_some = || {
        (0..100)
            .map(|_| tree.create("/q/n-", b"", Create::PERSISTENT.sequential()))
            .collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        (0..4).for_each(|_| {
            _ = scope.spawn(|| create_some().into_iter().all(|done| done.wait().is_ok()))
        })
    });
    assert_eq!(tree.children("/q")?, (1..=400).map(|n| format!("n-{n:010}")).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn a_multi_sees_its_own_effects_and_leaves_none_if_it_fails() -> Result<()> {
    let tree = open(&SimDisk::new(0))?;
    let plant = |version| {
        tree.multi(&[
            Op::Create { path: "/elm", data: b"", kind: Create::PERSISTENT },
            Op::Create { path: "/elm/n-", data: b"", kind: Create::PERSISTENT.sequential() },
            Op::Set { path: "/elm", data: b"tall", version: Some(0) },
            Op::Check { path: "/elm", version: Some(version) },
        ])
    };
    // The second is decided while the first is still on its way to the disk.
    let (failed, planted) = (plant(0), plant(1));

    assert!(matches!(failed.wait(), Err(Error::Refused { code: Code::BadVersion, op: 3, .. })));
    assert_eq!(planted.wait()?[1].path, "/elm/n-0000000000");
    assert_eq!(tree.exists("/").map(|root| root.num_children), Some(2));
    Ok(())
}

#[test]
fn a_one_shot_watch_fires_once_and_a_recursive_one_goes_on() -> Result<()> {
    let tree = open(&SimDisk::new(0))?;
    let (once, always) =
        (tree.watch("/yew", WatchKind::Data)?, tree.watch("/", WatchKind::Recursive)?);
    let children = tree.watch("/", WatchKind::Children)?;
    tree.create("/yew", b"", Create::PERSISTENT).wait()?;
    tree.set("/yew", b"old", None).wait()?;
    tree.delete("/yew", None).wait()?;
    tree.close()?;

    use EventKind::*;
    assert!(once.iter().map(|event| (event.kind, event.path, event.zxid)).eq([(
        Created,
        "/yew".into(),
        1
    )]));
    assert!(children.iter().map(|event| event.kind).eq([ChildrenChanged]));
    assert!(always.iter().map(|event| event.kind).eq([Created, DataChanged, Deleted]));
    Ok(())
}

#[test]
fn a_silent_session_expires_with_its_ephemerals() -> Result<()> {
    let tree = hasty(&SimDisk::new(0))?;
    let (lively, silent) = (
        tree.open_session(PATIENCE).wait()?,
        tree.open_session(Duration::from_millis(500)).wait()?,
    );
    let lock = tree.watch("/silent", WatchKind::Persistent)?;
    let owner =
        tree.create("/silent", b"", Create::ephemeral(&silent)).wait()?.stat.ephemeral_owner;
    tree.create("/lively", b"", Create::ephemeral(&lively)).wait()?;
    assert_eq!(owner, silent.id);
    assert_eq!(
        refusal(tree.create("/lively/child", b"", Create::PERSISTENT)),
        Some(Code::NoChildrenForEphemerals)
    );

    assert!(lock.iter().any(|event| event.kind == EventKind::Deleted));
    assert_eq!(tree.ping(&silent).unwrap_err().code(), Some(Code::SessionExpired));
    assert_eq!(
        refusal(tree.create("/silent", b"", Create::ephemeral(&silent))),
        Some(Code::SessionExpired)
    );
    assert_eq!(tree.children("/")?, ["lively", "zookeeper"]);
    Ok(())
}

#[test]
fn a_session_outlives_a_power_cut_and_closing_it_takes_even_uncommitted_ephemerals() -> Result<()> {
    let disk = SimDisk::new(0);
    let tree = open(&disk)?;
    let session = tree.open_session(PATIENCE).wait()?;
    tree.create("/before", b"", Create::ephemeral(&session)).wait()?;
    let state = tree.read(image);

    let tree = open(&disk.reboot())?;
    assert_eq!(tree.read(image), state);
    tree.ping(&session)?;
    let racing = tree.create("/racing", b"", Create::ephemeral(&session));
    tree.close_session(&session).wait()?;
    racing.wait()?;
    assert_eq!(tree.children("/")?, ["zookeeper"]);
    Ok(())
}

#[test]
fn emptied_containers_and_stale_ttl_nodes_are_reaped() -> Result<()> {
    let tree = hasty(&SimDisk::new(0))?;
    for (path, kind) in [
        ("/unused", Create::CONTAINER),
        ("/emptied", Create::CONTAINER),
        ("/emptied/child", Create::PERSISTENT),
        ("/fresh", Create::with_ttl(Duration::from_secs(3600))),
        ("/stale", Create::with_ttl(Duration::from_millis(1))),
    ] {
        tree.create(path, b"", kind).wait()?;
    }
    tree.delete("/emptied/child", None).wait()?;
    eventually("two are reaped", || {
        tree.children("/").is_ok_and(|names| names == ["fresh", "unused", "zookeeper"])
    });
    Ok(())
}

#[test]
fn the_deepest_path_survives_a_snapshot_and_one_deeper_is_refused() -> Result<()> {
    let disk = SimDisk::new(0);
    let tree = open(&disk)?;
    let created: Vec<_> =
        (1..=1000).map(|depth| tree.create(&"/d".repeat(depth), b"", Create::PERSISTENT)).collect();
    created.into_iter().try_for_each(|done| done.wait().map(drop))?;
    assert_eq!(
        refusal(tree.create(&"/d".repeat(1001), b"", Create::PERSISTENT)),
        Some(Code::BadArguments)
    );
    assert_eq!(refusal(tree.set("/d", &vec![0; 33 << 20], None)), Some(Code::BadArguments));
    tree.snapshot()?;

    assert_eq!(open(&disk.reboot())?.read(image), tree.read(image));
    Ok(())
}
