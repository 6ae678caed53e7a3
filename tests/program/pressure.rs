//! Many clients, large things, and clients that behave badly.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use rustix::process::{Resource, Rlimit, getrlimit, prlimit, setrlimit};

use crate::client::*;
use crate::harness::{Home, RaiseOnDrop, Server, eventually};

const MEGABYTE: usize = 1_000_000;
const SETTINGS: &str = "maxClientCnxns=0\n4lw.commands.whitelist=mntr\nmaxSessionTimeout=600000";

fn crowd(server: &Server, count: usize) -> Vec<Client> {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let session = Session { timeout_ms: 600_000, ..Session::default() };
    (0..count).map(|_| Client::resume(server, session).unwrap()).collect()
}

/// Runs `trouble` while another client reads, writes and pings, and must be answered every time.
fn beside_a_bystander<T>(server: &Server, trouble: impl FnOnce() -> T) -> T {
    let (mut bystander, is_over) = (Client::new(server), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(SeqCst) {
                assert_eq!(bystander.count(0, [ping(), get("/"), set("/", "here")]), 3);
                thread::sleep(std::time::Duration::from_millis(10));
            }
        });
        let _over = RaiseOnDrop(&is_over);
        trouble()
    })
}

#[test]
fn ten_thousand_connections_are_served_in_little_memory() {
    let home = Home::new(SETTINGS);
    let server = home.serve();
    let mut clients = crowd(&server, 10_000);

    clients.iter_mut().for_each(|client| client.must(watch("/zookeeper")));
    clients[0].send([set("/zookeeper", "news")]).unwrap();
    assert!(clients.iter_mut().all(|client| client.receive().unwrap().xid == -1));
    assert!(server.peak_megabytes() < 100, "{} MB", server.peak_megabytes());
}

#[test]
fn a_thousand_clients_watch_a_thousand_paths_reconnect_and_leave_nothing_behind() {
    let home = Home::new(SETTINGS);
    let server = home.serve();
    let paths: Vec<_> = (0..1000).map(|n| format!("/services/search/members/{n:010}")).collect();
    let rewatch = || {
        let start = Request::new(101).raw(&[0; 8]).int(0).int(paths.len() as i32);
        paths.iter().fold(start, Request::bytes).int(0)
    };

    beside_a_bystander(&server, || {
        let (mut clients, before) = (crowd(&server, 1000), server.peak_megabytes());
        for client in &mut clients {
            assert_eq!(client.count(NO_NODE, paths.iter().map(|path| watch_for(path))), 1000);
        }
        assert_eq!(server.figure("watch_count"), 1_000_000);
        for client in &mut clients {
            *client = Client::resume(&server, client.session).unwrap();
            client.must(rewatch());
        }
        assert_eq!(server.figure("watch_count"), 1_000_000);
        assert!(server.peak_megabytes() - before < 100, "{} MB", server.peak_megabytes() - before);
        drop(clients);
        eventually("the watches are gone", || server.figure("watch_count") == 0);
    });
}

#[test]
fn a_million_watches_on_as_many_paths_take_under_100_megabytes() {
    let home = Home::new(SETTINGS);
    let server = home.serve();
    let (mut client, before) = (Client::new(&server), server.peak_megabytes());

    let watches = (0..1_000_000).map(|n| watch_for(&format!("/services/search/members/{n:010}")));
    assert_eq!(client.count(NO_NODE, watches), 1_000_000);
    assert!(server.peak_megabytes() - before < 100, "{} MB", server.peak_megabytes() - before);
}

#[test]
fn a_multi_just_over_the_limit_changes_nothing_and_its_session_lives() {
    let home = Home::new("jute.maxbuffer=100000");
    let server = home.serve();
    let mut client = Client::new(&server);
    let of_size = |size: usize| {
        let pair = |padding| multi([create("/a", "", 0), create("/b", vec![0; padding], 0)]);
        pair(size - 4 - pair(0).0.len())
    };

    let _ = client.send([of_size(100_001)]);
    assert!(client.is_disconnected());
    assert!(server.messages().contains("a frame of 100001 bytes, over jute.maxbuffer (100000)"));
    let mut client = Client::resume(&server, client.session).unwrap();
    assert_eq!(client.call(get("/a")).error, NO_NODE);
    client.must(of_size(100_000));
    client.must(get("/a"));
}

#[test]
fn a_million_children_are_listed_and_counted_while_others_get_their_turns() {
    let home = Home::new(SETTINGS);
    let server = home.serve();
    let (mut greedy, mut other) = (Client::new(&server), Client::new(&server));
    greedy.must(create("/queue", "", 0));
    let children = (0..1_000_000).map(|_| create("/queue/item-", "", SEQUENTIAL));
    assert_eq!(greedy.count(0, children), 1_000_000);

    greedy.send((0..20).map(|_| list("/queue"))).unwrap();
    other.must(ping());
    assert!((0..20).all(|_| greedy.receive().unwrap().body.len() == 4 + 19 * 1_000_000));

    // The other's write lands while most of these are still to be answered.
    greedy.send((0..500).map(|_| Request::new(104).bytes("/queue"))).unwrap();
    assert_eq!(greedy.receive().unwrap().body, 1_000_000_i32.to_be_bytes());
    let written = other.call(set("/", "")).zxid;
    assert!((1..500).filter(|_| greedy.receive().unwrap().zxid >= written).count() > 0);
}

#[test]
fn clients_that_never_read_are_held_back_and_then_dropped() {
    let home = Home::new(SETTINGS);
    let server = home.serve();
    let mut reader = Client::new(&server);
    reader.must(create("/big", vec![7; MEGABYTE], 0));

    beside_a_bystander(&server, || {
        let mut deaf = crowd(&server, 200);
        deaf.iter_mut().for_each(|client| client.send((0..1000).map(|_| get("/big"))).unwrap());
        eventually("some are dropped", || server.figure("connection_drop_count") > 0);
        assert_eq!(reader.call(get("/big")).first().len(), MEGABYTE);
    });
    assert!(server.peak_megabytes() < 250, "{} MB", server.peak_megabytes());
}

#[test]
fn clients_that_send_half_a_frame_cannot_keep_the_memory() {
    let home = Home::new(SETTINGS);
    let server = home.serve();
    let half = Request(Vec::new()).int(MEGABYTE as i32).raw(&[0; 50_000]).0;

    beside_a_bystander(&server, || {
        let mut slow = crowd(&server, 300);
        slow.iter_mut().for_each(|client| client.socket.write_all(&half).unwrap());
        assert!(server.figure("treering_buffered_bytes") < 150 * MEGABYTE as u64);
        // A modest write does not wait for all of them to be dropped, as a large one does.
        Client::new(&server).must(set("/", [7; 50_000]));
        assert!(server.figure("treering_buffered_bytes") > 100 * MEGABYTE as u64);
        Client::new(&server).must(create("/big", vec![7; MEGABYTE], 0));
        assert!(server.figure("connection_drop_count") > 0);
    });
}

#[test]
fn a_flood_of_large_writes_is_slowed_down_and_loses_nothing() {
    let home = Home::new(SETTINGS);
    let server = home.serve();
    let data = vec![7; MEGABYTE];

    beside_a_bystander(&server, || {
        thread::scope(|scope| {
            for mut client in crowd(&server, 300) {
                let writes = (0..2).map(|_| set("/zookeeper", &data));
                scope.spawn(move || assert_eq!(client.count(0, writes), 2));
            }
        })
    });
    assert_eq!(server.figure("connection_drop_count"), 0);
    assert!(server.peak_megabytes() < 400, "{} MB", server.peak_megabytes());
}

#[test]
fn running_out_of_descriptors_is_survived() {
    let home = Home::new(&format!("{SETTINGS}\nlog.segmentEntries=2\nsnapCount=5"));
    let limited =
        format!("ulimit -n 100 && exec {} serve --config zoo.cfg", env!("CARGO_BIN_EXE_treering"));
    let server =
        Server::start(std::process::Command::new("sh").args(["-c", &limited]), home.dir.path());
    let mut client = Client::new(&server);

    // The log and the snapshots have descriptors that no client gets.
    let flood: Vec<_> = (0..200).map(|_| server.connect()).collect();
    eventually("some are refused", || server.messages().contains("(maxCnxns, ulimit -n)"));
    (0..50).for_each(|n| client.must(set("/", n.to_string())));
    assert!(!server.messages().contains("snapshot failed"));
    drop(flood);
    server.stop();

    // And when even accepting fails, it is tried again.
    let home = Home::new(SETTINGS);
    let server = home.serve();
    let mut client = Client::new(&server);
    let usual = getrlimit(Resource::Nofile);
    prlimit(Some(server.pid()), Resource::Nofile, Rlimit { current: Some(3), ..usual }).unwrap();
    let mut waiting = server.connect();
    eventually("accepting fails", || server.messages().contains("Too many open files"));
    client.must(ping());
    prlimit(Some(server.pid()), Resource::Nofile, usual).unwrap();
    waiting.write_all(b"srvr").unwrap();
    assert!(std::io::read_to_string(waiting).unwrap().contains("Mode: standalone"));
}
