//! ZooKeeper's files: reading them, `import`, `export`, and serving where ZooKeeper ran.

use std::fs;

use serde_json::{Value, json};

use crate::client::{self, Client, SEQUENTIAL, Session};
use crate::forge::time_of;
use crate::forge::zookeeper::*;
use crate::harness::{Home, assert_says};
use crate::tools_rig::{Follower, flip_a_bit, overwrite};

pub const SESSION: u64 = 0x0100_0015_e8a9_0000;
/// What Java derives from that id.
pub const PASSWORD: u128 = 0xfd44b23c46dfb3cda3c0b760ffbf35cb;
pub const LOGS: [&str; 2] = ["data/version-2/log.1", "data/version-2/log.7"];

/// Zxids 1 to 12, with every kind of node.
fn history() -> Vec<Txn> {
    let quota = ["/zookeeper/quota/oak", "/zookeeper/quota/oak/zookeeper_limits"];
    vec![
        create_session(30_000),
        create("/oak", "acorn", 1),
        create("/oak/twig", "<twig>", 1),
        create_with("/oak/lock", "", open_acl(), true, 2),
        set("/oak", "sapling", 1),
        error(-110),
        create_container("/grove", 2),
        create_ttl("/leaf", 3, 1 << 39),
        multi(&[delete("/oak/twig"), set_acl("/leaf", acl("digest", "ann:hash="), 1)]),
        multi(&[error(0), error(-101), error(-2)]),
        multi(&[
            create(quota[0], "", 1),
            create(quota[1], "count=9,bytes=-1", 1),
            create("/zookeeper/quota/oak/zookeeper_stats", "count=0,bytes=0", 2),
        ]),
        set("/oak", "<tree>", 2),
    ]
}

/// A `dataDir` with an empty snapshot and that history in two logs.
pub fn zookeeper(settings: &str) -> Home {
    let (home, txns) = (Home::new(settings), history());
    fs::create_dir_all(home.data.join("version-2")).unwrap();
    home.write("data/version-2/snapshot.0", snapshot(&[], &built_in()));
    home.write(LOGS[0], log(1, SESSION, txns[..6].to_vec()));
    home.write(LOGS[1], log(7, SESSION, txns[6..].to_vec()));
    home
}

/// Begun at zxid 2. It has the root from then, and the rest from zxid 5.
fn fuzzy_snapshot() -> Vec<u8> {
    let mut nodes = built_in();
    (nodes[0].created, nodes[0].pzxid) = (1, 2);
    nodes.push(Node {
        mzxid: 5,
        version: 1,
        created: 2,
        pzxid: 4,
        ..Node::new("/oak", "sapling", 2)
    });
    // Its ACL came too late for the table.
    nodes.push(Node { acl_key: Some(7), ..Node::new("/oak/twig", "<twig>", 3) });
    nodes.push(Node { owner: SESSION, acl_key: Some(7), ..Node::new("/oak/lock", "", 4) });
    snapshot(&[(SESSION, 30_000)], &nodes)
}

fn state(home: &Home, dir: &str) -> Vec<Value> {
    home.json(&format!("dump {dir} --nodes --show-secrets"))
}

fn node(home: &Home, dir: &str, path: &str) -> Value {
    state(home, dir).into_iter().find(|line| line["path"] == path).expect(path)
}

fn change(home: &Home, file: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(home.dir.path().join(file)).unwrap();
    change(&mut bytes);
    home.write(file, bytes);
}

#[test]
fn dump_reads_zookeepers_log_as_it_reads_ours() {
    let home = zookeeper("");
    let deleted = json!({
        "op": "delete", "via": "multi", "path": "/oak/twig",
        "zxid": 9, "time": time_of(9), "session": "0x1000015e8a90000", "cxid": 1,
    });
    assert_eq!(home.json("dump data --op delete"), [deleted]);
    assert_eq!(home.column("dump data --op error", "code"), json!([-110, -101]));
    assert_eq!(
        home.column("dump data/version-2/log.7 --op createTTL", "ttlMs"),
        json!([1_u64 << 39])
    );
    assert_eq!(
        home.column("dump data --from-time 2027-01-02T08:40:12Z", "data"),
        json!(["<tree>"])
    );
    assert_eq!(home.column("dump data --op setACL", "acl"), json!(["digest:ann:x:cdrwa"]));
}

#[test]
fn every_kind_of_node_survives_an_import_and_an_export() {
    let home = zookeeper("");
    home.expect(0, "import data --out ours");
    let oak = json!({
        "op": "node", "path": "/oak", "data": "<tree>", "persistent": true, "acl": "world:anyone:cdrwa",
        "czxid": 2, "mzxid": 12, "pzxid": 9, "ctime": time_of(2), "mtime": time_of(12),
        "version": 2, "cversion": 3, "aversion": 0, "numChildren": 1,
    });
    assert_eq!(node(&home, "ours", "/oak"), oak);
    for (path, key, value) in [
        ("/oak/lock", "ephemeralOwner", json!("0x1000015e8a90000")),
        ("/grove", "container", json!(true)),
        ("/grove", "data", json!(null)),
        ("/leaf", "ttlMs", json!(1_u64 << 39)),
        ("/leaf", "acl", json!("digest:ann:hash=:cdrwa")),
        ("/zookeeper/quota/oak/zookeeper_stats", "data", json!("count=2,bytes=6")),
    ] {
        assert_eq!(node(&home, "ours", path).get(key), Some(&value), "{path}");
    }

    assert_says(&home.expect(0, "export ours --out back"), &["extendedTypesEnabled=true"]);
    home.expect(0, "verify back");
    home.expect(0, "import back --out again");
    assert_eq!(state(&home, "again"), state(&home, "data"));
}

#[test]
fn an_export_has_the_epochs_that_an_ensemble_needs() {
    let home = zookeeper("");
    home.write("data/version-2/log.300000001", log(3 << 32 | 1, SESSION, [delete("/leaf")]));
    home.expect(0, "import data --out ours");
    home.expect(0, "export ours --out back");

    let files = home.dir.path().join("back/version-2");
    for name in ["acceptedEpoch", "currentEpoch"] {
        assert_eq!(fs::read_to_string(files.join(name)).unwrap(), "3");
    }
    assert!(files.join("snapshot.300000001").exists());
}

#[test]
fn a_fuzzy_snapshot_in_any_compression_and_the_log_give_the_same_tree() {
    let whole = state(&zookeeper(""), "data");
    let plain = fuzzy_snapshot();
    for (suffix, bytes) in [(".gz", gzip(&plain)), (".snappy", snappy(&plain)), ("", plain)] {
        let (home, file) = (zookeeper(""), format!("data/version-2/snapshot.2{suffix}"));
        home.write(&file, &bytes);
        assert_eq!(home.json("verify data")[0]["compared"], 1);
        assert_eq!(home.json("import data --out ours")[0]["fromSnapshot"], file);
        assert_eq!(state(&home, "ours"), whole);
        assert_eq!(
            home.column("diff data --from-zxid 3 --until-zxid 4", "op"),
            json!(["changed", "added"])
        );

        home.write(&file, &bytes[..bytes.len() - 9]);
        assert_says(&home.expect(1, "verify data"), &[&file, "no transaction"]);
        assert_says(&home.expect(0, "import data --out older"), &["went on despite", &file]);
        assert_eq!(state(&home, "older"), whole);
    }
}

#[test]
fn a_snapshot_that_the_log_does_not_lead_to_is_damage() {
    let home = zookeeper("");
    let nodes = [built_in(), vec![Node::new("/stranger", "", 1)]].concat();
    home.write("data/version-2/snapshot.1", snapshot(&[(SESSION, 30_000)], &nodes));
    assert_says(
        &home.expect(1, "verify data"),
        &["snapshot.1: the snapshot before it and the log give another tree"],
    );
}

#[test]
fn a_log_that_is_kept_apart_is_asked_for() {
    let home = zookeeper("");
    fs::create_dir_all(home.dir.path().join("fast/version-2")).unwrap();
    for log in LOGS {
        fs::rename(home.dir.path().join(log), home.dir.path().join(log.replace("data", "fast")))
            .unwrap();
    }
    assert_says(&home.expect(2, "import data --out ours"), &["--data-log-dir"]);
    assert_says(&home.expect(2, "serve --config zoo.cfg"), &["holds snapshots but no log"]);
    assert_eq!(home.json("import data --data-log-dir fast --out ours")[0]["zxid"], 12);

    change(&home, "zoo.cfg", |config| config.extend(b"dataLogDir=fast\n"));
    assert_eq!(Client::new(&home.serve()).call(client::get("/oak")).first(), b"<tree>");
    assert!(home.dir.path().join("fast/log").exists());
}

#[test]
fn a_torn_tail_is_sound_and_a_wrong_length_is_not() {
    let last = record(12, SESSION, history().pop().unwrap()).len();
    for written in [1, 10, 30, last - 1] {
        let home = zookeeper("");
        change(&home, LOGS[1], |log| {
            let start = log.len() - 4096 - last;
            log[start + written..].fill(0);
        });
        assert_eq!(home.json("verify data")[0]["recoverable"]["zxid"], 11);
    }
    // ZooKeeper takes each of these for the end of the log.
    for (length_at, lost) in [(16 + 9, "zxids 0x7 to 0x7"), (usize::MAX, "zxids from 0xc on")] {
        let home = zookeeper("");
        change(&home, LOGS[1], |log| {
            let in_last_record = log.len() - 4096 - last + 10;
            log[length_at.min(in_last_record)] ^= 1;
        });
        assert_says(&home.expect(1, "import data --out ours"), &[LOGS[1], lost]);
    }
}

#[test]
fn damage_or_a_missing_log_stops_an_import_and_repair_saves_what_came_before() {
    let home = zookeeper("");
    flip_a_bit(&home.dir.path().join(LOGS[0]), "<twig>");
    for command in ["import data --out ours", "serve --config zoo.cfg", "dump data", "verify data"]
    {
        assert_says(&home.expect(1, command), &["log.1, byte 159: bad checksum: zxids 0x3 to 0x3"]);
    }
    assert_says(&home.expect(2, "repair data --apply"), &["--out"]);
    assert_eq!(
        home.json("repair data --out ours --apply")[0]["lost"],
        json!({"first": 3, "last": 12})
    );
    assert_eq!(node(&home, "ours", "/oak")["data"], "acorn");

    fs::remove_file(home.dir.path().join(LOGS[0])).unwrap();
    assert_says(&home.expect(1, "import data --out new"), &["zxids 0x1 to 0x6"]);
    fs::remove_file(home.data.join("version-2/snapshot.0")).unwrap();
    assert_says(&home.expect(1, "serve --config zoo.cfg"), &["no sound snapshot"]);
}

#[test]
fn the_digest_shows_a_log_that_is_missing_at_the_end_of_an_epoch() {
    let home = zookeeper("");
    home.expect(0, "export data --out whole");
    let exported = fs::read(home.dir.path().join("whole/version-2/snapshot.c")).unwrap();
    let digest = u64::from_be_bytes(*exported[exported.len() - 21..].first_chunk().unwrap());
    let next_epoch = log(1 << 32 | 1, 2, [create_session(1000).with_digest(digest)]);
    home.write("data/version-2/log.100000001", next_epoch);
    home.expect(0, "verify data");

    fs::remove_file(home.dir.path().join(LOGS[1])).unwrap();
    assert_says(&home.expect(1, "import data --out ours"), &["does not have the digest"]);
}

#[test]
fn clients_that_have_seen_an_epoch_with_no_transaction_are_not_ahead_of_an_import() {
    let home = zookeeper("");
    home.write("data/version-2/currentEpoch", "5");
    assert_eq!(home.json("import data --out ours")[0]["zxid"], 5_u64 << 32);
}

#[test]
fn an_empty_newest_log_shows_by_its_name_that_the_one_before_is_missing() {
    let home = zookeeper("");
    home.write("data/version-2/log.d", "");
    home.expect(0, "verify data");
    fs::remove_file(home.dir.path().join(LOGS[1])).unwrap();
    assert_says(&home.expect(1, "import data --out ours"), &["zxids 0x7 to 0xc"]);
}

#[test]
fn an_overlap_is_reported_and_replayed_once() {
    let home = zookeeper("");
    let whole = state(&home, "data");
    home.write(LOGS[0], log(1, SESSION, history()[..9].to_vec()));
    assert_says(
        &home.expect(1, "verify data"),
        &["log.7, byte 16: the log goes back from 0x9 to 0x7"],
    );
    assert_eq!(state(&home, "data"), whole);
}

#[test]
fn serve_takes_over_with_the_sessions_and_refuses_once_zookeeper_has_written_again() {
    let home = zookeeper("");
    let theirs = || LOGS.map(|log| fs::read(home.dir.path().join(log)).unwrap());
    let (before, server) = (theirs(), home.serve());
    assert_says(&server.messages(), &["imported ZooKeeper's files"]);

    let session =
        Session { id: SESSION.to_be_bytes(), password: PASSWORD.to_be_bytes(), timeout_ms: 30_000 };
    assert!(Client::resume(&server, Session { password: [0; 16], ..session }).is_none());
    let mut client = Client::resume(&server, session).unwrap();
    let next = client.call(client::create("/oak/n", "", SEQUENTIAL));
    assert_eq!((next.first(), next.zxid), (&b"/oak/n0000000002"[..], 13));
    server.stop();

    let server = home.serve();
    assert!(!server.messages().contains("imported") && theirs() == before);
    Client::resume(&server, session).unwrap().must(client::get("/oak/n0000000002"));
    server.stop();

    let later = [history()[6..].to_vec(), vec![close_session(&["/oak/lock"])]].concat();
    home.write(LOGS[1], log(7, SESSION, later));
    assert_says(
        &home.expect(2, "serve --config zoo.cfg"),
        &["ZooKeeper has written", "since it was imported"],
    );
    fs::remove_file(home.data.join("imported-from-zookeeper")).unwrap();
    assert_says(&home.expect(2, "serve --config zoo.cfg"), &["was not imported from there"]);
    fs::rename(home.data.join("version-2"), home.dir.path().join("away")).unwrap();
    home.serve().stop();
}

#[test]
fn dump_follows_zookeeper_into_its_next_log() {
    let home = zookeeper("");
    let mut follower = Follower::new(&home.data);
    while follower.next()["zxid"] != 12 {}

    let file = home.dir.path().join(LOGS[1]);
    let written = file.metadata().unwrap().len() as usize - 4096;
    overwrite(&file, written, &record(13, SESSION, delete("/leaf")));
    assert_eq!(follower.next()["path"], "/leaf");
    home.write("data/version-2/log.e", log(14, SESSION, [delete("/grove")]));
    assert_eq!(follower.next()["path"], "/grove");
}
