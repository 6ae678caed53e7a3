//! `dump` and `verify` on the edit logs of HDFS.

use std::fs;

use serde_json::json;

use crate::forge::hdfs::*;
use crate::forge::{fields, time_of};
use crate::harness::{Home, assert_says};
use crate::tools_rig::{Follower, flip_a_bit, overwrite};

const FINISHED: &str = "current/edits_0000000000000000001-0000000000000000006";
const IN_PROGRESS: &str = "current/edits_inprogress_0000000000000000007";

fn segment(layout: i32, first: u64, ops: impl IntoIterator<Item = Op>) -> Vec<u8> {
    header(layout)
        .into_iter()
        .chain((first..).zip(ops).flat_map(|(txid, op)| record(txid, op)))
        .collect()
}

fn in_progress(first: u64, ops: impl IntoIterator<Item = Op>) -> Vec<u8> {
    [segment(-63, first, ops), vec![0xff; 4096]].concat()
}

/// A file is written in the finished segment, and renamed and deleted in the other.
fn name_node() -> Home {
    let (home, file) = (Home::new(""), "/oak/leaf");
    fs::create_dir(home.dir.path().join("current")).unwrap();
    let ops = [
        start(),
        mkdir("/oak", 16386, time_of(2)),
        add(file, 16387, time_of(3)),
        add_block(file, 77),
        close(file, 77, time_of(5)),
        end(),
    ];
    home.write(FINISHED, segment(-63, 1, ops));
    let ops = [start(), rename(file, "/ash", time_of(8)), delete("/ash", time_of(9))];
    home.write(IN_PROGRESS, in_progress(7, ops));
    home
}

#[test]
fn each_operation_is_one_object_with_the_names_that_oev_uses() {
    let home = name_node();
    let lines = home.json("dump .");
    assert!(lines.iter().map(|line| &line["txid"]).eq(1..=9));
    assert_eq!(lines[0], json!({"op": "OP_START_LOG_SEGMENT", "txid": 1, "size": 17}));
    assert_eq!(
        lines[2]["permission_status"],
        json!({"username": "hdfs", "groupname": "staff", "mode": 0o755})
    );
    assert_eq!([&lines[2]["op"], &lines[2]["client_machine"]], ["OP_ADD", "127.0.0.1"]);
    for line in &lines[3..=4] {
        assert_eq!(line["blocks"], json!([{"block_id": 77, "num_bytes": 300, "genstamp": 1001}]));
    }
    let renamed = json!({
        "op": "OP_RENAME_OLD", "txid": 8, "time": time_of(8), "timestamp": time_of(8),
        "src": "/oak/leaf", "dst": "/ash",
        "rpc_clientid": "01234567-89ab-cdef-0011-223344556677", "rpc_callid": 7,
    });
    assert_eq!(lines[7], renamed);

    assert_eq!(home.column("dump . --path /ash", "txid"), json!([8, 9]));
    assert_eq!(home.column("dump . --op mkdir,OP_DELETE --from-txid 3", "txid"), json!([9]));
    assert_says(&home.expect(0, "verify ."), &["9 transactions, txids 1 to 9"]);
}

#[test]
fn surrogates_protobuf_and_unknown_operations_are_read() {
    let home = Home::new("");
    let xattr = b"\x12\x0a\x02/f\x12\x0c\x08\x00\x12\x04tint\x1a\x02\xff\x00";
    let acl = b"\x11\x0a\x02/f\x12\x0b\x08\x00\x10\x01\x18\x05\x22\x03ann";
    let ops = [
        mkdir(b"/\xed\xa0\xbc\xed\xbc\xb3", 1, 0),
        Op(43, fields().raw(xattr).string("").int(-2)),
        Op(40, fields().raw(acl)),
        Op(99, fields().raw("secret")),
    ];
    home.write("anything", segment(-64, 1, ops));

    let lines = home.json("dump anything");
    assert_eq!(lines[0]["path"], "/🌳");
    assert_eq!(
        lines[1]["xattrs"],
        json!([{"namespace": "USER", "name": "tint", "valueBase64": "/wA="}])
    );
    assert_eq!(
        lines[2]["acl"],
        json!([{"scope": "DEFAULT", "type": "USER", "name": "ann", "perm": "r-x"}])
    );
    assert_eq!(lines[3], json!({"op": "OP_UNKNOWN", "txid": 4, "size": 23}));
}

#[test]
fn a_torn_segment_in_progress_is_sound_and_a_finished_one_is_not() {
    let home = name_node();
    let mut torn = segment(-63, 7, [start(), delete("/oak", 0)]);
    torn.truncate(torn.len() - 9);
    home.write(IN_PROGRESS, [torn, vec![0xff; 99]].concat());
    assert_says(&home.expect(0, "verify ."), &["byte 25: a write that never finished"]);

    let whole = fs::read(home.dir.path().join(FINISHED)).unwrap();
    home.write(FINISHED, &whole[..whole.len() - 20]);
    assert_says(&home.expect(1, "verify ."), &[FINISHED, "txids 5 to 6 cannot be read"]);
}

#[test]
fn damage_and_gaps_are_named_with_their_txids() {
    let home = name_node();
    flip_a_bit(&home.dir.path().join(FINISHED), "/oak");
    for command in ["verify .", "dump ."] {
        assert_says(&home.expect(1, command), &[FINISHED, "byte 25: bad checksum: txids 2 to 2"]);
    }
    home.write(FINISHED, segment(-63, 1, [start(), end()]));
    let shorter = home.dir.path().join("current/edits_1-2");
    fs::rename(home.dir.path().join(FINISHED), shorter).unwrap();
    assert_says(&home.expect(1, "verify ."), &["is missing: txids 3 to 6"]);
}

#[test]
fn older_layouts_and_images_are_named_and_refused() {
    let home = Home::new("");
    for (name, bytes, what) in [
        ("stored", segment(-51, 1, [start()]), "an HDFS edit log of layout -51"),
        ("copy", b"HDFSIMG1 and more".into(), "an HDFS namespace image"),
        ("fsimage_0000000000000000016", fields().int(-40).long(1).0, "an HDFS namespace image"),
    ] {
        home.write(name, bytes);
        for command in ["dump", "verify"] {
            assert_says(&home.expect(2, &format!("{command} {name}")), &[what, "not supported"]);
        }
    }
}

#[test]
fn dump_follows_a_name_node_across_a_roll() {
    let home = name_node();
    let mut follower = Follower::new(home.dir.path());
    (1..=9).for_each(|txid| assert_eq!(follower.next()["txid"], txid));

    let (old, finished) = (home.dir.path().join(IN_PROGRESS), "current/edits_7-10");
    overwrite(&old, old.metadata().unwrap().len() as usize - 4096, &record(10, end()));
    fs::rename(old, home.dir.path().join(finished)).unwrap();
    home.write("current/edits_inprogress_11", in_progress(11, [start()]));
    (10..=11).for_each(|txid| assert_eq!(follower.next()["txid"], txid));
}
