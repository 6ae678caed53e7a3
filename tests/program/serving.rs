//! `treering serve`, while nothing goes wrong with the machine.

use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;
use treering_format::tree::{Acl, Effect, Lifetime, Txn};
use treering_store::Store;
use treering_store::tree::Tree;

use crate::client::*;
use crate::harness::{Home, Server, eventually, treering};

#[test]
fn with_no_configuration_it_keeps_data_beside_it_and_says_how_to_connect() {
    let home = Home::new("");
    let server =
        Server::start(treering().args(["serve", "--listen", "127.0.0.1:0"]), home.dir.path());
    assert!(server.greeting.contains(home.data.to_str().unwrap()), "{}", server.greeting);
    assert!(server.greeting.ends_with(&format!("zkCli.sh -server {}", server.address)));
    assert!(server.messages().contains("data/log: writing by "));

    Client::new(&server).must(create("/oak", "acorn", 0));
    assert_eq!(server.ask("ruok\n"), "imok");
    assert!(server.ask("srvr").ends_with("Zxid: 0x2\nMode: standalone\nNode count: 5\n"));
    assert!(server.ask("mntr").contains("not in the whitelist"));
    server.stop();

    assert_eq!(Client::new(&home.serve()).call(get("/oak")).first(), b"acorn");
}

#[test]
fn a_check_names_every_mistake_and_starts_nothing() {
    let check = ["serve", "--config", "zoo.cfg", "--check"];
    let home = Home::new("tickTime=2s\nsnapCont=5\ninitLimit=10\nmaxClientCnxns=many");
    let run = home.run(&check);
    assert_eq!(run.code, Some(2));
    for finding in [
        r#"line 4: tickTime is "2s""#,
        "line 5 has no known key; did you mean snapCount?",
        "no effect here: initLimit",
        r#"line 7: maxClientCnxns is "many""#,
    ] {
        assert!(run.err.contains(finding), "{run:?}");
    }

    let home = Home::new("tickTime=500");
    let run = home.run(&check);
    assert!(run.code == Some(0) && run.out.contains("maxSessionTimeout=10000\n"), "{run:?}");
    assert!(!home.data.exists());
}

#[test]
fn a_second_server_on_the_directory_is_told_that_it_is_in_use() {
    let home = Home::new("");
    let _first = home.serve();
    let second = home.run(&["serve", "--config", "zoo.cfg"]);
    assert!(
        second.code == Some(2) && second.err.contains("data/log is in use by another writer"),
        "{second:?}"
    );
}

#[test]
fn it_does_not_start_empty_beside_zookeepers_files() {
    let home = Home::new("");
    std::fs::create_dir_all(home.data.join("version-2")).unwrap();
    std::fs::write(home.data.join("version-2/snapshot.0"), "ZKSN").unwrap();
    assert!(home.run(&["serve", "--config", "zoo.cfg"]).err.contains("holds ZooKeeper's files"));
}

#[test]
fn a_pipelined_read_sees_the_writes_before_it_and_none_after() {
    let home = Home::new("");
    let server = home.serve();
    let mut client = Client::new(&server);
    client.must(create("/n", "", 0));

    client.send((0..1000).flat_map(|n| [set("/n", n.to_string()), get("/n")])).unwrap();
    for n in 0..1000 {
        let (written, read) = (client.receive().unwrap(), client.receive().unwrap());
        assert_eq!(
            (read.xid, read.zxid, read.first()),
            (written.xid + 1, written.zxid, n.to_string().as_bytes())
        );
    }
}

#[test]
fn large_reads_behind_a_write_wait_for_a_slow_reader() {
    let home = Home::new("");
    let server = home.serve();
    let (mut client, data) = (Client::new(&server), vec![7; 1_000_000]);

    client
        .send([create("/big", &data, 0)].into_iter().chain((0..400).map(|_| get("/big"))))
        .unwrap();
    Client::new(&server).must(ping());
    assert_eq!(client.receive().unwrap().first(), b"/big");
    assert!((0..400).all(|_| client.receive().unwrap().first() == data));
}

#[test]
fn an_event_comes_before_the_reply_and_only_to_those_who_may_read() {
    let home = Home::new("");
    let server = home.serve();
    let (mut owner, mut stranger) = (Client::new(&server), Client::new(&server));
    owner.must(log_in("owner:secret"));
    owner.must(create_private("/diary", "dear"));
    assert_eq!(stranger.call(watch("/diary")).error, NO_AUTH);
    stranger.must(Request::new(106).bytes("/").int(1));
    owner.must(watch("/diary"));

    let event = owner.call(set("/diary", "dearer"));
    assert!(event.xid == -1 && event.body.ends_with(b"/diary"));
    assert_eq!(owner.receive().unwrap().error, 0);
    owner.must(create("/notice", "", 0));
    assert!(stranger.receive().unwrap().body.ends_with(b"/notice"));
}

#[test]
fn a_session_moves_to_a_new_connection_only_with_its_password() {
    let home = Home::new("");
    let server = home.serve();
    let mut first = Client::new(&server);
    first.must(create("/lock", "", EPHEMERAL));

    assert!(Client::resume(&server, Session { password: [1; 16], ..first.session }).is_none());
    let mut second = Client::resume(&server, first.session).unwrap();
    assert!(first.is_disconnected());
    second.must(get("/lock"));
    second.must(Request::new(-11));
    assert_eq!(Client::new(&server).call(get("/lock")).error, NO_NODE);
    assert!(Client::resume(&server, first.session).is_none());
}

#[test]
fn a_silent_session_expires_and_takes_its_ephemerals() {
    let home = Home::new("tickTime=50\nmaxSessionTimeout=40000\nminSessionTimeout=1000");
    let server = home.serve();
    let mut silent = Client::resume(&server, Session::default()).unwrap();
    assert_eq!(silent.session.timeout_ms, 1000);
    silent.must(create("/lock", "", EPHEMERAL));

    let mut other = Client::new(&server);
    eventually("the lock is free", || other.call(get("/lock")).error == NO_NODE);
    assert!(silent.is_disconnected() && Client::resume(&server, silent.session).is_none());
}

#[test]
fn a_pause_of_the_server_is_not_taken_for_a_clients_silence() {
    let home = Home::new("tickTime=50");
    let server = home.serve();
    let session = Client::new(&server).session;

    server.signal(Signal::STOP);
    sleep(Duration::from_millis(session.timeout_ms as u64 + 200));
    server.signal(Signal::CONT);
    assert_eq!(server.ask("ruok"), "imok");
    assert!(Client::resume(&server, session).is_some());
}

#[test]
fn a_bad_frame_costs_only_its_own_connection() {
    let home = Home::new("");
    let server = home.serve();
    let mut bystander = Client::new(&server);
    let largest = (1 << 20) - 1 - 4 - create("/big", "", 0).0.len();
    bystander.must(create("/big", vec![0; largest], 0));

    let oversized = (1_u32 << 20).to_be_bytes();
    for frame in
        [&oversized[..], b"\xff\xff\xff\xff", b"\0\0\0\0", b"\0\0\0\x03abc", b"GET / HTTP/1.1\r\n"]
    {
        let mut client = Client::new(&server);
        client.socket.write_all(frame).unwrap();
        assert!(client.is_disconnected(), "{frame:?}");
        assert_eq!(server.ask(&String::from_utf8_lossy(frame)), "", "as a first frame");
    }
    assert_eq!(bystander.call(Request::new(1).bytes("/cut-short").int(i32::MAX)).error, -5);
    assert_eq!(bystander.call(get("/big")).first().len(), largest);
    assert!(
        server.messages().contains("sent a frame of 1048576 bytes, over jute.maxbuffer (1048575)")
    );
}

#[test]
fn a_request_may_come_a_byte_at_a_time() {
    let home = Home::new("");
    let server = home.serve();
    let mut client = Client::new(&server);
    for byte in Request(Vec::new()).bytes([&[0; 4], &create("/slow", "", 0).0[..]].concat()).0 {
        client.socket.write_all(&[byte]).unwrap();
        sleep(Duration::from_micros(200));
    }
    assert_eq!(client.receive().unwrap().first(), b"/slow");
}

#[test]
fn one_address_gets_only_so_many_connections() {
    let home = Home::new("maxClientCnxns=2");
    let server = home.serve();
    let (first, _second) = (Client::new(&server), Client::new(&server));
    assert_eq!(std::io::Read::read(&mut server.connect(), &mut [0]).unwrap(), 0);

    drop(first);
    eventually("there is room again", || {
        let mut socket = server.connect();
        socket.write_all(b"ruok").is_ok()
            && std::io::read_to_string(socket).is_ok_and(|answer| answer == "imok")
    });
}

#[test]
fn the_operator_is_warned_long_before_a_counter_passes_31_bits() {
    let (home, mut txn) = (Home::new("4lw.commands.whitelist=mntr"), Vec::new());
    let (path, nearly) = (b"/old", (1 << 31) - (1 << 27) + (1 << 20) - 1);
    Txn { zxid: 1, time: 0, session: 0 }.encode(&mut txn);
    Effect::Create {
        path,
        created: nearly,
        lifetime: Lifetime::Persistent,
        acl: Acl::OPEN,
        data: None,
    }
    .encode(&mut txn);
    Effect::SetData { path, version: nearly as i32 - 1, data: None }.encode(&mut txn);
    Store::<Tree>::open(&home.data).unwrap().write(&txn).wait().unwrap();

    let server = home.serve();
    assert_eq!(server.figure("treering_unmerged_log_bytes"), txn.len() as u64 + 1);
    let mut client = Client::new(&server);
    client.must(create("/n-", "", SEQUENTIAL));
    client.must(set("/old", ""));
    for warning in
        ["the sequence counter of / is 2014314495", "the data version of /old is 2014314495"]
    {
        assert!(server.messages().contains(warning), "{}", server.messages());
    }
}
