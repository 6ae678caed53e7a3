//! Counters and sizes at the ends of their ranges, and sessions with very many nodes.

use std::time::{Duration, Instant};

use treering_format::tree::{Acl, Effect, Lifetime, Txn};
use treering_store::log::sim::{Call, SimDisk};
use treering_store::tree::{Code, Create, Session, Timing, Tree, TreeStore};
use treering_store::{Engine, Error, Result, Store};

use crate::{DIR, PATIENCE, eventually, image, on, open};

/// A disk whose tree has come a long way in one made-up transaction.
fn aged(zxid: u64, effects: &[Effect<'_>]) -> Result<SimDisk> {
    let (disk, mut txn) = (SimDisk::new(0), Vec::new());
    Txn { zxid, time: 0, session: 0 }.encode(&mut txn);
    effects.iter().for_each(|effect| effect.encode(&mut txn));
    Store::<Tree>::open_with(DIR, on(&disk))?.write(&txn).wait()?;
    Ok(disk)
}

fn create(path: &[u8], created: u64) -> Effect<'_> {
    Effect::Create { path, created, lifetime: Lifetime::Persistent, acl: Acl::OPEN, data: None }
}

#[test]
fn zxids_rise_straight_through_the_end_of_32_bits() -> Result<()> {
    let start = u64::from(u32::MAX) - 10;
    let disk = aged(start, &[])?;
    let tree = open(&disk)?;
    let session = tree.open_session(PATIENCE).wait()?;
    for n in 0..100 {
        assert_eq!(
            tree.create(&format!("/{n}"), b"", Create::ephemeral(&session)).wait()?.stat.czxid,
            start + 2 + n
        );
    }

    let recovered = open(&disk.reboot())?;
    assert_eq!(recovered.read(image), tree.read(image));
    recovered.ping(&session)
}

#[test]
fn a_transaction_that_is_too_large_does_not_fail_those_before_it() -> Result<()> {
    let (disk, mut applied) = (SimDisk::new(0), 0);
    let mut engine = Engine::<Tree>::open(DIR, on(&disk))?;
    engine.propose(|_, txn| Txn { zxid: 1, time: 0, session: 0 }.encode(txn))?;
    assert!(engine.propose(|_, txn| txn.resize(33 << 20, 0)).is_err());

    let stepped = engine.step(Instant::now(), |_, ()| applied += 1);
    assert!(matches!((applied, stepped), (1, Err(Error::TooLarge(_)))));
    Ok(())
}

#[test]
fn a_sequence_goes_on_past_31_bits_and_a_version_skips_minus_one() -> Result<()> {
    let set = |path, version| Effect::SetData { path, version, data: None };
    let disk = aged(
        1,
        &[
            create(b"/high", i32::MAX as u64),
            set(b"/high", i32::MAX),
            create(b"/low", i32::MAX as u64),
            set(b"/low", -2),
        ],
    )?;
    let tree = open(&disk)?;
    let next_name =
        || tree.create("/n-", b"", Create::PERSISTENT.sequential()).wait().map(|done| done.path);

    assert_eq!([next_name()?, next_name()?], ["/n-2147483647", "/n-2147483648"]);
    assert_eq!(tree.set("/high", b"", Some(i32::MAX)).wait()?.version, i32::MIN);
    assert_eq!(tree.set("/low", b"", Some(-2)).wait()?.version, 0);
    assert_eq!(open(&disk.reboot())?.read(image), tree.read(image));
    Ok(())
}

fn with_many_ephemerals(disk: &SimDisk) -> Result<(TreeStore, Session)> {
    let tree = open(disk)?;
    let session = tree.open_session(Duration::ZERO).wait()?;
    let created: Vec<_> = (0..20_000)
        .map(|n| tree.create(&format!("/{n:099}"), b"", Create::ephemeral(&session)))
        .collect();
    created.into_iter().try_for_each(|done| done.wait().and_then(|_| tree.ping(&session)))?;
    Ok((tree, session))
}

#[test]
fn twenty_thousand_ephemerals_expire_with_their_session_and_the_log_reads_back() -> Result<()> {
    let disk = SimDisk::new(0);
    let (tree, _) = with_many_ephemerals(&disk)?;
    eventually("the session has expired", || tree.read(|tree| tree.sessions().len() == 0));

    assert_eq!(open(&disk.reboot())?.children("/")?, ["zookeeper"]);
    Ok(())
}

#[test]
fn a_session_that_a_crash_left_half_closed_cannot_be_resumed_and_is_finished_off() -> Result<()> {
    let mut half_closed = 0;
    for syncs in 0..12 {
        let disk = SimDisk::new(syncs);
        let (tree, session) = with_many_ephemerals(&disk)?;
        disk.stop_at(Call::Sync, syncs);
        let _ = tree.close_session(&session).wait();

        // A plain store does no chores, so it shows what the crash left.
        let disk = disk.reboot();
        let left = Store::<Tree>::open_with(DIR, on(&disk))?
            .read(|tree| tree.ephemerals(session.id).count());
        if (1..20_000).contains(&left) {
            half_closed += 1;
            let tree =
                TreeStore::open_with(DIR, on(&disk), Timing::with_tick(Duration::from_millis(10)))?;
            assert_eq!(tree.ping(&session).unwrap_err().code(), Some(Code::SessionExpired));
            eventually("the rest are gone", || tree.read(Tree::node_count) == 4);
        }
    }
    assert!(half_closed > 0, "no crash came in the middle of the close");
    Ok(())
}
