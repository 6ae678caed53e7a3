//! A standby follows its source, and serves what it has.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use crate::client::*;
use crate::crashes::BUSY;
use crate::harness::{Home, eventually};
use crate::standby_rig::*;

#[test]
fn a_standby_serves_reads_and_watches_and_refuses_writes() {
    for over in EVERY_WAY {
        let (oak, ash) = (Site::new(""), Site::new(""));
        let active = oak.home.serve();
        let mut writer = Client::new(&active);
        writer.must(create("/season", "spring", 0));

        let standby = ash.follow(&oak, over);
        assert!(standby.ask("srvr").contains("Mode: standby"));
        assert_eq!(standby.ask("isro"), "ro");
        await_value(&standby, "/season", "spring");
        let mut reader = Client::new(&standby);
        reader.must(watch("/season"));
        assert_eq!(reader.call(set("/season", "winter")).error, NOT_READ_ONLY);

        writer.must(set("/season", "summer"));
        assert_eq!(reader.receive().unwrap().xid, -1, "{over:?}");
        assert_eq!(reader.call(get("/season")).first(), b"summer");
        eventually("the active knows of it", || active.figure("treering_standbys") == 1);
    }
}

#[test]
fn a_standby_reports_a_growing_lag_once_it_is_cut_off() {
    let (oak, ash) = (Site::new(""), Site::new(""));
    let (active, standby) = (oak.home.serve(), ash.follow(&oak, Over::Http));
    eventually("it is level", || standby.figure("treering_standby_lag_ms") == 0);

    active.stop();
    eventually("it is out of touch", || !is_following(&standby));
    eventually("the lag grows", || standby.figure("treering_standby_lag_ms") > 100);

    let _active = oak.home.serve();
    eventually("it is level again", || standby.figure("treering_standby_lag_ms") == 0);
}

#[test]
fn only_a_standbys_own_sessions_resume_there() {
    let (oak, ash) = (Site::new(""), Site::new(""));
    let (active, standby) = (oak.home.serve(), ash.follow(&oak, Over::Directory));
    let (mut holder, visitor) = (Client::new(&active), Client::new(&standby));
    holder.must(create("/lock", "mine", EPHEMERAL));
    await_value(&standby, "/lock", "mine");

    assert!(
        Client::try_to_resume(standby.connect(), holder.session).is_err(),
        "it is sent on, not told that it expired"
    );
    standby.stop();
    let standby = ash.follow(&oak, Over::Directory);
    assert_eq!(Client::resume(&standby, visitor.session).unwrap().session.id, visitor.session.id);
}

#[test]
fn a_standby_can_send_writers_on_to_their_next_host() {
    let (oak, ash) = (Site::new(""), Site::new("standby.turnAwayWriters=true"));
    let (_active, standby) = (oak.home.serve(), ash.follow(&oak, Over::Directory));
    assert!(Client::try_to_resume(standby.connect(), Session::default()).is_err());
}

#[test]
fn a_standby_waits_for_a_source_that_has_yet_to_start() {
    for over in BOTH_WAYS {
        let (oak, ash) = (Site::new(""), Site::new(""));
        let standby = ash.start_beside(&oak, over);
        assert!(standby.ask("srvr").contains("not currently serving"));
        assert!(ash.promote().err.contains("has no data yet"));

        Client::new(&oak.home.serve()).must(ping());
        let _active = oak.home.serve();
        eventually("it follows", || is_following(&standby));
    }
}

#[test]
fn a_standby_resumes_after_a_kill_and_starts_again_once_it_was_purged_past() {
    for over in BOTH_WAYS {
        let (oak, ash) = (Site::new(&format!("{BUSY}\nsnapshot.logBytes=50000")), Site::new(""));
        let active = oak.home.serve();
        let mut writer = Client::new(&active);
        writer.must(create("/season", "spring", 0));
        await_value(&ash.follow(&oak, over), "/season", "spring");
        let seed = ash.home.files("snapshots");

        writer.must(set("/season", "summer"));
        await_value(&ash.follow(&oak, over), "/season", "summer");
        assert_eq!(ash.home.files("snapshots"), seed, "it fetched only the entries");

        let oldest = oak.home.files("log").remove(0).with_extension("");
        eventually("the active purges", || {
            writer.count(0, (0..2000).map(|_| set("/season", [1; 100])));
            oak.home.files("log")[0].with_extension("") > oldest
        });
        writer.must(set("/season", "autumn"));
        await_value(&ash.follow(&oak, over), "/season", "autumn");
        assert!(!ash.home.files("snapshots").contains(&seed[0]));
        ash.must(&["verify", "data"]);
    }
}

#[test]
fn a_damaged_standby_sets_its_files_aside_and_starts_again() {
    let (oak, ash) = (Site::new(""), Site::new(""));
    let active = oak.home.serve();
    Client::new(&active).must(create("/season", "spring", 0));
    await_value(&ash.follow(&oak, Over::Directory), "/season", "spring");
    ash.home.files("log").iter().for_each(|file| fs::write(file, "rot").unwrap());

    await_value(&ash.follow(&oak, Over::Directory), "/season", "spring");
    assert!(!ash.home.files("aside/log").is_empty());
}

#[test]
fn another_store_another_history_and_a_source_that_went_back_are_refused() {
    for over in BOTH_WAYS {
        let (oak, ash, elm) = (Site::new(""), Site::new(""), Site::new(""));
        oak.home.serve().stop();
        oak.home.shell("cp -r data old");
        let (active, _stranger) = (oak.home.serve(), elm.home.serve());
        Client::new(&active).must(create("/season", "spring", 0));
        await_value(&ash.follow(&oak, over), "/season", "spring");
        assert!(ash.refusal(&elm, over).contains("another store"));

        active.stop();
        oak.home.shell("mv data newer && mv old data");
        let active = oak.home.serve();
        assert!(ash.refusal(&oak, over).contains("put back from a copy"));
        fill(&active, "other", 3);
        (0..5).for_each(|_| drop(Client::new(&active)));
        assert!(ash.refusal(&oak, over).contains("put back from a copy"));

        active.stop();
        oak.home.shell("rm -r data");
        oak.must(&["merge", "newer", "--out", "data"]);
        let _active = oak.home.serve();
        assert!(ash.refusal(&oak, over).contains("another history"));
        assert!(ash.must(&["dump", "data"]).contains("/season"), "nothing was changed");
    }
}

#[test]
fn a_server_is_not_its_own_standby() {
    let oak = Site::new("");
    oak.home.serve().stop();
    for over in BOTH_WAYS {
        assert!(oak.refusal(&oak, over).contains("this very directory"));
    }
    Client::new(&oak.home.serve()).must(create("/still", "the active", 0));
}

#[test]
fn a_copy_of_the_actives_directory_becomes_a_standby_and_not_a_second_writer() {
    let (oak, ash) = (Site::new(""), Site::new(""));
    oak.home.serve().stop();
    ash.home.shell(&format!("cp -r {} data", oak.place(Over::Directory)));
    let out_of_reach = ash.start_beside(&oak, Over::Http);
    assert!(ash.promote().err.contains("--force"));
    drop(out_of_reach);

    let _active = oak.home.serve();
    ash.follow(&oak, Over::Directory).stop();

    assert!(ash.home.run(&["serve", "--config", "zoo.cfg"]).err.contains("is fenced"));
}

#[test]
fn the_admin_port_gives_nothing_without_the_token() {
    let (oak, ash) = (Home::new("admin.serverPort=0"), Site::new(""));
    let active = oak.serve();
    let url = active.greeting.split_whitespace().find(|word| word.starts_with("http://")).unwrap();
    for request in ["GET /store", "GET /store/snapshots/0", "POST /store/claims/7"] {
        let (mut socket, mut answer) = (TcpStream::connect(&url[7..]).unwrap(), String::new());
        write!(socket, "{request} HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut answer).unwrap();
        assert!(answer.contains(" 401 "), "{answer}");
    }
    for url in [url.into(), url.replace("http", "https")] {
        let run = ash.home.run(&["serve", "--config", "zoo.cfg", "--standby-of", &url]);
        assert!(run.code == Some(2) && run.err.contains("does not take this token"), "{run:?}");
    }

    let token = fs::read_to_string(oak.data.join("admin-token")).unwrap();
    ash.home.write("typed", format!("\u{feff} {}\r\n", token.trim()));
    ash.must(&["checkpoint", "--from", url, "--token-file", "typed"]);
}
