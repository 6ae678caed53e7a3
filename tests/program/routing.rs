//! A router's table, and the namespace that it makes.

use zookeeper_client::{
    Acls, CreateMode, Error, MultiReadResult, MultiWriteError, MultiWriteResult,
};

use crate::client::*;
use crate::ensemble::spare_port;
use crate::federation::*;
use crate::harness::Home;
use crate::protocol::{OPEN, connect};

#[test]
fn explain_names_the_longest_mount_by_whole_names() {
    let home = Home::new("");
    home.write("mounts", "\u{feff}# Ours\r\n / = One:1 \r\n\r\n/a/b/=two:2, three:3/r  # busy\r\n");
    let explain = |path| {
        home.run(&["route", "--mounts", "mounts", "--mount", "/a=[::1]:4", "--explain", path]).out
    };

    assert_eq!(
        explain("/a/b/c"),
        "/a/b/c is /r/c on three:3,two:2\n  by /a/b=three:3,two:2/r (mounts, line 4)\n"
    );
    assert!(explain("/a/bc").starts_with("/a/bc is /bc on [::1]:4\n"));
    assert!(explain("/ab").starts_with("/ab is /ab on one:1\n"));
    assert!(explain("/a").ends_with("(--mount number 1)\n  lists b\n"));
    assert!(explain("/a/zookeeper/routed/x").contains("kept for the routers"));
}

#[test]
fn a_bad_table_is_refused_with_its_line() {
    let (home, port) = (Home::new(""), spare_port());
    let other = Router::new(&[format!("/=127.0.0.1:{port}")]);
    for (line, why) in [
        ("/a/=127.0.0.1:2".into(), "already mounted by mounts, line 1"),
        ("b=127.0.0.1:2".into(), "is a relative path"),
        ("/b/../c=127.0.0.1:2".into(), "no node can have"),
        ("/b=127.0.0.1:2/c//d".into(), "no node can have"),
        ("/b=127.0.0.1".into(), "is not HOST:PORT"),
        ("/b 127.0.0.1:2".into(), "must have the form"),
        ("/b=127.0.0.1:2/zookeeper/routed".into(), "keep for themselves"),
        (format!("/b=127.0.0.1:{port}/c"), "so that is a loop"),
        (format!("/b=LocalHost:{port}"), "so that is a loop"),
        (format!("/b={}", other.server.address), "is a router"),
    ] {
        home.write("mounts", format!("/a=127.0.0.1:{}\n\n{line}\n", spare_port()));
        let run =
            home.run(&["route", "--mounts", "mounts", "--listen", &format!("127.0.0.1:{port}")]);
        assert!(run.code == Some(2) && run.err.contains("mounts, line 3: "), "{run:?}");
        assert!(run.err.contains(why), "{run:?}");
    }
}

#[test]
fn a_router_that_takes_the_place_of_a_store_is_not_used() {
    let (store, port) = (Store::new(""), spare_port());
    let first = Router::new(&[store.mount("/", ""), format!("/loop=127.0.0.1:{port}")]);
    let late = Home::new(&format!("clientPort={port}"));
    let _second = Router::in_home(late, &[store.mount("/", "")], &[]);

    assert_eq!(first.client().call(get("/loop")).error, CONNECTION_LOSS);
    assert!(first.server.messages().contains("it is a router"));
    assert!(first.server.ask("srvr").contains("\nMode: router\n"));
}

#[tokio::test]
async fn paths_are_translated_both_ways_for_another_projects_client() {
    let (one, two) = (Store::new(""), Store::new("").with(&["/prod", "/prod/jobs", "/prod/logs"]));
    let router = Router::new(&[
        one.mount("/", ""),
        two.mount("/jobs", "/prod/jobs"),
        two.mount("/logs", "/prod/logs"),
    ]);
    let client = connect(&router.server).await;
    let (_, watcher) = client.list_and_watch_children("/jobs").await.unwrap();

    let numbered = CreateMode::EphemeralSequential.with_acls(Acls::anyone_all());
    let (made, _) = client.create("/jobs/n-", b"", &numbered).await.unwrap();
    assert_eq!(made.ephemeral_owner, client.session_id().0);
    assert_eq!(watcher.changed().await.path, "/jobs");
    assert_eq!(client.list_ephemerals("/").await.unwrap(), ["/jobs/n-0000000000"]);
    two.client().must(get("/prod/jobs/n-0000000000"));

    let mut on_one_store = client.new_multi_writer();
    on_one_store.add_create("/logs/a", b"text", OPEN).unwrap();
    on_one_store.add_delete("/jobs/n-0000000000", None).unwrap();
    let results = on_one_store.commit().await.unwrap();
    assert!(matches!(&results[0], MultiWriteResult::Create { path, .. } if path == "/logs/a"));

    let mut reads = client.new_multi_reader();
    reads.add_get_children("/jobs").unwrap();
    reads.add_get_data("/logs/a").unwrap();
    let results = reads.commit().await.unwrap();
    assert!(matches!(&results[1], MultiReadResult::Data { data, .. } if data == b"text"));
    assert_eq!(client.count_descendants_number("/").await.unwrap(), 6);
}

#[tokio::test]
async fn a_multi_that_spans_stores_changes_neither() {
    let (one, two) = (Store::new(""), Store::new(""));
    let router = Router::new(&[one.mount("/", ""), two.mount("/b", "")]);
    let client = connect(&router.server).await;

    let mut both = client.new_multi_writer();
    both.add_create("/x", b"", OPEN).unwrap();
    both.add_create("/b/x", b"", OPEN).unwrap();
    let refusal = both.commit().await.unwrap_err();

    assert!(matches!(
        refusal,
        MultiWriteError::OperationFailed { index: 1, source: Error::BadArguments(_) }
    ));
    assert_eq!([one, two].map(|store| store.client().call(get("/x")).error), [NO_NODE; 2]);
}

#[test]
fn directories_above_the_mounts_list_them_and_are_read_only() {
    let store = Store::new("").with(&["/one", "/two"]);
    let router = Router::new(&[store.mount("/top/a", "/one"), store.mount("/top/b/c", "/two")]);
    let mut client = router.client();

    assert_eq!(client.call(list("/")).fields().texts(), ["top"]);
    assert_eq!(client.call(list("/top")).fields().texts(), ["a", "b"]);
    assert_eq!(client.call(count_below("/")).fields().int(), 4);
    for (request, error) in [
        (create("/top/x", "", 0), NO_AUTH),
        (create("/top", "", 0), NODE_EXISTS),
        (set("/top", "x"), NO_AUTH),
        (delete("/top/b"), NO_AUTH),
        (delete("/top/a"), BAD_ARGUMENTS),
        (get("/top/x"), NO_NODE),
        (create("/top/x/y", "", 0), NO_NODE),
    ] {
        assert_eq!(client.call(request).error, error);
    }
}

#[test]
fn a_directory_that_the_outer_store_lacks_can_be_watched_and_filled() {
    let (one, two) = (Store::new(""), Store::new(""));
    let router = Router::new(&[one.mount("/", ""), two.mount("/apps/big/jobs", "")]);
    let (mut watcher, mut writer) = (router.client(), router.client());
    assert_eq!(watcher.call(watch_children("/apps/big")).fields().texts(), ["jobs"]);
    assert_eq!(writer.call(set("/apps/big", "x")).error, NO_AUTH);
    assert_eq!(writer.call(delete("/apps/big")).error, NOT_EMPTY);

    writer.must(create("/apps/big/config", "", 0));

    assert!(watcher.events().contains(&(CHILDREN_CHANGED, "/apps/big".into())));
    assert_eq!(watcher.call(list("/apps/big")).fields().texts(), ["config", "jobs"]);
}

#[test]
fn an_event_does_not_overtake_the_listing_that_sets_its_watch() {
    let hasty = mock_zookeeper(|request| {
        let event = Request::new(-1).raw(&[0xff; 8]).int(0).int(CHILDREN_CHANGED).int(3).bytes("/");
        let is_listing = request[4..] == watch_children("/").0;
        if is_listing { Request(Vec::new()).bytes(event.0).0 } else { Vec::new() }
    });
    let router = Router::new(&[format!("/={hasty}"), format!("/jobs={hasty}/jobs")]);
    let mut client = router.client();

    let (early, listing) = client.call_with_events(watch_children("/"));

    assert_eq!(early, []);
    assert_eq!(listing.fields().texts(), ["jobs"]);
    assert_eq!(client.receive().unwrap().fields().int(), CHILDREN_CHANGED);
}

#[test]
fn a_multi_read_above_the_mounts_has_the_servers_limit_on_its_reply() {
    let store = Store::new("").with(&["/0", "/0/x"]);
    let name = |n| format!("/{n}{}", "m".repeat(1000));
    let mounts: Vec<_> = (0..100).map(|n| store.mount(&name(n), &format!("/{n}"))).collect();
    let router = Router::new(&mounts);
    let mut client = router.client();
    let mut list_root = |times, last: &str| {
        let mut reads = multi((0..times).map(|_| list("/")).chain([list(last)]));
        reads.0.splice(..4, Request::new(22).0);
        client.call(reads)
    };

    assert_eq!(list_root(10_000, &name(1)).error, BAD_ARGUMENTS);

    assert!(router.server.peak_megabytes() < 200, "{}", router.server.peak_megabytes());
    let next = list_root(1, &name(0)).body;
    assert!(next.ends_with(&Request::new(1).bytes("x").int(-1).raw(&[1]).int(-1).0));
}

#[test]
fn a_lease_is_refused_unless_it_would_guard_the_node_that_it_names() {
    let (one, two) = (Store::new("").with(&["/r"]), Store::new("").with(&["/prod", "/prod/jobs"]));
    let router = Router::new(&[
        one.mount("/", ""),
        one.mount("/rooted", "/r"),
        two.mount("/jobs", "/prod/jobs"),
        two.mount("/job-leases", "/zookeeper/leases"),
        two.mount("/same", "/same"),
    ]);
    let (mut ann, mut other) = (router.client(), router.client());
    let lease = |path| format!("/zookeeper/leases/path/ann{path}");
    ann.must(create("/zookeeper/leases/holder/ann", "", 0));

    for path in ["/jobs", "/jobs/a", "/same/a", "/rooted/a"] {
        assert_eq!(ann.call(create(&lease(path), "", 0)).error, BAD_ARGUMENTS, "{path}");
        assert_eq!(ann.call(set(&lease(path), "ann")).error, BAD_ARGUMENTS, "{path}");
        ann.call(multi([create("/x", "", 0), create(&lease(path), "", 0)]));
        assert_eq!(ann.call(get("/x")).error, NO_NODE, "{path}");
    }
    let run =
        one.home.run(&["lease", "run", "/jobs/a", "-s", &router.server.address, "--", "true"]);
    assert!(run.code == Some(2) && run.err.contains("/jobs/a cannot be leased here"), "{run:?}");
    let rooted = Router::new(&[one.mount("/", "/r")]);
    assert_eq!(rooted.client().call(create(&lease("/a"), "", 0)).error, BAD_ARGUMENTS);

    ann.must(create(&lease("/jobs-a"), "", 0));
    ann.must(create("/job-leases/holder/ann", "", 0));
    ann.must(create("/job-leases/path/ann/prod/jobs/a", "", 0));
    for path in ["/jobs-a", "/jobs/a"] {
        assert_eq!(other.call(create(path, "", 0)).error, NO_AUTH);
        ann.must(create(path, "", 0));
    }
}

#[test]
fn no_path_reaches_outside_its_root_or_under_a_deeper_mount() {
    let one = Store::new("").with(&["/r", "/rs", "/r/b", "/r/b/hidden"]);
    let two = Store::new("").with(&["/r"]);
    let mounts = [one.mount("/", "/r"), two.mount("/b", "/r"), two.mount("/n0000000007", "/q")];
    let router = Router::new(&mounts);
    let (mut client, mut direct) = (router.client(), one.client());
    client.must(watch_subtree("/"));

    for path in
        ["s", "/../rs", "/b/../../rs", "//rs", "/b/hidden", "/b/", "//b/hidden", "/./b/hidden"]
    {
        for request in [
            get(path),
            set(path, "x"),
            delete(path),
            multi([create(path, "", 0), delete("/b/none")]),
        ] {
            let reply = client.call(request);
            assert!(reply.error != 0 || reply.fields().int() == -1, "{path}");
        }
    }
    assert_eq!(client.call(create("/n", "", SEQUENTIAL)).error, BAD_ARGUMENTS);
    direct.must(set("/r/b/hidden", "x"));
    direct.must(set("/rs", "x"));
    assert_eq!(client.events(), []);

    // A counter after a mount point's name makes a sibling, in the outer store.
    assert_eq!(client.call_with_events(create("/b", "", SEQUENTIAL)).1.first(), b"/b0000000001");
    assert_eq!(client.call_with_events(create("/", "", SEQUENTIAL)).1.first(), b"/0000000002");
    assert_eq!(client.call_with_events(create("/b/", "", SEQUENTIAL)).1.first(), b"/b/0000000000");
    assert_eq!(direct.call(list("/")).fields().texts(), ["r", "rs", "zookeeper"]);
    assert_eq!(two.client().call(list("/")).fields().texts(), ["r", "zookeeper"]);
}

#[test]
fn a_recursive_watch_spans_mounts_and_outlives_another_on_one_of_them() {
    let (one, two) = (Store::new(""), Store::new(""));
    let router = Router::new(&[one.mount("/", ""), two.mount("/b", "")]);
    let (mut watcher, mut writer) = (router.client(), router.client());
    writer.must(create("/b/x", "", 0));
    let mut hears = |watcher: &mut Client, request| {
        watcher.must(request);
        writer.must(set("/b/x", ""));
        watcher.events() == events([(CHANGED, "/b/x")])
    };

    assert!(hears(&mut watcher, watch_subtree("/")));
    assert!(hears(&mut watcher, watch_subtree("/b")));
    assert!(hears(&mut watcher, unwatch_subtree("/")));
    assert!(hears(&mut watcher, watch_subtree("/")));
    assert!(hears(&mut watcher, unwatch_subtree("/b")));
    assert!(!hears(&mut watcher, unwatch_subtree("/")));
}

#[test]
fn the_listener_has_the_servers_limits() {
    let store = Store::new("");
    let home = Home::new("maxClientCnxns=2\njute.maxbuffer=1024");
    let router = Router::in_home(home, &[store.mount("/", "")], &[]);
    let (mut first, _second) = (router.client(), router.client());

    assert_eq!(std::io::Read::read(&mut router.server.connect(), &mut [0]).unwrap(), 0);
    first.send([set("/", [0; 1024])]).unwrap();
    assert!(first.is_disconnected());
}

#[test]
fn a_client_that_does_not_read_and_a_store_that_does_not_cost_little_memory() {
    let (one, two) = (Store::new(""), Store::new(""));
    let router = Router::new(&[one.mount("/", ""), two.mount("/b", "")]);
    let (mut deaf, mut writer, value) = (router.client(), router.client(), vec![7; 1_000_000]);
    writer.must(set("/", &value));
    writer.must(create("/b/x", &value, 0));
    writer.must(create("/x", &value, 0));

    deaf.send((0..150).flat_map(|_| [get("/x"), get("/b/x")])).unwrap();
    two.server.signal(rustix::process::Signal::STOP);
    writer.socket.set_write_timeout(Some(std::time::Duration::from_millis(300))).unwrap();
    assert!((0..300).any(|_| writer.send([set("/b/x", &value)]).is_err()));
    router.client().must(get("/x"));
    two.server.signal(rustix::process::Signal::CONT);

    assert!(
        (1..=300).all(|xid| deaf.receive().is_ok_and(|it| it.xid == xid && it.first() == value))
    );
    assert!(router.server.peak_megabytes() < 80, "{}", router.server.peak_megabytes());
}
