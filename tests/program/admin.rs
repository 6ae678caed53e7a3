//! The admin port: metrics, health, ZooKeeper's commands, and what the status page reads.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::Value;

use crate::client::*;
use crate::ensemble::{Ensemble, next};
use crate::harness::{Home, Server, eventually, treering};

const ON_ANY_PORT: &str = "admin.serverPort=0";

struct Port {
    address: String,
    token: Option<String>,
}

impl Port {
    fn of(server: &Server) -> Self {
        let address =
            server.greeting.split_whitespace().find_map(|word| word.strip_prefix("http://"));
        Self { address: address.unwrap().into(), token: None }
    }

    fn with_token_of(self, home: &Home) -> Self {
        Self { token: std::fs::read_to_string(home.data.join("admin-token")).ok(), ..self }
    }

    fn get(&self, path: &str) -> (u16, String) {
        let (mut socket, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let token =
            self.token.iter().map(|token| format!("Authorization: Bearer {}\r\n", token.trim()));
        write!(socket, "GET {path} HTTP/1.0\r\n{}\r\n", token.collect::<String>()).unwrap();
        socket.read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
    }

    #[track_caller]
    fn json(&self, path: &str) -> Value {
        let (status, body) = self.get(path);
        assert_eq!(status, 200, "{path}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    #[track_caller]
    fn metric(&self, name: &str) -> f64 {
        let (body, start) = (self.get("/metrics").1, format!("treering_{name} "));
        body.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok()).expect(&body)
    }

    fn health(&self) -> [u16; 3] {
        ["live", "ready", "writable"].map(|check| self.get(&format!("/health/{check}")).0)
    }
}

#[test]
fn metrics_count_what_the_clients_did() {
    let home = Home::new(ON_ANY_PORT);
    let server = home.serve();
    let (port, mut client) = (Port::of(&server), Client::new(&server));
    client.must(create("/season", [7; 5000], 0));
    client.must(watch("/season"));

    // The session and the node.
    for name in [
        "commit_seconds_count",
        "batch_transactions_sum",
        "batch_bytes_count",
        r#"commit_seconds_bucket{le="+Inf"}"#,
    ] {
        assert_eq!(port.metric(name), 2.0, "{name}");
    }
    assert_eq!(port.metric(r#"batch_bytes_bucket{le="4096.0"}"#), 1.0);
    assert!(port.metric("sync_seconds_count") >= 2.0 && port.metric("sync_seconds_sum") > 0.0);
    for name in ["sessions", "watches", r#"role{role="standalone"}"#] {
        assert_eq!(port.metric(name), 1.0, "{name}");
    }
    assert_eq!(port.metric("requests_total"), 3.0);
    assert!(port.metric("log_bytes") > 5000.0 && port.metric("unmerged_log_bytes") > 5000.0);
    assert!(port.metric("checkpoint_age_seconds") < 100.0);
}

#[test]
fn a_standby_is_ready_while_it_hears_from_an_active_and_writable_once_it_is_promoted() {
    let (oak, ash) = (Home::new(ON_ANY_PORT), Home::new(ON_ANY_PORT));
    let arguments = ["serve", "--config", "zoo.cfg", "--standby-of", oak.data.to_str().unwrap()];
    let standby = Server::start(treering().args(arguments), ash.dir.path());
    let port = Port::of(&standby);
    assert_eq!(port.health(), [200, 503, 503]);
    assert_eq!(port.metric(r#"role{role="none"}"#), 1.0);

    let active = oak.serve();
    eventually("it is ready", || port.health() == [200, 200, 503]);
    assert_eq!(port.metric("standby_in_touch"), 1.0);
    eventually("the active lists it", || {
        Port::of(&active).json("/api/status")["peers"][0]["entriesBehind"] == 0
    });

    assert_eq!(ash.run(&["promote", "data"]).code, Some(0));
    assert_eq!(port.health(), [200; 3]);
}

#[test]
fn a_leader_shows_how_far_behind_each_member_is() {
    let mut ensemble = Ensemble::running(ON_ANY_PORT);
    let leader = ensemble.wait_until_all_serve();
    let (port, absent) = (Port::of(&ensemble[leader]), next(leader));
    assert_eq!(Port::of(&ensemble[absent]).health(), [200; 3]);
    assert_eq!(port.json("/commands/leader")["leader_id"], leader);

    drop(ensemble.take(absent));
    Client::new(&ensemble[leader]).must(create("/missed", "", 0));
    eventually("it is seen to be gone", || {
        let peer = &port.json("/api/status")["peers"][absent - 1];
        peer["isSilent"] == true && peer["entriesBehind"].as_u64() >= Some(2)
    });

    drop(ensemble.take(next(absent)));
    eventually("it is alive but not ready", || port.health() == [200, 503, 503]);
}

#[test]
fn whatever_names_a_node_or_a_session_or_changes_anything_needs_the_token() {
    let home = Home::new(&format!("{ON_ANY_PORT}\n4lw.commands.whitelist=conf,dump,srst"));
    let server = home.serve();
    let mut client = Client::new(&server);
    client.must(create("/secret-name", "secret-data", EPHEMERAL));
    client.must(watch("/secret-name"));
    let (stranger, operator) = (Port::of(&server), Port::of(&server).with_token_of(&home));
    let guesser = Port { token: Some("0".repeat(32)), ..Port::of(&server) };

    let commands = stranger.json("/commands")["commands"].as_array().unwrap().clone();
    let commands = commands.iter().map(|name| format!("/commands/{}", name.as_str().unwrap()));
    let others =
        ["/metrics", "/api/status", "/api/files", "/api/node", "/api/sessions", "/api/leases"];
    let mut guarded = Vec::new();
    for path in commands.chain(others.map(String::from)) {
        let (status, body) = stranger.get(&path);
        assert!(!body.contains("secret") && !body.contains("session_id"), "{path}: {body}");
        assert_eq!((guesser.get(&path).0, operator.get(&path).0), (status, 200), "{path}");
        guarded.extend((status == 401).then(|| path.rsplit('/').next().unwrap().to_owned()));
    }
    assert_eq!(
        guarded.join(" "),
        "connection_stat_reset connections dump environment stat_reset stats take_snapshot watches \
         watches_by_path node sessions leases"
    );
}

#[test]
fn the_commands_have_zookeepers_names_and_fields() {
    let home = Home::new(ON_ANY_PORT);
    let server = home.serve();
    let (port, mut client) = (Port::of(&server).with_token_of(&home), Client::new(&server));
    client.must(create("/lock", "", EPHEMERAL));
    client.must(watch("/lock"));
    let session = u64::from_be_bytes(client.session.id);

    assert_eq!(port.json("/commands/ruok"), serde_json::json!({"command": "ruok", "error": null}));
    let monitor = port.json("/commands/mntr");
    assert_eq!((&monitor["command"], &monitor["znode_count"]), (&"monitor".into(), &5.into()));
    assert_eq!(port.json("/commands/srvr")["server_stats"]["server_state"], "standalone");
    assert_eq!(port.json("/commands/cons")["connections"][0]["session_id"], session);
    assert_eq!(
        port.json("/commands/dump")["session_id_to_ephemeral_paths"][session.to_string()][0],
        "/lock"
    );
    assert_eq!(port.json("/commands/wchp")["path_to_session_ids"]["/lock"][0], session);
    assert_eq!(port.json("/commands/nonsense")["error"], "Unknown command: nonsense");
}

#[test]
fn a_large_parent_and_many_sessions_are_read_a_page_at_a_time() {
    let home = Home::new(&format!("{ON_ANY_PORT}\nmaxClientCnxns=0"));
    let server = home.serve();
    let (port, mut client) = (Port::of(&server).with_token_of(&home), Client::new(&server));
    client.must(create("/big", [0xff; 100_000], 0));
    client.must(create("/zookeeper/leases/holder/ann", "", 0));
    let (children, leases) = ("/big/", "/zookeeper/leases/path/ann/");
    for start in [children, leases] {
        assert_eq!(client.count(0, (0..250).map(|n| create(&format!("{start}n{n}"), "", 0))), 250);
    }
    (0..249).for_each(|_| drop(Client::new(&server)));

    for (path, list) in
        [("node?path=/big&", "children"), ("sessions?", "sessions"), ("leases?", "leases")]
    {
        let (mut pages, mut from) = (Vec::new(), Some(String::new()));
        while let Some(start) = from {
            let page = port.json(&format!("/api/{path}from={start}"));
            pages.push(page[list].as_array().unwrap().clone());
            from = page["next"].as_str().map(String::from);
        }
        assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), [100, 100, 50], "{list}");
        let different: std::collections::HashSet<_> =
            pages.concat().iter().map(Value::to_string).collect();
        assert_eq!(different.len(), 250);
    }
    assert_eq!(port.json("/api/node?path=/big")["isCut"], true);
    assert_eq!(port.get("/api/node?path=nowhere").0, 404);
}

#[test]
fn the_command_line_finds_the_port_and_the_token() {
    let home = Home::new(ON_ANY_PORT);
    assert!(home.run(&["admin"]).err.contains("no server with an admin port"));
    let server = home.serve();
    Client::new(&server).must(create("/season", "spring", 0));

    let token = Port::of(&server).with_token_of(&home);
    let page = format!("http://{}/#token={}", token.address, token.token.unwrap());
    assert_eq!(home.run(&["admin"]).out, page);
    assert_eq!(home.run(&["admin", "--config", "zoo.cfg", "take_snapshot"]).code, Some(0));
    eventually("it is taken", || home.files("snapshots").len() == 2);
    assert!(home.run(&["admin", "nonsense"]).err.contains("Unknown command"));

    drop(server);
    assert!(home.run(&["admin"]).err.contains("cannot ask the server"));
}

#[test]
fn a_taken_port_stops_the_server_only_if_it_was_asked_for() {
    // Another test's server may have it already.
    let _usual = TcpListener::bind("127.0.0.1:8080");
    Client::new(&Home::new("").serve()).must(create("/served", "", 0));

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let home = Home::new(&format!("admin.serverPort={}", taken.local_addr().unwrap().port()));
    assert!(home.run(&["serve", "--config", "zoo.cfg"]).err.contains("cannot listen on"));
    assert!(!Home::new("admin.enableServer=false").serve().greeting.contains("http://"));
}
