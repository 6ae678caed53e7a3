//! What goes to standard error.

use std::io::Write;

use rustix::process::Signal;
use serde_json::Value;

use crate::client::{Client, Request, create, delete, get, set, watch};
use crate::harness::{Home, Server, eventually, treering};

const CLOSE_SESSION: i32 = -11;

/// The first event whose message has `words`. Every line must be JSON.
fn event(log: &str, words: &str) -> Option<Value> {
    let events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    events.into_iter().find(|event| event["message"].as_str().unwrap().contains(words))
}

#[test]
fn a_server_says_nothing_while_clients_come_and_go_and_snapshots_are_taken() {
    let home = Home::new("snapCount=100\nlog.segmentEntries=50");
    let server = home.serve();
    let at_the_start = server.messages();

    for round in 0..100 {
        let (mut client, path) = (Client::new(&server), format!("/{round}"));
        assert_ne!(client.call(get(&path)).error, 0);
        for request in [create(&path, "oak", 1), watch("/zookeeper"), set(&path, "ash")] {
            client.must(request);
        }
        // It loses its connection, and comes back to say goodbye.
        let session = client.session;
        drop(client);
        let mut client = Client::resume(&server, session).unwrap();
        client.must(delete(&path));
        client.must(Request::new(CLOSE_SESSION));
        // So do probes come and go.
        drop(server.connect());
        server.ask("ruok");
    }
    eventually("there is a snapshot", || !home.files("snapshots").is_empty());
    assert_eq!(server.messages(), at_the_start);
}

#[test]
fn events_in_json_carry_their_fields() {
    let home = Home::new("tickTime=20\nmaxSessionTimeout=1500\nminSessionTimeout=1500");
    let mut command = treering();
    command.args(["serve", "--config", "zoo.cfg"]).env("TREERING_LOG_FORMAT", "JSON");
    let mut server = Server::start(&mut command, home.dir.path());

    let mut stranger = server.connect();
    stranger.write_all(b"\0\0\0\x01?").unwrap();
    eventually("it is refused", || server.messages().contains("is refused"));
    let session = Client::new(&server).session.id;
    eventually("it expires", || server.messages().contains("expired"));
    server.signal(Signal::TERM);
    assert!(server.wait().success());

    let find = |words| event(&server.messages(), words).expect(words);
    assert_eq!(find("started")["zxid"], "0x0");
    assert_eq!(find("is refused")["peer"], stranger.local_addr().unwrap().to_string());
    assert_eq!(find("expired")["session"], format!("{:#x}", u64::from_be_bytes(session)));
    assert_eq!(find("stopped cleanly")["level"], "INFO");
}

#[test]
fn a_level_silences_what_is_below_it() {
    let home = Home::new("snapCuont=5");
    let said = |level| {
        let arguments = ["--log-level", level, "serve", "--config", "zoo.cfg"];
        Server::start(treering().args(arguments), home.dir.path()).messages()
    };
    let warnings = said("warn");
    assert!(warnings.contains(" WARN ") && !warnings.contains(" INFO "), "{warnings}");
    assert_eq!(said("error"), "");
}

#[test]
fn why_a_command_failed_is_said_at_any_level_and_in_the_chosen_format() {
    let run = Home::new("").run(&["verify", "absent", "--log-format=json", "--log-level=off"]);
    assert_eq!(event(&run.err, "absent").expect(&run.err)["level"], "ERROR");
}
