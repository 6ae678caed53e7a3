//! Taking over ZooKeeper's directory, through power cuts and damage.

use std::collections::BTreeMap;
use std::path::PathBuf;

use treering_store::log::sim::SimDisk;
use treering_store::offline::zookeeper::adopt;
use treering_store::offline::{Depth, Point, Source};

use crate::forge::zookeeper::{
    built_in, create, create_session, create_with, log, open_acl, snapshot,
};
use crate::{DIR, on, open};

const LOG: &str = "/data/version-2/log.1";
const NODES: i32 = 8;

fn zookeeper() -> BTreeMap<PathBuf, Vec<u8>> {
    let log = log(1, 7, (1..=NODES).map(|n| create(&format!("/{n}"), "ring", n)));
    [(LOG.into(), log), ("/data/version-2/snapshot.0".into(), snapshot(&[], &built_in()))].into()
}

#[test]
fn a_power_cut_during_an_import_never_leaves_less_than_the_whole_tree() {
    for seed in 0..4 {
        for calls in 0.. {
            let disk = SimDisk::with_files(seed << 32 | calls, zookeeper());
            disk.stop_after(calls);
            let was_adopted = adopt(DIR.as_ref(), &on(&disk)).is_ok();
            let (is_last, disk) = (!disk.has_stopped(), disk.reboot());

            let is_redone = adopt(DIR.as_ref(), &on(&disk)).unwrap().is_some();
            assert!(!(was_adopted && is_redone), "seed {seed}, {calls} calls");
            let nodes = open(&disk).unwrap().children("/").unwrap().len();
            assert_eq!(nodes, NODES as usize + 1, "seed {seed}, {calls} calls");
            assert!(zookeeper().iter().all(|(path, bytes)| disk.files()[path] == *bytes));
            if is_last {
                break;
            }
        }
    }
}

#[test]
fn an_ephemeral_node_with_a_child_is_refused() {
    let (mut files, lock) = (zookeeper(), create_with("/lock", "", open_acl(), true, 1));
    files.insert(LOG.into(), log(1, 7, [create_session(30_000), lock, create("/lock/a", "", 1)]));

    let refusal = adopt(DIR.as_ref(), &on(&SimDisk::with_files(0, files))).err().unwrap();
    assert!(refusal.to_string().contains("an ephemeral node has children"), "{refusal}");
}

#[test]
fn no_flipped_bit_in_a_log_loses_a_transaction_unnoticed() {
    let written = zookeeper()[&PathBuf::from(LOG)].len() - 4096;
    // Nothing covers or reads the header's version and database id.
    for bit in (0..4 * 8).chain(16 * 8..written * 8) {
        let disk = SimDisk::with_files(0, zookeeper());
        disk.tamper(LOG, |log| log[bit / 8] ^= 1 << (bit % 8));
        let source = Source::open(DIR, on(&disk)).unwrap();
        assert!(source.state_at(Point::End).is_err_and(|error| error.is_damage()), "bit {bit}");

        let report = source.examine(Depth::Full).unwrap();
        let intact = bit.saturating_sub(16 * 8) / 8 / ((written - 16) / NODES as usize);
        assert_eq!(report.recovered.unwrap().tree.zxid(), intact as u64, "bit {bit}");
        assert_eq!(report.lost.unwrap().first, Some(intact as u64 + 1), "bit {bit}");
    }
}
