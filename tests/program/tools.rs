//! `dump`, `diff`, `inspect`, `verify` and `merge`, on our own files.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use treering_log::Log;

use crate::client::*;
use crate::crashes::{BUSY, Load};
use crate::harness::{Home, assert_says, eventually, json_lines, treering};
use crate::tools_rig::{Follower, contents, flip_a_bit, overwrite, small_grove};

const EVERY_COMMAND: [&[&str]; 4] =
    [&["serve", "--config", "zoo.cfg"], &["verify", "data"], &["merge", "data"], &["dump", "data"]];

#[test]
fn dump_shows_each_change_with_data_exact_in_json_escaped_in_text_and_no_secrets() {
    let home = Home::new("");
    let server = home.serve();
    let mut client = Client::new(&server);
    client.must(log_in("ann:secret"));
    client.must(create_private("/é b", "\x1b[2J\"hi\"\n"));
    client.must(set("/é b", [0xff, 0]));
    client.must(delete("/é b"));

    let mut lines = json_lines(&home.run(&["dump", "data", "--format", "json"]).out);
    let session = format!("{:#x}", u64::from_be_bytes(client.session.id));
    for (zxid, line) in (1..).zip(&mut lines) {
        let mut take = |key| line.as_object_mut().unwrap().remove(key).unwrap();
        assert_eq!(
            [take("index"), take("zxid"), take("session")],
            [json!(zxid), json!(zxid), json!(session)]
        );
        assert!(take("time").is_u64());
    }
    let expected = [
        json!({"op": "createSession", "timeoutMs": 40_000}),
        json!({"op": "create", "path": "/é b", "persistent": true, "acl": "digest:ann:x:cdrwa", "data": "\x1b[2J\"hi\"\n"}),
        json!({"op": "setData", "path": "/é b", "version": 1, "dataBase64": "/wA="}),
        json!({"op": "delete", "path": "/é b"}),
    ];
    assert_eq!(lines, expected);

    let text = home.run(&["dump", "data"]).out;
    assert!(
        text.contains(
            r#" create         path="/é b" persistent=true acl=digest:ann:x:cdrwa data="\x1b[2J\"hi\"\n""#
        ),
        "{text}"
    );
    assert!(text.contains(r#"data="\xff\x00""#) && text.lines().count() == 4, "{text}");
}

#[test]
fn merge_folds_the_log_into_a_snapshot_that_serves_and_dumps() {
    let home = small_grove();
    let merged = home.run(&["merge", "data"]);
    assert_eq!(
        merged.out,
        "merged 10 transactions into data/snapshots/00000000000000000010.snap: 13 nodes at zxid 0xa\n"
    );

    let before = contents(&home);
    assert!(home.run(&["merge", "data"]).out.starts_with("nothing to merge"));
    assert!(contents(&home) == before);

    let nodes = json_lines(
        &home.run(&["dump", "--format=json", "data/snapshots/00000000000000000010.snap"]).out,
    );
    assert!(nodes.iter().any(|node| node["path"] == "/7"
        && node["czxid"] == 7
        && node["data"] == "<ring 7>".repeat(900)));
    flip_a_bit(&home.files("log")[0], "<ring 2>");
    let server = home.serve();
    assert_eq!(
        Client::new(&server).call(get("/2")).first(),
        "<ring 2>".repeat(900).as_bytes(),
        "the old log is not needed"
    );
    assert!(home.run(&["merge", "data"]).err.contains("in use"));
}

#[test]
fn a_snapshot_is_dumped_as_its_tree_is_and_a_subtree_needs_only_its_own_slices() {
    let home = Home::new("");
    let server = home.serve();
    let (mut client, mut random) = (Client::new(&server), fastrand::Rng::with_seed(1));
    // Each of these is larger than a slice.
    for tree in ["/ash", "/elm", "/oak"] {
        client.must(create(tree, "", 0));
        for n in 0..3 {
            let bark: String = (0..200_000).map(|_| random.alphabetic()).collect();
            client.must(create(&format!("{tree}/{n}"), bark, 0));
        }
    }
    server.stop();
    let file = home.json("merge data")[0]["snapshot"].as_str().unwrap().to_owned();
    for filter in [
        "--op snapshot,session,node",
        "--path /elm",
        "--path /e*",
        "--path /elm/1 --path /elm/2",
        "--path /ash/0 --path /oak",
    ] {
        let listed = home.json(&format!("dump {file} {filter}"));
        assert!(
            listed.len() > 1 && listed == home.json(&format!("dump data --nodes {filter}")),
            "{filter}"
        );
    }

    let path = home.dir.path().join(&file);
    overwrite(&path, path.metadata().unwrap().len() as usize * 3 / 4, b"rot in the oak");
    assert_eq!(
        home.column(&format!("dump {file} --path /ash"), "numChildren"),
        json!([3, 0, 0, 0])
    );
    let whole = home.run(&["dump", &file]);
    assert!(whole.code == Some(1) && whole.out.is_empty() && whole.err.contains("bad checksum"));
}

#[test]
fn damage_stops_every_command_with_the_file_the_offset_and_the_zxids_and_changes_nothing() {
    let home = small_grove();
    flip_a_bit(&home.files("log")[1], "<ring 6>");
    let before = contents(&home);

    for command in EVERY_COMMAND {
        let run = home.run(command);
        let said = run.out + &run.err;
        assert_eq!(run.code, Some(1), "{said}");
        assert!(
            said.contains("000000000002.seg, byte ")
                && said.contains("zxids 0x6 to 0x6 cannot be read"),
            "{said}"
        );
    }
    assert!(contents(&home) == before);
    assert_eq!(home.run(&["dump", "data"]).out.lines().count(), 5, "what comes before it is shown");
    assert_eq!(home.run(&["verify", "data/log/000000000002.seg"]).code, Some(1));
    assert_eq!(home.run(&["verify", "data/log/000000000001.seg"]).code, Some(0));
}

#[test]
fn a_missing_segment_stops_every_command_with_its_range() {
    for (lost, range) in [(0, "entries 1 to 4"), (1, "entries 5 to 8"), (2, "entries from 9 on")] {
        let home = small_grove();
        fs::remove_file(&home.files("log")[lost]).unwrap();
        for command in EVERY_COMMAND {
            let run = home.run(command);
            assert!(
                run.code == Some(1) && (run.out + &run.err).contains(range),
                "{command:?}: {}",
                run.err
            );
        }
    }
}

#[test]
fn verify_calls_a_torn_tail_sound_and_a_damaged_snapshot_damage() {
    let home = small_grove();
    let newest = home.files("log").pop().unwrap();
    let bytes = fs::read(&newest).unwrap();
    let mark = bytes.iter().rposition(|&byte| byte != 0).unwrap() / 4096 * 4096;
    overwrite(&newest, mark, &[0; 4096]);
    flip_a_bit(&newest, "<ring 10>");
    let torn = home.run(&["verify", "data"]);
    assert!(
        torn.code == Some(0)
            && torn.out.contains("a write that never finished")
            && torn.out.contains("at zxid 0x9"),
        "{torn:?}"
    );

    flip_a_bit(&home.files("snapshots")[0], "zookeeper");
    let damaged = home.run(&["verify", "data"]);
    assert!(
        damaged.code == Some(1) && damaged.out.contains("00000000000000000000.snap, byte "),
        "{damaged:?}"
    );
    assert!(damaged.out.contains("12 nodes and 1 session at zxid 0x9"));
}

#[test]
fn what_is_not_ours_cannot_be_verified_dumped_or_merged() {
    let home = Home::new("");
    for command in ["verify", "dump", "merge", "inspect", "repair"] {
        for path in ["missing", "zoo.cfg", ".", "/dev/null"] {
            let run = home.run(&[command, path]);
            assert!(run.code == Some(2) && run.err.contains(path), "{command} {path}: {run:?}");
        }
    }
    assert_eq!(fs::read_dir(&home.dir).unwrap().count(), 1, "nothing was made");
}

#[test]
fn an_embedders_opaque_entries_are_dumped_and_verified_but_not_merged() {
    let home = Home::new("");
    let log = Log::open(home.data.join("log")).unwrap();
    log.append(b"spring")
        .and_then(|_| log.append(&[0x80]))
        .and_then(|_| log.purge_through(1))
        .unwrap();
    log.close().unwrap();

    let expected = [
        json!({"op": "entry", "index": 1, "term": 0, "kind": 0, "data": "spring"}),
        json!({"op": "entry", "index": 2, "term": 0, "kind": 0, "dataBase64": "gA=="}),
        json!({"op": "purge", "index": 1, "term": 0}),
    ];
    assert_eq!(json_lines(&home.run(&["dump", "data/log", "--format", "json"]).out), expected);
    assert_eq!(
        [home.run(&["verify", "data"]).code, home.run(&["verify", "data/log"]).code],
        [Some(0); 2]
    );
    assert!(home.run(&["merge", "data"]).err.contains("holds opaque version 1"));
}

#[test]
fn verify_is_right_beside_a_server_that_rolls_compacts_and_purges() {
    let home = Home::new(BUSY);
    let server = home.serve();
    Load::default().run(&server, 10_000, || {
        let runs: Vec<_> = (0..20)
            .flat_map(|_| [home.run(&["verify", "data"]), home.run(&["verify", "data/log"])])
            .collect();
        server.signal(rustix::process::Signal::KILL);
        runs.iter().for_each(|run| assert_eq!(run.code, Some(0), "{run:?}"));
    });
}

#[test]
fn a_log_that_has_been_purged_is_dumped_and_restored_within_its_range() {
    let home = Home::new("snapCount=4\nlog.segmentEntries=2\nlog.segmentBytes=65536");
    let server = home.serve();
    let mut client = Client::new(&server);
    eventually("the first segment is purged", || {
        client.must(create("/n", "", SEQUENTIAL));
        !home.files("log")[0].to_str().unwrap().contains("000000000001.")
    });
    server.stop();

    let first = home.json("inspect data")[0]["restorable"]["first"].as_u64().unwrap();
    assert_eq!(home.column(&format!("dump data --zxid {}", first + 1), "zxid"), json!([first + 1]));
    assert_eq!(
        home.json(&format!("merge data --until-zxid {first} --out new"))[0]["untilZxid"],
        first
    );
    let too_early = home.expect(2, &format!("merge data --until-zxid {} --out older", first - 1));
    assert_says(&too_early, &["before the oldest state"]);
}

#[test]
fn dump_is_quiet_when_its_reader_goes_away() {
    let (home, (reader, writer)) = (small_grove(), std::io::pipe().unwrap());
    drop(reader);
    let output = treering().arg("dump").arg(&home.data).stdout(writer).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn dump_tells_who_deleted_a_node_and_when() {
    let home = Home::new("");
    let server = home.serve();
    let (mut planter, mut feller) = (Client::new(&server), Client::new(&server));
    for path in ["/oak", "/oak/twig", "/oaken"] {
        planter.must(create(path, "", 0));
    }
    std::thread::sleep(std::time::Duration::from_millis(2));
    feller.must(multi([delete("/oak/twig"), delete("/oaken")]));
    let feller = format!("{:#x}", u64::from_be_bytes(feller.session.id));

    let [culprit] = &home.json("dump data --op DELETE --path /oak/")[..] else { panic!() };
    assert_eq!((&culprit["path"], &culprit["session"]), (&json!("/oak/twig"), &json!(feller)));

    let zxids = |filter: &str| home.column(&format!("dump data {filter}"), "zxid");
    assert_eq!(zxids(&format!("--session {feller}")), json!([2, 6, 6]));
    assert_eq!(zxids(&format!("--from-time {}", culprit["time"])), json!([6, 6]));
    assert_eq!(zxids("--from-zxid 0x4 --until-zxid 5"), json!([4, 5]));
    assert_eq!(zxids("--path /oak* --op create,set-data"), json!([3, 4, 5]));
    assert_says(
        &home.expect(2, "dump data --op fell"),
        &["none of these operations: create, delete"],
    );
}

#[test]
fn secrets_are_printed_only_on_request() {
    let home = Home::new("");
    let server = home.serve();
    let mut client = Client::new(&server);
    client.must(log_in("ann:secret"));
    client.must(create_private("/private", ""));

    for command in ["dump data", "dump data --nodes", "diff data --from-zxid 0"] {
        let said = home.expect(0, command);
        assert!(said.contains("digest:ann:x:cdrwa") && !said.contains("password"), "{said}");
        let said = home.expect(0, &format!("{command} --show-secrets"));
        assert_says(&said, &["=:cdrwa", &BASE64_STANDARD.encode(client.session.password)]);
    }
}

#[test]
fn dump_follows_a_live_log_from_segment_to_segment() {
    let home = Home::new("log.segmentEntries=2\nlog.segmentBytes=65536");
    let server = home.serve();
    let mut client = Client::new(&server);
    let mut follower = Follower::new(&home.data);
    assert_eq!(follower.next()["op"], "createSession");

    for n in 0..7 {
        client.must(create(&format!("/{n}"), "", 0));
        assert_eq!(follower.next()["path"], format!("/{n}"));
    }
}

#[test]
fn diff_shows_what_changed_between_two_points_or_two_snapshots() {
    let home = Home::new("");
    let server = home.serve();
    let mut client = Client::new(&server);
    for path in ["/oak", "/oak/twig", "/ash"] {
        client.must(create(path, "seed", 0));
    }
    client.must(multi([set("/ash", "tree"), delete("/oak/twig"), create("/oak/leaf", "", 0)]));
    server.stop();

    let changes = home.json("diff data --from-zxid 4");
    let summary: Value = changes.iter().map(|line| json!([line["op"], line["path"]])).collect();
    assert_eq!(
        summary,
        json!([
            ["changed", "/ash"],
            ["changed", "/oak"],
            ["added", "/oak/leaf"],
            ["removed", "/oak/twig"]
        ])
    );
    assert_eq!([&changes[0]["before"]["data"], &changes[0]["after"]["data"]], ["seed", "tree"]);
    assert_eq!(changes[1]["after"], json!({"pzxid": 5, "cversion": 3}));
    assert_eq!(home.column("diff data --from-zxid 3 --until-zxid 4", "path"), json!(["/", "/ash"]));

    home.expect(0, "merge data");
    let [first, last] = [0, 1].map(|n| home.files("snapshots")[n].display().to_string());
    assert_eq!(
        home.column(&format!("diff {first} {last} --path /oak"), "path"),
        json!(["/oak", "/oak/leaf"])
    );
    assert_eq!(home.expect(0, &format!("diff {last} data")), "");
}

#[test]
fn inspect_shows_the_files_the_range_and_what_is_large_or_busy() {
    let home = small_grove();
    let server = home.serve();
    let mut client = Client::new(&server);
    for path in ["/3/a", "/3/b"] {
        client.must(create(path, "", 0));
    }
    (0..3).for_each(|_| client.must(set("/7", [0; 9000])));

    let glance = &home.json("inspect data --top 1")[0];
    assert_eq!(glance["restorable"], json!({"first": 0, "last": 16}));
    assert_eq!([&glance["log"][1]["first"]["zxid"], &glance["log"][1]["last"]["zxid"]], [5, 8]);
    assert_eq!(glance["largestByNodes"], json!([{"path": "/3", "nodes": 3, "bytes": 7200}]));
    assert_eq!(glance["largestByBytes"], json!([{"path": "/7", "nodes": 1, "bytes": 9000}]));
    assert_eq!(glance["busiestPaths"], json!([{"path": "/7", "changes": 4}]));
    assert_eq!(glance["busiestSessions"][0]["transactions"], 10);
    assert_says(
        &home.expect(0, "inspect data"),
        &["any zxid from 0x0 to 0x10", "Timeline", "=====."],
    );
}

#[test]
fn verify_reports_all_the_damage_what_is_left_and_what_to_do() {
    let home = small_grove();
    let log = home.files("log");
    for (n, near) in [(1, "<ring 5>"), (1, "<ring 7>"), (2, "<ring 9>")] {
        flip_a_bit(&log[n], near);
    }

    let report = &json_lines(&home.run(&["verify", "data", "--format", "json"]).out)[0];
    let damage = report["damage"].as_array().unwrap();
    let unreadable: Value = damage.iter().map(|fault| fault["unreadable"].clone()).collect();
    assert_eq!(
        unreadable,
        [5, 7, 9].map(|zxid| json!({"first": zxid, "last": zxid})).into_iter().collect::<Value>()
    );
    assert_eq!(report["recoverable"]["zxid"], 4);
    assert_eq!(report["lost"], json!({"first": 5, "last": 10}));
    assert_eq!(report["next"], "treering repair data");

    let left = json_lines(&home.run(&["dump", "data", "--keep-going", "--format", "json"]).out);
    assert!(left.iter().map(|line| &line["zxid"]).eq([1, 2, 3, 4, 6, 8, 10]));
}
