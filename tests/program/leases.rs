//! Leases through ordinary requests, `treering lease`, and the offline tools.

use std::fs;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::json;

use crate::client::*;
use crate::ensemble::{Ensemble, next};
use crate::harness::{Home, Process, Server, assert_says, eventually, json_lines, treering};

const NODE_EXISTS: i32 = -110;
const BAD_ARGUMENTS: i32 = -8;

fn node(name: &str) -> String {
    format!("/zookeeper/leases/{name}")
}

/// A new session that acts as the holder `name`.
fn acting_as(server: &Server, name: &str) -> Client {
    let mut client = Client::new(server);
    client.must(log_in(&format!("{name}:{name}'s secret")));
    client
}

fn enrolled(server: &Server, name: &str, limits: &str) -> Client {
    let mut client = acting_as(server, name);
    client.must(create(&node(&format!("holder/{name}")), limits, 0));
    client
}

/// `treering lease` with these arguments, and with the secret that [`acting_as`] gives `name`.
fn lease(server: &Server, name: &str, arguments: &str) -> Command {
    let mut command = treering();
    command.arg("lease").args(arguments.split(' ')).env("TREERING_SERVER", &server.address);
    command
        .env("TREERING_LEASE_HOLDER", name)
        .env("TREERING_LEASE_SECRET", format!("{name}'s secret"));
    command
}

#[track_caller]
fn expect(code: i32, mut command: Command) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{command:?}: {said}");
    said
}

/// A `lease run` whose command would go on for a minute, in a shell and a child of that.
struct Running {
    runner: Process,
    sleeper: String,
}

impl Running {
    fn start(home: &Home, servers: &str, soft: &str) -> Self {
        let script = "trap 'echo > asked' TERM; (trap '' TERM; exec sleep 60) & echo $! > new; mv new pid; wait; wait";
        let mut runner = treering();
        runner.args(["lease", "run", "/job", "-s", servers, "--soft", soft, "--wait", "30s"]);
        runner.args(["--", "sh", "-c", script]).current_dir(&home.dir).stderr(Stdio::piped());
        let runner = Process::spawn(&mut runner);
        let file = home.dir.path().join("pid");
        eventually("the command runs", || file.exists());
        let sleeper = fs::read_to_string(&file).unwrap().trim().into();
        fs::remove_file(file).unwrap();
        Self { runner, sleeper }
    }

    fn is_at_work(&self) -> bool {
        fs::read(format!("/proc/{}/cmdline", self.sleeper)).is_ok_and(|line| !line.is_empty())
    }

    #[track_caller]
    fn expect_lost(mut self, why: &str) {
        let said = std::io::read_to_string(self.runner.0.stderr.take().unwrap()).unwrap();
        assert_eq!(self.runner.exit_code(), Some(75), "{said}");
        assert_says(&said, &[why, "the command was stopped"]);
        eventually("the command is gone", || !self.is_at_work());
    }
}

#[test]
fn ordinary_requests_take_read_and_release_leases() {
    let home = Home::new("4lw.commands.whitelist=mntr");
    let server = home.serve();
    let (mut holder, mut other) = (Client::new(&server), Client::new(&server));
    let before = other.call(list("/zookeeper")).body;
    holder.must(create(&node("holder/ann"), "soft=1m", 0));
    let grant = holder.call(multi([create(&node("path/ann/oak"), "", 0), create("/oak", "", 0)]));

    let text = format!("holder=ann,token={},path=/oak", grant.zxid);
    assert_eq!(other.call(get(&node("path/*/oak"))).first(), text.as_bytes());
    assert!(other.call(list(&node("prefix/ann"))).body.ends_with(text.as_bytes()));
    assert_eq!(other.call(get(&node("holder/ann"))).first(), b"soft=60000ms,hard=1200000ms");
    assert_eq!(other.call(set("/oak", "mine")).error, NO_AUTH);
    assert_eq!(other.call(watch(&node("path/*/oak"))).error, BAD_ARGUMENTS);
    assert_eq!(other.call(create("/zookeeper/leases", "", 0)).error, NODE_EXISTS);
    assert_eq!(other.call(list("/zookeeper")).body, before);
    assert_eq!((server.figure("treering_leases"), server.figure("treering_lease_holders")), (1, 1));

    let many = (0..5000).map(|n| create(&node(&format!("path/ann/oak/{n}")), "", 0));
    assert_eq!(holder.count(0, many), 5000);
    assert_eq!(expect(0, lease(&server, "bob", "list /oak")).lines().count(), 5001);
    holder.must(delete(&node("prefix/ann/oak")));
    other.must(set("/oak", "mine"));
    eventually("they are swept away", || server.figure("treering_leases") == 0);
}

#[test]
fn holders_are_listed_in_pages_that_a_client_accepts() {
    let home = Home::new("");
    let server = home.serve();
    let mut client = Client::new(&server);
    let names: Vec<_> = (0..8200).map(|n| format!("{n:0128}")).collect();
    let holders = names.iter().map(|name| create(&node(&format!("holder/{name}")), "", 0));
    assert_eq!(client.count(0, holders), names.len());

    let first = client.call(list(&node("holder")));

    assert!(first.body.len() < 1 << 20);
    assert!(first.body.ends_with(format!("more={}/{}", node("after"), names[4095]).as_bytes()));
    let lines = json_lines(&expect(0, lease(&server, "cy", "list --holders --format json")));
    assert!(lines.iter().map(|line| &line["holder"]).eq(&names));
}

#[test]
fn a_lease_that_is_taken_through_a_follower_outlives_the_leader_and_then_lapses() {
    let mut ensemble = Ensemble::running("4lw.commands.whitelist=*");
    let leader = ensemble.wait_until_all_serve();
    let mut ann = enrolled(&ensemble[next(leader)], "ann", "soft=1m");
    ann.must(create(&node("path/ann/oak"), "", 0));
    drop(ensemble.take(leader));

    let heir = ensemble.wait_until_all_serve();
    let follower = &ensemble[6 - leader - heir];
    let (mut ann, mut bob) = (acting_as(follower, "ann"), enrolled(follower, "bob", ""));
    assert_eq!(bob.call(create("/oak", "", 0)).error, NO_AUTH);
    assert_eq!(bob.call(create(&node("path/bob/oak"), "", 0)).error, NODE_EXISTS);
    ann.must(create("/oak", "", 0));
    ann.must(set(&node("holder/ann"), "hard=1500ms"));

    ensemble.start(leader);
    ensemble.wait_until_all_serve();
    drop(ensemble.take(heir));
    let last = ensemble.wait_until_all_serve();
    eventually("the lease lapses", || ensemble[leader].figure("treering_leases") == 0);
    Client::new(&ensemble[last]).must(set("/oak", "free"));
}

#[test]
fn the_command_acquires_renews_reassigns_releases_and_lists() {
    let home = Home::new("");
    let server = home.serve();
    let run = |code, name, arguments| expect(code, lease(&server, name, arguments));
    assert_says(
        &run(0, "ann", "acquire /a /a/b /c /d /e --soft 1m"),
        &["path=/a/b holder=ann token="],
    );
    assert_says(&run(1, "bob", "acquire /free /c"), &["/c is leased to ann"]);
    assert_says(&run(1, "ann", "reassign /c --to bob"), &["there is no holder bob"]);
    let mut impostor = lease(&server, "ann", "renew");
    impostor.env("TREERING_LEASE_SECRET", "a guess");
    assert_says(&expect(1, impostor), &["another secret"]);
    server.stop();

    let server = home.serve();
    let run = |code, name, arguments| expect(code, lease(&server, name, arguments));
    let paths = || -> Vec<String> {
        let lines = json_lines(&run(0, "cy", "list --format json"));
        lines
            .iter()
            .map(|line| format!("{} {}", line["path"], line["holder"]).replace('"', ""))
            .collect()
    };
    run(0, "bob", "acquire");
    run(0, "ann", "reassign /c --to bob");
    assert_says(&run(1, "ann", "renew /a /c"), &["/c is not leased to ann"]);
    run(0, "ann", "release --prefix /a");
    run(0, "ann", "release /d");
    assert_eq!(paths(), ["/c bob", "/e ann"]);

    run(0, "ann", "renew --soft 50ms");
    run(0, "bob", "acquire /e --wait 30s");
    run(0, "ann", "release --all");
    assert_eq!(run(0, "cy", "list --holders"), "holder holder=bob softMs=60000 hardMs=1200000\n");
    run(1, "cy", "release --holder bob --all");
    run(0, "cy", "release --holder bob --all --force");
    assert_eq!(paths(), [""; 0]);
}

#[test]
fn a_command_runs_alone_with_its_token_and_its_status_is_passed_on() {
    let home = Home::new("");
    let server = home.serve();
    let script = "\"$0\" lease renew /job && \"$0\" lease list | grep token=$TREERING_LEASE_TOKEN; \
                  \"$0\" lease run /job -- true; echo second=$?; exit 3";
    let mut run = lease(&server, "unused", "run /job -- sh -c");
    run.args([script, env!("CARGO_BIN_EXE_treering")]);
    assert_says(&expect(3, run), &["path=/job holder=run-", "second=75"]);
    assert_says(
        &expect(2, lease(&server, "ann", "run /job -- /no/such")),
        &["cannot run /no/such"],
    );
    assert_eq!(expect(0, lease(&server, "ann", "list --holders")), "");
}

#[test]
fn a_command_is_gone_before_its_lease_is_whatever_befalls_the_runner() {
    let home = Home::new("");
    let server = home.serve();
    let mut bob = enrolled(&server, "bob", "");
    for signal in [Signal::KILL, Signal::STOP] {
        let running = Running::start(&home, &server.address, "3s");
        assert!(running.is_at_work());
        running.runner.signal(signal);
        eventually("bob takes over", || bob.call(create(&node("path/bob/job"), "", 0)).error == 0);
        assert!(!running.is_at_work(), "{signal:?}");
        bob.must(delete(&node("path/bob/job")));
    }
    let running = Running::start(&home, &server.address, "3s");
    bob.must(delete(&node("path/*/job")));
    running.expect_lost("/job is not leased");
}

#[test]
fn a_command_outlasts_a_leader_and_is_stopped_when_no_server_answers() {
    let mut ensemble = Ensemble::running("");
    let (home, leader) = (Home::new(""), ensemble.wait_until_all_serve());
    let servers = [1, 2, 3].map(|number| ensemble[number].address.clone()).join(",");
    let running = Running::start(&home, &servers, "5s");
    drop(ensemble.take(leader));
    let heir = ensemble.wait_until_all_serve();
    // Its renewals are the only writes.
    let mut watcher = ensemble.synced(heir);
    let before = watcher.call(ping()).zxid;
    eventually("it has renewed", || watcher.call(ping()).zxid > before + 1);
    assert!(running.is_at_work());

    drop(ensemble.take(heir));
    running.expect_lost("no renewal was acknowledged");
    assert!(home.dir.path().join("asked").exists(), "it was first asked to stop");
}

#[test]
fn the_offline_tools_show_keep_and_drop_leases() {
    let home = Home::new("");
    let server = home.serve();
    let mut ann = enrolled(&server, "ann", "");
    ["a", "b", "c"]
        .iter()
        .for_each(|path| ann.must(create(&node(&format!("path/ann/{path}")), "", 0)));
    ann.must(delete(&node("path/ann/c")));
    server.stop();

    assert_eq!(home.column("dump data --path /c", "op"), json!(["grantLease", "releaseLease"]));
    assert_eq!(home.column("dump data --op putHolder", "ownerDigest"), json!(["x"]));
    home.expect(0, "merge data");
    assert_says(&home.expect(0, "verify data"), &["2 leases"]);
    assert_eq!(home.column("dump data --nodes --op lease", "token"), json!([3, 4]));
    assert_eq!(home.column("diff data --from-zxid 3", "lease"), json!(["/b"]));
    assert_eq!(
        home.json("inspect data")[0]["largestHolders"],
        json!([{"holder": "ann", "leases": 2}])
    );
    assert_says(&home.expect(0, "export data --out zoo"), &["2 leases", "ZooKeeper cannot hold"]);
    assert_says(&home.expect(0, "merge data --out restored"), &["released  2 leases"]);
    assert_eq!(home.expect(0, "dump restored --nodes --op lease,holder"), "");
    assert_eq!(Client::new(&home.serve()).call(create("/a", "", 0)).error, NO_AUTH);
}

#[test]
fn a_standby_shows_leases_and_once_promoted_enforces_and_times_them() {
    let (oak, ash) = (Home::new(""), Home::new(""));
    let active = oak.serve();
    enrolled(&active, "ann", "").must(create(&node("path/ann/oak"), "", 0));
    enrolled(&active, "cy", "hard=2s").must(create(&node("path/cy/elm"), "", 0));
    let mut standby = treering();
    standby.args(["serve", "--config", "zoo.cfg", "--standby-of"]).arg(&oak.data);
    let standby = Server::start(&mut standby, ash.dir.path());
    eventually("it has the lease", || {
        let listing = lease(&standby, "bob", "list /oak").output().unwrap();
        listing.stdout.starts_with(b"lease path=/oak holder=ann")
    });

    drop(active);
    ash.expect(0, "promote data");
    let mut bob = Client::new(&standby);
    assert_eq!(bob.call(create("/oak", "", 0)).error, NO_AUTH);
    acting_as(&standby, "ann").must(create("/oak", "", 0));
    eventually("the other lapses", || bob.call(create("/elm", "", 0)).error == 0);
}
