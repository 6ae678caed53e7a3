//! Sessions and the order of writes, across stores and routers.

use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::client::*;
use crate::ensemble::Ensemble;
use crate::federation::*;
use crate::harness::eventually;

/// `/` and `/b`, on stores with these settings.
fn pair(home: &str, other: &str) -> (Store, Store, Vec<String>) {
    let (one, two) = (Store::new(home), Store::new(other).with(&["/r"]));
    let mounts = vec![one.mount("/", ""), two.mount("/b", "/r")];
    (one, two, mounts)
}

/// Whether the router closes the connection without saying anything of the session.
fn is_turned_away(router: &Router, session: Session) -> bool {
    Client::try_to_resume(router.server.connect(), session).is_err()
}

#[test]
fn a_client_keeps_its_ephemerals_and_misses_no_event_on_another_router() {
    let (_one, two, mounts) = pair("", "");
    let (first, second) = (Router::new(&mounts), Router::new(&mounts));
    let (mut client, mut other) = (first.client(), second.client());
    client.must(create("/b/lock", "", EPHEMERAL));
    for path in ["/quiet", "/loud", "/b/loud", "/b/doomed", "/b/tree"] {
        client.must(create(path, "", 0));
    }
    // The home store's zxids get far ahead of the other's, which must not hide its changes.
    client.count(0, (0..100).map(|_| set("/", "")));
    let seen = client.call(get("/b/loud")).zxid;

    drop(first);
    for change in
        [set("/loud", "x"), set("/b/loud", "x"), delete("/b/doomed"), create("/b/new", "", 0)]
    {
        other.must(change);
    }
    let mut client = Client::resume(&second.server, client.session).unwrap();
    let had = rewatch(
        seen,
        [&["/quiet", "/loud", "/b/loud", "/b/doomed"], &["/b/new"], &["/b"], &[], &["/"]],
    );
    let mut missed = client.call_with_events(had).0;
    missed.sort();

    let expected = [
        (CREATED, "/b/new"),
        (DELETED, "/b/doomed"),
        (CHANGED, "/b/loud"),
        (CHANGED, "/loud"),
        (CHILDREN_CHANGED, "/b"),
    ];
    assert_eq!(missed, events(expected));
    other.must(set("/b/tree", "x"));
    assert_eq!(client.events(), events([(CHANGED, "/b/tree")]));
    assert_eq!(client.call(ephemerals("/")).fields().texts(), ["/b/lock"]);
    client.call_with_events(close());
    assert_eq!(two.client().call(get("/r/lock")).error, NO_NODE);
}

#[test]
fn traffic_on_one_store_keeps_the_sessions_on_all_and_silence_ends_them() {
    // The other store allows only half of the timeout that the client is told of.
    let (one, two, mounts) = pair("tickTime=100", "tickTime=50");
    let router = Router::new(&mounts);
    let (mut at_home, mut away) =
        (router.client_with_timeout(2000), router.client_with_timeout(2000));
    at_home.must(create("/b/lock", "", EPHEMERAL));
    away.must(create("/lock", "", EPHEMERAL));

    for round in 0..25 {
        sleep(Duration::from_millis(100));
        away.must(get("/b/lock"));
        if round % 12 == 0 {
            at_home.must(get("/lock"));
        }
    }

    eventually("both have expired", || {
        [&one, &two].map(|it| it.server.figure("global_sessions")) == [0, 0]
    });
    assert!(Client::resume(&router.server, away.session).is_none());
}

#[test]
fn the_end_of_one_stores_session_ends_the_clients_and_those_on_all_other_stores() {
    let (one, two, mut mounts) = pair("", "tickTime=50");
    let three = Store::new("");
    mounts.push(three.mount("/c", ""));
    let router = Router::new(&mounts);
    let mut client = router.client();
    for path in ["/lock", "/b/lock", "/c/lock"] {
        client.must(create(path, "", EPHEMERAL));
    }

    router.server.signal(Signal::STOP);
    eventually("one has expired", || two.server.figure("ephemerals_count") == 0);
    router.server.signal(Signal::CONT);

    assert!(client.is_disconnected());
    assert!(Client::resume(&router.server, client.session).is_none());
    assert_eq!([one, three].map(|store| store.server.figure("ephemerals_count")), [0, 0]);
}

#[test]
fn a_store_that_is_down_fails_only_those_who_use_it_and_they_come_back_with_it() {
    let (_one, mut two, mounts) = pair("", "");
    let router = Router::new(&mounts);
    let [mut user, mut reader, mut bystander, mut latecomer] = [(); 4].map(|()| router.client());
    user.must(create("/b/lock", "", EPHEMERAL));
    reader.must(get("/b/lock"));

    two.kill();

    assert!(user.is_disconnected() && is_turned_away(&router, user.session));
    Client::resume(&router.server, reader.session).unwrap().must(get("/"));
    assert_eq!(bystander.call(get("/b/lock")).error, CONNECTION_LOSS);
    bystander.must(create("/x", "", 0));
    assert_eq!(router.client().call(list("/")).fields().texts(), ["b", "x", "zookeeper"]);
    latecomer.send([set("/b", "first"), set("/x", "second")]).unwrap();
    assert!(latecomer.is_disconnected());
    assert_eq!(bystander.call(get("/x")).first(), b"");

    two.restart();
    let mut user = Client::resume(&router.server, user.session).unwrap();
    assert_eq!(user.call(ephemerals("/")).fields().texts(), ["/b/lock"]);
}

fn rewatch_b() -> Request {
    rewatch(0, [&["/b"], &[], &[], &[], &[]])
}

#[test]
fn a_client_that_is_locked_out_loses_its_session_after_its_timeout_however_it_retries() {
    for has_written in [true, false] {
        let (one, mut two, mounts) = pair("tickTime=200", "");
        let routers = [Router::new(&mounts), Router::new(&mounts)];
        let mut client = routers[0].client_with_timeout(3000);
        client.must(if has_written { set("/b", "") } else { watch("/b") });
        let last_served = Instant::now();
        client.must(create("/lock", "", EPHEMERAL));

        two.kill();

        let mut routers = routers.iter().cycle();
        eventually("it is told that its session has expired", || {
            sleep(Duration::from_millis(100));
            match Client::try_to_resume(routers.next().unwrap().server.connect(), client.session) {
                Ok(Some(mut client)) => {
                    assert!(client.send([rewatch_b()]).is_err() || client.is_disconnected());
                    false
                }
                resumed => resumed.is_ok(),
            }
        });
        assert!(last_served.elapsed() >= Duration::from_secs(3));
        one.client().must(create("/lock", "", EPHEMERAL));
    }
}

#[test]
fn a_client_waits_for_the_store_of_its_watches_only_until_that_is_back() {
    let (one, mut two, mounts) = pair("", "");
    let router = Router::new(&mounts);
    let session = router.client().session;
    for _ in 0..2 {
        two.kill();
        let mut client = Client::resume(&router.server, session).unwrap();
        client.send([rewatch_b()]).unwrap();
        assert!(client.is_disconnected() && is_turned_away(&router, session));

        two.restart();
        let mut client = Client::resume(&router.server, session).unwrap();
        assert_eq!(client.call_with_events(rewatch_b()).1.error, 0);
    }
    eventually("no scout is left", || one.server.figure("global_sessions") == 1);
}

#[test]
fn a_write_waits_for_one_on_another_store_and_is_dropped_if_that_outcome_is_unknown() {
    let (one, mut two, mounts) = pair("", "");
    let router = Router::new(&mounts);
    let mut client = router.client();
    client.must(set("/b", ""));
    client.must(create("/x", "", 0));

    two.server.signal(Signal::STOP);
    let before = router.server.figure("packets_received");
    client.send([set("/b", "first"), set("/x", "second")]).unwrap();
    eventually("the first has been passed on", || {
        router.server.figure("packets_received") > before
    });
    router.client().must(set("/", "others go on"));
    two.kill();

    assert!(client.is_disconnected());
    assert_eq!(one.client().call(get("/x")).first(), b"");
}

#[test]
fn a_client_is_cut_off_from_a_silent_store_although_it_talks_only_to_another() {
    let (_one, two, mounts) = pair("tickTime=100", "tickTime=100");
    let router = Router::new(&mounts);
    let mut client = router.client_with_timeout(1500);
    client.must(create("/b/lock", "", EPHEMERAL));

    two.server.signal(Signal::STOP);

    eventually("it is disconnected", || {
        client.send([get("/zookeeper/config")]).is_err() || client.is_disconnected()
    });
    assert!(router.server.messages().contains("does not answer"));
}

#[test]
fn a_session_lives_through_the_loss_of_a_member_of_a_clustered_store() {
    let (one, mut cluster) = (Store::new(""), Ensemble::running(""));
    let members: Vec<_> = (1..=3).map(|number| cluster[number].address.clone()).collect();
    let router = Router::new(&[one.mount("/", ""), format!("/b={}", members.join(","))]);
    let mut client = router.client();
    client.must(create("/b/lock", "", EPHEMERAL));
    let sessions = |number: usize| cluster[number].ask("cons").matches("sid=").count();
    let used = (1..=3).find(|&number| sessions(number) > 0).unwrap();

    drop(cluster.take(used));

    assert!(client.is_disconnected());
    eventually("it is served by another member", || {
        let resumed = Client::try_to_resume(router.server.connect(), client.session);
        resumed.map(Option::unwrap).is_ok_and(|mut client| {
            let listed = client.send([ephemerals("/")]).and_then(|()| client.receive());
            listed.is_ok_and(|reply| reply.fields().texts() == ["/b/lock"])
        })
    });
}
