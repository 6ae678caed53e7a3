//! `treering bench`, as somebody who is sizing a server uses it.

use rustix::process::Signal;

use crate::client::{Client, create, delete, list, set};
use crate::harness::{Home, Process, Server, assert_says, eventually, treering};
use crate::security::Authority;

fn top_level(server: &Server) -> Vec<u8> {
    Client::new(server).call(list("/")).body
}

#[test]
fn every_load_is_measured_and_leaves_nothing_behind() {
    let home = Home::new("");
    let server = home.serve();
    let before = top_level(&server);
    for load in ["get", "set", "mixed", "multi", "list", "create", "lock", "watch", "session"] {
        let command =
            format!("bench {} -l {load} -c 3 -n 250 --siblings 100 -t 50ms", server.address);
        let report = home.json(&command).remove(0);
        let [median, most] =
            ["p50", "max"].map(|name| report["latencyMicros"][name].as_u64().unwrap());
        assert!(report["count"].as_u64() > Some(0) && 0 < median && median <= most, "{report}");
        assert!(load != "create" || report["count"] == 250, "{report}");
        assert_eq!(top_level(&server), before, "{load}");
    }
}

#[test]
fn a_fixed_rate_sends_no_more_than_is_due() {
    let home = Home::new("");
    let server = home.serve();
    let report = home.json(&format!("bench {} --rate 200 --time 500ms", server.address)).remove(0);
    assert!((1..=100).contains(&report["count"].as_u64().unwrap()), "{report}");
}

#[test]
fn a_value_that_it_never_wrote_is_reported() {
    let home = Home::new("");
    let server = home.serve();
    let command = format!("bench {} -l get -n 3 -t 200ms --keep /app/bench", server.address);
    assert_says(&home.expect(0, &command), &["3 nodes of 100 bytes", "a second", "p99"]);

    assert_says(&home.expect(2, &format!("{command} --bytes 5")), &["other --bytes"]);

    let mut meddler = Client::new(&server);
    meddler.must(set("/app/bench/group-0/node-1", [7; 100]));
    assert_says(&home.expect(1, &command), &["/app/bench/group-0/node-1", "never written there"]);
    meddler.must(delete("/app/bench/group-0/node-1"));
    assert_says(&home.expect(1, &command), &["a get of /app/bench/group-0/node-1", "no such node"]);
}

#[test]
fn an_interrupted_run_removes_its_nodes_and_no_others() {
    let home = Home::new("");
    let server = home.serve();
    let mut client = Client::new(&server);
    assert_says(&home.expect(1, &format!("bench {}/app", server.address)), &["no such node"]);
    client.must(create("/app", "", 0));
    client.must(create("/app/precious", "", 0));
    let before = client.call(list("/app")).body;
    let arguments = ["bench", &format!("{}/app", server.address), "--rate", "100", "--time", "1h"];
    let mut bench = Process::start(treering().args(arguments), home.dir.path());
    eventually("its clients are there", || server.ask("srvr").contains("Connections: 18"));

    bench.signal(Signal::INT);
    assert_eq!(bench.exit_code(), Some(0));
    assert_eq!(client.call(list("/app")).body, before);
}

#[test]
fn it_speaks_tls_and_keeps_its_nodes_to_itself_when_it_has_credentials() {
    let home = Authority::new().home("ssl.clientAuth=want");
    let server = home.serve();
    home.write("login", "oak:acorn\r\n");
    let address = &server.secure_address;
    let secure = format!("bench {address} -t 50ms --keep /own --tls-ca trust");
    home.expect(0, &format!("{secure} --auth-file login --tls-cert keys"));
    assert_says(&home.expect(1, &secure), &["was refused", "ACL"]);
    assert_says(&home.expect(2, &format!("bench {address}")), &["gives no session", "TLS"]);
}

#[test]
fn a_server_that_goes_silent_ends_the_run() {
    let home = Home::new("tickTime=100\n4lw.commands.whitelist=*");
    let server = home.serve();
    let arguments =
        ["bench", &server.address, "--time", "1h", "--session-timeout", "1s", "--keep", "/kept"];
    let mut bench = Process::start(treering().args(arguments), home.dir.path());
    eventually("it is under way", || server.figure("packets_received") > 10_000);

    server.signal(Signal::STOP);
    assert_eq!(bench.exit_code(), Some(2));
    assert_says(
        &std::fs::read_to_string(home.dir.path().join("messages")).unwrap(),
        &["has not answered"],
    );
}
