//! The four-letter words.

use crate::client::*;
use crate::harness::Home;

const ALL: &str = "4lw.commands.whitelist=*";

#[test]
fn monitors_find_the_lines_that_they_know() {
    let home = Home::new(ALL);
    let server = home.serve();
    let mut client = Client::new(&server);
    let (peer, session) =
        (client.socket.local_addr().unwrap(), u64::from_be_bytes(client.session.id));
    client.must(create("/lock", "", EPHEMERAL));
    client.must(watch("/lock"));

    for (word, part) in [
        ("srvr", ", built on 20".into()),
        ("stat", format!("\nClients:\n /{peer}[1](queued=0,recved=3,sent=3)\n")),
        ("stat", ")\n\nLatency min/avg/max: 0/".into()),
        ("cons", format!("sent=3,sid={session:#x},lop=GETD,est=")),
        ("cons", ",to=40000,lcxid=0x2,lzxid=0x2,lresp=".into()),
        ("conf", format!("clientPort={}\n", client.socket.peer_addr().unwrap().port())),
        ("envi", "Environment:\nzookeeper.version=3.".into()),
        ("dirs", "\nlogdir_size: ".into()),
        ("dump", format!("Sessions with Ephemerals (1):\n{session:#x}:\n\t/lock\n")),
        ("wchs", "1 connections watching 1 paths\nTotal watches:1\n".into()),
        ("wchc", format!("{session:#x}\n\t/lock\n\n")),
        ("wchp", format!("/lock\n\t{session:#x}\n\n")),
        ("mntr", "\nzk_server_state\tstandalone\n".into()),
    ] {
        assert!(server.ask(word).contains::<&String>(&part), "{word}: {}", server.ask(word));
    }
    assert!(server.ask("mntr").lines().all(|line| line.starts_with("zk_") && line.contains('\t')));
    assert_eq!((server.figure("ephemerals_count"), server.figure("packets_sent")), (1, 3));

    assert_eq!(server.ask("crst"), "Connection stats reset.\n");
    assert!(server.ask("cons").contains("[1](queued=0,recved=0,sent=0,"));
    assert_eq!(server.ask("srst"), "Server stats reset.\n");
    assert_eq!(server.figure("packets_sent"), 0);
}

#[test]
fn the_size_of_the_data_follows_the_writes_and_survives_a_restart() {
    let home = Home::new(&format!("{ALL}\nsnapCount=2"));
    let server = home.serve();
    let (mut client, empty) = (Client::new(&server), server.figure("approximate_data_size"));
    client.must(create("/n", [0; 10], 0));
    client.must(set("/n", [0; 5000]));
    let full = server.figure("approximate_data_size");
    assert!((5000..5100).contains(&(full - empty)));
    server.stop();

    let server = home.serve();
    assert_eq!(server.figure("approximate_data_size"), full);
    Client::new(&server).must(delete("/n"));
    assert_eq!(server.figure("approximate_data_size"), empty);
}

#[test]
fn no_word_names_a_path_that_the_asker_may_not_see() {
    let home = Home::new(ALL);
    let server = home.serve();
    let mut owner = Client::new(&server);
    owner.must(log_in("owner:secret"));
    owner.must(create_private("/hidden", ""));
    for path in ["/hidden/lock", "/public"] {
        owner.must(create(path, "", EPHEMERAL));
        owner.must(watch(path));
    }
    assert_eq!(owner.count(NO_NODE, ["/hidden/soon", "/forged\nhidden"].map(watch_for)), 2);

    for answer in ["dump", "wchc", "wchp"].map(|word| server.ask(word)) {
        assert!(answer.contains("/public\n") && !answer.contains("hidden"), "{answer}");
    }
}
