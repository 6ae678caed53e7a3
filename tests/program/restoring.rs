//! Going back in time with `merge --out`, and getting past damage with `repair`.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::client::*;
use crate::harness::{Home, Server, assert_says, treering};
use crate::tools_rig::{contents, flip_a_bit, small_grove};

fn serve(home: &Home, dir: &str) -> Server {
    let arguments = ["serve", "--data-dir", dir, "--listen", "127.0.0.1:0"];
    Server::start(treering().args(arguments), home.dir.path())
}

/// The contents of all the files below `dir`.
fn all_below(dir: &Path) -> Vec<Vec<u8>> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| fs::read(&path).map_or_else(|_| all_below(&path), |file| vec![file]))
        .collect()
}

#[test]
fn a_restore_undoes_a_delete_ends_old_sessions_and_uses_no_zxid_twice() {
    let home = Home::new("");
    let server = home.serve();
    let mut client = Client::new(&server);
    client.must(create("/config", "precious", 0));
    client.must(create("/lock", "", EPHEMERAL));
    std::thread::sleep(std::time::Duration::from_millis(2));
    client.must(delete("/config"));
    let time = home.json("dump data --zxid 3")[0]["time"].clone();

    // The old server is still running.
    let mut seen = vec![4];
    for (out, point) in
        [("by-zxid", "--until-zxid 0x3".into()), ("by-time", format!("--until-time {time}"))]
    {
        let restored = &home.json(&format!("merge data {point} --out {out}"))[0];
        assert_eq!([&restored["untilZxid"], &restored["removedEphemerals"]], [3, 1]);
        home.expect(0, &format!("verify {out}"));

        let server = serve(&home, out);
        assert!(Client::resume(&server, client.session).is_none());
        let mut newcomer = Client::new(&server);
        assert_eq!(newcomer.call(get("/config")).first(), b"precious");
        assert_eq!(newcomer.call(get("/lock")).error, NO_NODE);
        seen.push(restored["zxid"].as_u64().unwrap());
        seen.push(newcomer.call(set("/config", "")).zxid);
    }
    assert!(seen.is_sorted_by(|a, b| a < b) && seen[1] >> 32 > 0, "{seen:x?}");
}

#[test]
fn a_point_that_cannot_be_restored_is_refused_and_nothing_is_made() {
    let home = small_grove();
    home.expect(0, "merge data --until-zxid 5 --out once");
    for (command, reason) in [
        ("merge data --until-zxid 11 --out new", "past the end of the log, which is zxid 0xa"),
        ("merge data --until-time 2020-01-01 --out new", "no transaction from that time"),
        ("merge once --until-zxid 3 --out new", "before the oldest state"),
        ("merge data --until-zxid 5", "needs --out"),
        ("merge data --until-zxid 5 --out once", "once is not empty"),
    ] {
        assert_says(&home.expect(2, command), &[reason]);
    }
    assert!(!home.dir.path().join("new").exists());
}

#[test]
fn a_restore_reaches_up_to_damage_and_not_past_it() {
    let home = small_grove();
    flip_a_bit(&home.files("log")[1], "<ring 7>");
    assert_says(&home.expect(1, "merge data --until-zxid 8 --out new"), &["zxids 0x7 to 0x7"]);
    assert_eq!(home.json("merge data --until-zxid 6 --out new")[0]["nodes"], 4 + 5);
}

#[test]
fn a_restored_directory_that_loses_its_snapshot_is_not_served_empty() {
    let home = small_grove();
    home.expect(0, "merge data --out new");
    fs::remove_dir_all(home.dir.path().join("new/snapshots")).unwrap();
    assert_says(
        &home.expect(1, "serve --data-dir new --listen 127.0.0.1:0"),
        &["no sound snapshot"],
    );
}

#[test]
fn repair_shows_what_it_would_lose_acts_only_when_told_and_keeps_the_originals() {
    let home = small_grove();
    assert_says(&home.expect(0, "repair data --apply"), &["nothing to repair"]);
    flip_a_bit(&home.files("log")[1], "<ring 6>");
    let originals = contents(&home);

    let plan = home.expect(1, "repair data");
    assert_says(&plan, &["loses     zxids 0x6 to 0xa", "treering repair data --apply"]);
    assert!(contents(&home) == originals);

    let repaired = &home.json("repair data --apply")[0];
    assert_eq!(repaired["lost"], json!({"first": 6, "last": 10}));
    let kept = all_below(&home.dir.path().join(repaired["originals"][0].as_str().unwrap()));
    assert!(originals.iter().all(|file| kept.contains(file)));

    home.expect(0, "verify data");
    let server = home.serve();
    let mut client = Client::new(&server);
    assert_eq!([client.call(get("/5")).error, client.call(get("/6")).error], [0, NO_NODE]);
    assert!(client.call(create("/6", "", 0)).zxid > 1 << 32);
    assert_says(&home.expect(2, "repair data --apply"), &["in use"]);
}

#[test]
fn damage_that_a_snapshot_or_the_log_makes_up_for_is_repaired_with_no_loss() {
    for (subdirectory, n, near, plan) in
        [("log", 0, "<ring 3>", "startNewLog"), ("snapshots", 1, "TRNGMANI", "setSnapshotsAside")]
    {
        let home = small_grove();
        home.expect(0, "merge data");
        let before = home.json("dump data --nodes --show-secrets");
        flip_a_bit(&home.files(subdirectory)[n], near);

        let repaired = &home.json("repair data --apply")[0];
        assert_eq!([&repaired["plan"], &repaired["lost"]], [&json!(plan), &json!(null)]);
        home.expect(0, "verify data");
        assert_eq!(home.json("dump data --nodes --show-secrets"), before);
        assert_eq!(Client::new(&home.serve()).call(create("/11", "", 0)).zxid, 12);
    }
}

#[test]
fn a_lost_newest_segment_is_a_loss_with_no_known_end() {
    let home = small_grove();
    fs::remove_file(home.files("log").pop().unwrap()).unwrap();
    assert_says(&home.expect(1, "repair data"), &["loses     zxids from 0x9 on"]);

    let before = contents(&home);
    assert_eq!(home.json("repair data --out new --apply")[0]["recoverable"]["zxid"], 8);
    assert!(contents(&home) == before);
    assert_eq!(Client::new(&serve(&home, "new")).call(get("/8")).error, 0);
}
