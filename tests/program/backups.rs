//! Backups of a server, a standby and a cluster member, and what can be restored from them.

use std::fs::{self, File};
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::client::*;
use crate::crashes::{BUSY, Load};
use crate::ensemble::{Ensemble, next, spare_port};
use crate::harness::{Home, Server, assert_says, eventually, treering};
use crate::tools_rig::{contents, flip_a_bit};

const BACK_UP: &str = "backup --from data --out backup";
/// It snapshots all the time, and purges nothing.
const HOARDING: &str = "log.segmentBytes=262144\nsnapCount=2000\nautopurge.purgeInterval=0";

/// A home whose server can be backed up over HTTPS, and the command that does so.
fn with_admin_port(settings: &str) -> (Home, String) {
    let port = spare_port();
    let home = Home::new(&format!("admin.serverPort={port}\nadmin.tokenFile=token\n{settings}"));
    home.write("token", "for-the-backups-of-this-server");
    (home, format!("backup --from https://127.0.0.1:{port} --token-file token --out backup"))
}

/// A running `backup --follow`, which is killed when it is dropped.
struct Following(Option<Child>);

impl Following {
    fn new(home: &Home, command: &str) -> Self {
        let mut backup = treering();
        backup.args(command.split(' ')).arg("--follow").current_dir(&home.dir);
        let messages = File::create(home.dir.path().join("messages")).unwrap();
        Self(Some(backup.stdout(Stdio::piped()).stderr(messages).spawn().unwrap()))
    }

    fn stop(mut self) -> String {
        let child = self.0.take().unwrap();
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let _ = self.0.take().map(|mut child| child.kill().and_then(|()| child.wait()));
    }
}

fn await_message(home: &Home, phrase: &str) {
    let messages = home.dir.path().join("messages");
    eventually(phrase, || fs::read_to_string(&messages).unwrap().contains(phrase));
}

fn await_season(home: &Home, season: &str) {
    let dump = || home.run(&["dump", "backup", "--nodes", "--path", "/season"]).out;
    eventually("the backup has it", || dump().contains(season));
}

/// Returns the zxid.
fn set_season(server: &Server, season: &str) -> u64 {
    let mut client = Client::new(server);
    client.call(create("/season", "", 0));
    let reply = client.call(set("/season", season));
    assert_eq!(reply.error, 0);
    reply.zxid
}

#[track_caller]
fn assert_restores(home: &Home, point: &str, season: &str) {
    home.expect(0, format!("restore backup --out restored {point}").trim());
    assert_says(&home.expect(0, "dump restored --nodes --path /season"), &[season]);
    home.shell("rm -r restored");
}

/// A time between the writes before and those after.
fn now() -> String {
    let millis = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis();
    sleep(Duration::from_millis(2));
    format!("--until-time {millis}")
}

fn summary(home: &Home, command: &str) -> Value {
    home.json(command).remove(0)
}

fn snapshot_count(home: &Home) -> usize {
    fs::read_dir(home.dir.path().join("backup/part-000001/snapshots")).unwrap().count()
}

fn write_until_it_snapshots(home: &Home, server: &Server) {
    let (mut client, newest) = (Client::new(server), home.files("snapshots").pop());
    eventually("it snapshots", || {
        client.count(0, (0..500).map(|_| set("/", [1; 100])));
        home.files("snapshots").pop() > newest
    });
}

#[test]
fn backups_under_load_outlive_the_servers_directory() {
    let (secure, over_https) = with_admin_port(BUSY);
    for (home, command) in [(Home::new(BUSY), BACK_UP), (secure, &over_https)] {
        let load = Load::default();
        for _ in 0..3 {
            let server = home.serve();
            load.run(&server, 3000, || {
                let run = home.run(&command.split(' ').collect::<Vec<_>>());
                server.signal(Signal::KILL);
                assert_eq!(run.code, Some(0), "{run:?}");
            });
        }
        let server = home.serve();
        set_season(&server, "the very last");
        home.expect(0, command);
        drop(server);

        home.shell("rm -r data");
        home.expect(0, "verify backup");
        home.expect(0, "restore backup --out data");
        let server = home.serve();
        load.check(&server);
        assert_eq!(Client::new(&server).call(get("/season")).first(), b"the very last");
    }
}

#[test]
fn a_killed_servers_last_batch_is_backed_up_though_nothing_vouches_for_it() {
    let (home, load) = (Home::new(""), Load::default());
    let mut server = home.serve();
    load.run(&server, 1000, || server.signal(Signal::KILL));
    server.wait();

    let before = contents(&home);
    home.expect(0, BACK_UP);
    assert!(contents(&home) == before, "the server's files are only read");
    assert_eq!(home.json("dump backup"), home.json("dump data"));

    set_season(&home.serve(), "spring");
    assert_eq!(summary(&home, BACK_UP)["parts"].as_array().unwrap().len(), 1);
}

#[test]
fn each_run_adds_only_what_is_new_and_any_point_is_restored() {
    let home = Home::new("");
    let server = home.serve();
    let spring = set_season(&server, "spring");
    assert_says(&home.expect(0, BACK_UP), &["3 transactions and 1 snapshot", "covers", "holds"]);
    set_season(&server, "summer");
    let summer = now();
    let autumn = set_season(&server, "autumn");

    let added = summary(&home, BACK_UP);
    assert_eq!((&added["copiedTransactions"], &added["copiedSnapshots"]), (&6.into(), &0.into()));
    assert_eq!(added["parts"][0]["last"]["zxid"], autumn);
    let again = summary(&home, BACK_UP);
    assert_eq!((&again["copiedBytes"], &again["bytes"]), (&0.into(), &added["bytes"]));

    assert_restores(&home, &format!("--until-zxid {spring}"), "spring");
    assert_restores(&home, &summer, "summer");
    assert_restores(&home, "", "autumn");
    let too_early = home.expect(2, "restore backup --until-time 2020-01-01 --out restored");
    assert_says(&too_early, &["before the oldest state in the backup"]);
}

#[test]
fn a_backup_that_is_only_a_snapshot_is_restored_by_time_too() {
    let home = Home::new("");
    let server = home.serve();
    set_season(&server, "spring");
    server.stop();
    home.expect(0, "merge data");
    assert_eq!(summary(&home, BACK_UP)["copiedTransactions"], 0);
    assert_restores(&home, &now(), "spring");
}

#[test]
fn following_rides_out_restarts_and_can_be_read_meanwhile() {
    let (secure, over_https) = with_admin_port("");
    for (home, command) in [(Home::new(""), BACK_UP), (secure, &over_https)] {
        let following = Following::new(&home, command);
        await_message(&home, "waiting for");
        for season in ["spring", "summer", "autumn"] {
            let server = home.serve();
            let zxid = set_season(&server, season);
            await_season(&home, season);
            assert_restores(&home, &format!("--until-zxid {zxid}"), season);
            home.expect(0, "verify backup");
        }
        let _server = home.serve();
        assert_says(&home.expect(2, command), &["another backup is being written"]);
        assert_says(&following.stop(), &["9 transactions and 1 snapshot"]);
    }
}

#[test]
fn a_backup_that_is_killed_at_any_moment_is_sound_and_is_carried_on() {
    let (home, load) = (Home::new(HOARDING), Load::default());
    let server = home.serve();
    let mut pauses = fastrand::Rng::with_seed(7);
    load.run(&server, 100, || {
        for _ in 0..12 {
            let _killed = Following::new(&home, BACK_UP);
            sleep(Duration::from_millis(pauses.u64(..200)));
        }
        server.signal(Signal::KILL);
    });
    drop(server);
    if home.dir.path().join("backup/part-000001").exists() {
        home.expect(0, "verify backup --checksums-only");
    }
    assert_eq!(summary(&home, BACK_UP)["parts"].as_array().unwrap().len(), 1);
    home.shell("rm -r data");
    home.expect(0, "restore backup --out data");
    load.check(&home.serve());
}

#[test]
fn a_server_that_has_purged_past_the_backup_leaves_a_gap_and_both_sides_are_kept() {
    let home = Home::new(BUSY);
    let server = home.serve();
    let spring = set_season(&server, "spring");
    home.expect(0, BACK_UP);
    let summer = set_season(&server, "summer");
    let in_the_gap = now();
    let oldest = home.files("log").remove(0).with_extension("");
    while home.files("log")[0].with_extension("") == oldest {
        write_until_it_snapshots(&home, &server);
    }
    set_season(&server, "autumn");

    assert_says(&home.expect(0, BACK_UP), &["gap       the server had purged"]);
    assert_restores(&home, &format!("--until-zxid {spring}"), "spring");
    assert_restores(&home, "", "autumn");
    for point in [format!("--until-zxid {summer}"), in_the_gap] {
        let refusal = home.expect(2, &format!("restore backup {point} --out restored"));
        assert_says(&refusal, &["in a gap", &format!("{spring:#x}"), "backup/part-000001"]);
    }
    assert_says(&home.expect(0, "verify backup"), &["part-000001", "part-000002"]);

    assert_eq!(summary(&home, &format!("{BACK_UP} --keep 1ms"))["parts"][1], Value::Null);
    assert_restores(&home, "", "autumn");
}

#[test]
fn a_server_that_was_restored_or_put_back_replaces_nothing() {
    for (undo, cause) in [("restored", "was restored"), ("copied", "no longer had")] {
        let home = Home::new("");
        set_season(&home.serve(), "spring");
        home.expect(0, "restore data --out restored");
        home.shell("cp -a data copied");
        let server = home.serve();
        let (summer, in_summer) = (set_season(&server, "summer"), now());
        set_season(&server, "autumn");
        drop(server);
        home.expect(0, BACK_UP);

        home.shell(&format!("mv data first; mv {undo} data; rm -rf restored"));
        set_season(&home.serve(), "second spring");
        assert_says(&home.expect(0, BACK_UP), &["gap", cause]);
        assert_restores(&home, "", "second spring");
        assert_restores(&home, &in_summer, "summer");
        if undo == "copied" {
            let refusal =
                home.expect(2, &format!("restore backup --until-zxid {summer} --out twice"));
            assert_says(&refusal, &["twice", "part-000001", "part-000002"]);
        } else {
            assert_says(&home.expect(2, "backup --from first --out backup"), &["moved on from"]);
        }
    }
}

#[test]
fn a_backup_keeps_what_it_was_last_told_to() {
    let home = Home::new("");
    set_season(&home.serve(), "spring");
    home.expect(0, &format!("{BACK_UP} --keep 1ms"));
    home.expect(0, "restore data --out restored");
    home.shell("rm -r data; mv restored data");

    home.expect(0, BACK_UP);
    assert_eq!(summary(&home, BACK_UP)["parts"][1], Value::Null, "the first part has expired");
}

#[test]
fn only_what_the_window_does_not_need_expires() {
    let home = Home::new(HOARDING);
    let server = home.serve();
    let spring = set_season(&server, "spring");
    let hasty = format!("{BACK_UP} --keep 1ms");
    home.expect(0, BACK_UP);
    let mut times = Vec::new();
    for season in ["summer", "autumn", "winter"] {
        set_season(&server, season);
        times.push(now());
        write_until_it_snapshots(&home, &server);
        home.expect(0, BACK_UP);
    }
    assert_eq!(snapshot_count(&home), 1, "within a week, one is enough");

    home.expect(0, &hasty);
    assert_eq!(snapshot_count(&home), 2, "nothing goes on the strength of one snapshot");
    assert_restores(&home, &format!("--until-zxid {spring}"), "spring");
    assert_restores(&home, &times[1], "autumn");

    write_until_it_snapshots(&home, &server);
    let first = &summary(&home, &hasty)["parts"][0]["first"];
    assert_eq!(snapshot_count(&home), 2);
    assert!(!home.dir.path().join("backup/part-000001/log/000000000002.segz").exists());
    home.expect(2, &format!("restore backup {} --out restored", times[1]));
    assert_restores(&home, &format!("--until-time {}", first["time"]), "winter");
    home.expect(0, "verify backup");
}

#[test]
fn nothing_expires_behind_a_damaged_snapshot() {
    let home = Home::new(HOARDING);
    let (server, hasty) = (home.serve(), format!("{BACK_UP} --keep 1ms"));
    let spring = set_season(&server, "spring");
    home.expect(0, &hasty);
    write_until_it_snapshots(&home, &server);
    home.expect(0, &hasty);
    let snapshots = fs::read_dir(home.dir.path().join("backup/part-000001/snapshots")).unwrap();
    let second = snapshots.map(|file| file.unwrap().path()).max().unwrap();

    let following = Following::new(&home, &hasty);
    await_message(&home, "following");
    flip_a_bit(&second, "TRNGMANI");
    write_until_it_snapshots(&home, &server);
    await_message(&home, "nothing expires behind");
    following.stop();
    assert_restores(&home, &format!("--until-zxid {spring}"), "spring");
}

#[test]
fn damage_is_not_copied_and_a_damaged_part_is_left_as_it_is() {
    let home = Home::new("");
    let server = home.serve();
    set_season(&server, "spring");
    home.expect(0, BACK_UP);
    flip_a_bit(&home.dir.path().join("backup/part-000001/log/000000000002.seg"), "spring");
    assert_says(&home.expect(0, BACK_UP), &["DAMAGED", "the part before it is damaged"]);
    assert_restores(&home, "", "spring");
    assert_says(&home.expect(1, "verify backup"), &["DAMAGED", "sound     backup/part-000002"]);

    set_season(&server, "summer");
    set_season(&server, "autumn");
    server.stop();
    flip_a_bit(&home.files("log")[0], "summer");
    assert_says(&home.expect(1, BACK_UP), &["cannot back up", "checksum"]);
    assert_restores(&home, "", "spring");
}

#[test]
fn a_backup_is_never_served_or_changed_in_place() {
    let home = Home::new("");
    let server = home.serve();
    set_season(&server, "spring");
    home.expect(0, BACK_UP);
    home.shell("cp -a backup untouched");
    for dir in ["backup", "backup/part-000001"] {
        for command in [
            format!("serve --config zoo.cfg --data-dir {dir}"),
            format!("serve --config zoo.cfg --data-dir {dir} --standby-of data"),
            format!("checkpoint --from data --data-dir {dir}"),
            format!("merge {dir}"),
        ] {
            assert_says(&home.expect(2, &command), &["is a backup", "treering restore"]);
        }
        assert_says(&home.expect(2, &format!("repair {dir} --apply")), &["--out"]);
    }
    home.shell("diff -r backup untouched");
}

#[test]
fn the_wrong_directory_on_either_side_is_refused() {
    let (home, other) = (Home::new(""), Home::new(""));
    home.serve().stop();
    other.serve().stop();
    home.expect(0, BACK_UP);
    for (arguments, why) in [
        (format!("--from {} --out backup", other.data.display()), "another store"),
        ("--from backup/part-000001 --out backup".into(), "this very backup"),
        ("--from data --out data".into(), "neither empty nor"),
        ("--from data --out backup/part-000001".into(), "neither empty nor"),
        ("--from dta --out new".into(), "holds no store"),
    ] {
        assert_says(&home.expect(2, &format!("backup {arguments}")), &[why]);
    }
    assert!(!home.dir.path().join("new").exists());
}

#[test]
fn one_backup_is_fed_by_an_active_and_by_its_standby_across_a_promotion() {
    let (oak, ash) = (Home::new(""), Home::new("4lw.commands.whitelist=*"));
    let mut active = oak.serve();
    let follow = || {
        let mut command = treering();
        command.args(["serve", "--config", "zoo.cfg", "--standby-of"]).arg(&oak.data);
        Server::start(&mut command, ash.dir.path())
    };
    let from_oak = format!("backup --from {} --out backup", oak.data.display());
    let (standby, following) = (follow(), Following::new(&ash, BACK_UP));
    set_season(&active, "spring");
    await_season(&ash, "spring");
    following.stop();

    standby.stop();
    set_season(&active, "summer");
    ash.expect(0, &from_oak);
    assert_says(&ash.expect(2, BACK_UP), &["has yet to get"]);

    let (standby, following) = (follow(), Following::new(&ash, BACK_UP));
    ash.expect(0, "promote data");
    set_season(&standby, "autumn");
    await_season(&ash, "autumn");
    assert!(!following.stop().contains("gap"));
    active.wait();
    assert_says(&ash.expect(2, &from_oak), &["has taken over"]);
}

#[test]
fn one_backup_is_fed_by_any_member_across_elections() {
    let members = [(); 3].map(|()| with_admin_port(HOARDING));
    let over_https = members.each_ref().map(|(_, command)| command.clone());
    let mut ensemble = Ensemble::of(members.map(|(home, _)| home));
    let (home, load) = (with_admin_port("").0, Load::default());
    ensemble.start_all();
    let leader = ensemble.wait_until_all_serve();
    let follower = ensemble.home(next(leader)).data.display();
    home.expect(0, &format!("backup --from {follower} --out backup"));
    let following = Following::new(&home, &over_https[leader - 1]);
    load.run(&ensemble[leader], 3000, || ensemble[leader].signal(Signal::KILL));
    drop(ensemble.take(leader));
    let heir = ensemble.wait_until_all_serve();
    ensemble.start(leader);
    set_season(&ensemble[heir], "spring");
    await_season(&home, "spring");
    following.stop();

    set_season(&ensemble[heir], "summer");
    assert!(!home.expect(0, &over_https[heir - 1]).contains("gap"));
    home.expect(0, "verify backup");
    assert_restores(&home, "", "summer");
    home.expect(0, "restore backup --out data");
    load.check(&home.serve());
}

#[test]
fn what_a_member_does_not_know_to_be_committed_is_left_out_and_named() {
    let (mut ensemble, home) = (Ensemble::running(""), Home::new(""));
    let leader = ensemble.wait_until_all_serve();
    set_season(&ensemble[leader], "spring");
    let mut client = ensemble.synced(leader);
    for follower in [next(leader), next(next(leader))] {
        ensemble[follower].signal(Signal::STOP);
    }
    // A small one would wait for any audit that is outstanding.
    client.send([set("/season", "never".repeat(100_000))]).unwrap();
    eventually("it is logged", || {
        ensemble.home(leader).run(&["dump", "data"]).out.contains("never")
    });
    for follower in [next(leader), next(next(leader))] {
        drop(ensemble.take(follower));
    }

    let command = format!("backup --from {} --out backup", ensemble.home(leader).data.display());
    assert_says(&home.expect(1, &command), &["left out", "not known to be committed"]);
    assert_restores(&home, "", "spring");
}

#[test]
fn a_server_that_grows_into_a_cluster_keeps_its_backup_and_loses_its_standby() {
    let (homes, home) = ([(); 3].map(|()| Home::new("")), Home::new(""));
    let (alone, data) = (homes[0].serve(), homes[0].data.display().to_string());
    let following = Following::new(&home, &format!("backup --from {data} --out backup"));
    let mut serve = treering();
    serve.args(["serve", "--config", "zoo.cfg", "--standby-of", &data]);
    let mut standby = Server::start(&mut serve, home.dir.path());
    eventually("it follows", || standby.messages().contains("following"));
    let spring = set_season(&alone, "spring");
    await_season(&home, "spring");
    alone.stop();

    let mut ensemble = Ensemble::of(homes);
    ensemble.start_all();
    set_season(&ensemble[1], "summer");
    await_season(&home, "summer");
    assert!(!following.stop().contains("gap"));
    assert_restores(&home, &format!("--until-zxid {spring}"), "spring");
    assert_eq!(standby.wait().code(), Some(2));
    assert_says(&standby.messages(), &["cluster member's"]);
}
