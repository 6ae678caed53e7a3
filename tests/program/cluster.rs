//! A cluster of real processes, as its clients and its operator see it.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::client::*;
use crate::crashes::{BUSY, Load};
use crate::ensemble::{Ensemble, next, spare_port};
use crate::harness::{Home, Server, assert_says, eventually, treering};
use crate::migrating::{LOGS, PASSWORD, SESSION, zookeeper};
use crate::security::Authority;
use crate::tools_rig::flip_a_bit;

fn roles(home: &Home) -> Vec<String> {
    let status = home.run(&["status", "--config", "zoo.cfg", "--format", "json"]).out;
    let status: serde_json::Value = serde_json::from_str(&status).unwrap();
    let members = status["members"].as_array().unwrap().iter();
    let mut roles: Vec<_> = members.map(|one| one["role"].as_str().unwrap().to_owned()).collect();
    roles.sort();
    roles
}

fn copy_into(from: &Home, dir: &str, to: &Home) {
    let from = from.dir.path().join(dir).join(".");
    assert!(Command::new("cp").arg("-a").args([&from, &to.data]).status().unwrap().success());
}

#[test]
fn a_write_on_one_member_fires_a_watch_on_another() {
    let ensemble = Ensemble::running("");
    let leader = ensemble.wait_until_all_serve();
    let [mut writer, mut watcher] = [next(leader), next(next(leader))].map(|n| ensemble.synced(n));
    assert_eq!(watcher.call(watch_for("/oak")).error, NO_NODE);
    writer.must(create("/oak", "acorn", 0));
    assert_eq!(watcher.receive().unwrap().xid, -1);
    assert_eq!(watcher.call(get("/oak")).first(), b"acorn");
    assert_eq!(roles(ensemble.home(1)), ["follower", "follower", "leader"]);
}

#[test]
fn fifty_leaders_are_killed_under_load_and_nothing_is_lost() {
    let (mut ensemble, load) = (Ensemble::running(BUSY), Load::default());
    let mut holder = ensemble.synced(1);
    holder.must(create("/lock", "mine", EPHEMERAL));
    for kill in 0..50 {
        let leader = ensemble.wait_until_all_serve();
        let busy = if kill % 2 == 0 { leader } else { next(leader) };
        load.run(&ensemble[busy], 500 + 37 * kill, || ensemble[leader].signal(Signal::KILL));
        drop(ensemble.take(leader));
        let heir = ensemble.wait_until_all_serve();
        load.check(&ensemble[heir]);
        let mut holder = Client::resume(&ensemble[heir], holder.session).unwrap();
        assert_eq!(holder.call(get("/lock")).first(), b"mine");
        ensemble.start(leader);
    }
    ensemble.wait_until_all_serve();
    for number in 1..=3 {
        load.check(&ensemble[number]);
        ensemble.home(number).expect(0, "verify data");
    }
}

#[test]
fn a_rolling_restart_hands_over_and_drops_no_session() {
    let mut ensemble = Ensemble::running("");
    let mut holder = ensemble.synced(1);
    holder.must(create("/lock", "mine", EPHEMERAL));
    for _ in 0..3 {
        let leader = ensemble.wait_until_all_serve();
        let stopped = ensemble.take(leader);
        stopped.stop();
        let heir = ensemble.wait_until_all_serve();
        Client::resume(&ensemble[heir], holder.session).unwrap().must(set("/lock", "still"));
        ensemble.start(leader);
    }
}

#[test]
fn an_observer_joins_gets_a_vote_and_replaces_the_leader() {
    let mut ensemble = Ensemble::running("reconfigEnabled=true");
    ensemble.synced(1).must(create("/oak", "acorn", 0));
    ensemble.enlist(Home::new("reconfigEnabled=true"), ":observer");
    ensemble.configure(4);
    ensemble.start(4);
    let line = ensemble.lines[3].clone();
    ensemble.home(1).expect(0, &format!("reconfig --config zoo.cfg --add {line}"));
    let leader = ensemble.wait_until_all_serve();
    assert_eq!(roles(ensemble.home(1)), ["follower", "follower", "leader", "observer"]);
    ensemble.synced(4).must(set("/oak", "sapling"));

    let voter = line.replace("observer", "participant");
    ensemble
        .home(1)
        .expect(0, &format!("reconfig --config zoo.cfg --add {voter} --remove {leader}"));
    drop(ensemble.take(leader));
    ensemble.wait_until_all_serve();
    drop(ensemble.take(next(leader)));
    ensemble.wait_until_all_serve();
    let mut client = ensemble.synced(4);
    client.must(set("/oak", "tree"));
    let config = String::from_utf8(client.call(get("/zookeeper/config")).first().into()).unwrap();
    assert!(config.contains(&voter) && !config.contains(&format!("server.{leader}=")), "{config}");
}

#[test]
fn a_client_reconfigures_only_with_leave_to() {
    // The digest of `super:test`.
    let settings = "reconfigEnabled=true\nDigestAuthenticationProvider.superDigest=super:D/InIHSb7yEEbrWz8b9l71RjZJU=";
    let ensemble = Ensemble::running(settings);
    let leader = ensemble.wait_until_all_serve();
    let leaving = next(next(leader)).to_string();
    let remove = || Request::new(16).int(-1).bytes(&leaving).int(-1).raw(&[0xff; 8]);
    let mut client = ensemble.synced(next(leader));
    assert_eq!(client.call(remove()).error, NO_AUTH);
    client.must(log_in("super:test"));
    let config = String::from_utf8(client.call(remove()).first().into()).unwrap();
    assert_eq!(config.matches("server.").count(), 2, "{config}");
}

#[test]
fn a_member_with_the_wrong_secret_is_kept_out_and_told() {
    let mut ensemble = Ensemble::running("quorum.secret=the old oak by the well");
    ensemble.synced(1).must(create("/oak", "acorn", 0));
    drop(ensemble.take(3));
    let config = fs::read_to_string(ensemble.home(3).dir.path().join("zoo.cfg")).unwrap();
    ensemble.home(3).write("zoo.cfg", config.replace("oak", "elm"));
    ensemble.start(3);
    eventually("it names the cause", || ensemble[3].messages().contains("secret"));
    assert_eq!(ensemble.mode(3), None);
    assert!(!ensemble[3].messages().contains("by the well"));
    assert_eq!(roles(ensemble.home(3)), ["absent", "absent", "no leader"]);
}

#[test]
fn members_trust_each_other_by_certificate() {
    let settings =
        "sslQuorum=true\nssl.quorum.keyStore.location=keys\nssl.quorum.trustStore.location=trust";
    let (mut ensemble, authority) = (Ensemble::new(settings), Authority::new());
    (1..=3).for_each(|number| authority.equip(ensemble.home(number)));
    ensemble.start_all();
    ensemble.synced(3).must(create("/oak", "acorn", 0));
    drop(ensemble.take(3));
    Authority::new().equip(ensemble.home(3));
    ensemble.start(3);
    eventually("it names the cause", || ensemble[3].messages().contains("certificate"));
    assert_eq!(ensemble.mode(3), None);
}

#[test]
fn members_on_other_machines_need_a_secret() {
    let home = Home::new("server.1=127.0.0.1:2888:3888\nserver.2=oak.invalid:2888:3888");
    fs::create_dir(&home.data).unwrap();
    home.write("data/myid", "1");
    assert_says(&home.expect(2, "serve --check --config zoo.cfg"), &["quorum.secret"]);
}

#[test]
fn a_standalone_directory_grows_into_a_cluster() {
    let homes = [(); 3].map(|()| Home::new(""));
    let alone = homes[0].serve();
    let mut holder = Client::new(&alone);
    holder.must(create("/lock", "mine", EPHEMERAL));
    alone.stop();
    let mut ensemble = Ensemble::of(homes);
    [2, 3].into_iter().for_each(|number| {
        copy_into(ensemble.home(1), "data", ensemble.home(number));
        ensemble.home(number).write("data/myid", number.to_string());
    });
    ensemble.start_all();
    Client::resume(&ensemble[2], holder.session).unwrap().must(set("/lock", "still"));
    drop(ensemble.take(1));
    assert_says(
        &ensemble.home(1).expect(2, "serve --data-dir data --listen 127.0.0.1:0"),
        &["cluster"],
    );
}

#[test]
fn the_newest_of_a_zookeeper_ensemble_seeds_every_member() {
    let mut ensemble = Ensemble::of([(); 3].map(|()| zookeeper("")));
    fs::remove_file(ensemble.home(1).dir.path().join(LOGS[1])).unwrap();
    assert_says(&ensemble.home(1).expect(2, "serve --config zoo.cfg"), &["import"]);

    let dirs = [1, 2, 3].map(|number| ensemble.home(number).data.display().to_string());
    ensemble.home(1).expect(0, &format!("import {} --out seed", dirs.join(" ")));
    (1..=3).for_each(|number| copy_into(ensemble.home(1), "seed", ensemble.home(number)));
    ensemble.start_all();
    let (id, password) = (SESSION.to_be_bytes(), PASSWORD.to_be_bytes());
    let session = Session { id, password, timeout_ms: 30_000 };
    assert_eq!(Client::resume(&ensemble[1], session).unwrap().call(get("/oak")).first(), b"<tree>");
}

#[test]
fn a_damaged_member_sets_its_files_aside_and_repairs_from_the_others() {
    let mut ensemble = Ensemble::running("");
    let victim = next(ensemble.wait_until_all_serve());
    let mut client = ensemble.synced(victim);
    ["<oak>", "<elm>", "<ash>"]
        .iter()
        .for_each(|name| client.must(create(&format!("/{name}"), "", 0)));
    ensemble.take(victim).stop();
    flip_a_bit(ensemble.home(victim).files("log").last().unwrap(), "<oak>");
    ensemble.home(victim).expect(1, "verify data");
    assert_says(&ensemble.home(victim).expect(2, "repair data --apply"), &["repairs itself"]);
    ensemble.home(victim).shell("cp -r data worse && truncate -s 0 worse/log/*");
    assert_says(&ensemble.home(victim).expect(2, "repair worse --apply"), &["repairs itself"]);
    ensemble.start(victim);
    ensemble.wait_until_all_serve();
    ensemble.synced(victim).must(get("/<oak>"));
    assert_says(&ensemble[victim].messages(), &["aside-"]);
}

#[test]
fn the_offline_tools_read_a_member_and_bring_back_a_cluster_that_is_lost() {
    let mut ensemble = Ensemble::running("");
    let leader = ensemble.wait_until_all_serve();
    let mut client = ensemble.synced(leader);
    client.must(create("/oak", "acorn", 0));
    client.must(set("/oak", "tree"));
    drop([leader, next(leader), next(next(leader))].map(|number| ensemble.take(number)));

    let home = ensemble.home(leader);
    assert_eq!(home.column("dump data --path /oak", "op"), json!(["create", "setData"]));
    for command in ["verify data", "inspect data", "merge data", "export data --out zk"] {
        home.expect(0, command);
    }
    home.expect(0, "merge data --out rescued");
    let mut rescued = Ensemble::new("");
    (1..=3).for_each(|number| copy_into(home, "rescued", rescued.home(number)));
    rescued.start_all();
    assert_eq!(rescued.synced(2).call(get("/oak")).first(), b"tree");

    ensemble.start_all();
    assert_eq!(ensemble.synced(leader).call(get("/oak")).first(), b"tree");
}

#[test]
fn one_command_runs_three_members() {
    let (home, port) = (Home::new(""), [(); 3].map(|()| spare_port())[0].to_string());
    let running = Server::start(treering().args(["ensemble", "--port", &port]), home.dir.path());
    let status = || home.run(&["status", "--config", "ensemble/1/zoo.cfg"]).code;
    let served = std::panic::catch_unwind(|| eventually("all three serve", || status() == Some(0)));
    running.stop();
    served.unwrap();
    assert_eq!(status(), Some(1));
}
