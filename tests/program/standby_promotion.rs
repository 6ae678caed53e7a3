//! A standby takes over, and there is never a second writer.

use std::fs;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use crate::client::*;
use crate::crashes::{BUSY, Load};
use crate::harness::{Home, IO_PATHS, Server, eventually};
use crate::standby_rig::*;

#[test]
fn promotion_after_a_kill_keeps_every_write_and_every_session() {
    let (oak, ash, load) = (Site::new(BUSY), Site::new(BUSY), Load::default());
    let (active, standby) = (oak.home.serve(), ash.follow(&oak, Over::Directory));
    let mut holder = Client::new(&active);
    holder.must(create("/lock", "mine", EPHEMERAL));
    standby.signal(Signal::STOP);
    load.run(&active, 20_000, || active.signal(Signal::KILL));
    drop(active);
    standby.signal(Signal::CONT);

    ash.must(&["promote", "data"]);
    assert!(standby.ask("srvr").contains("Mode: standalone"));
    load.check(&standby);
    Client::resume(&standby, holder.session).unwrap().must(set("/lock", "still mine"));
    assert!(ash.must(&["promote", "data"]).contains("already"));
    let restarted = oak.home.run(&["serve", "--config", "zoo.cfg"]);
    assert!(restarted.code == Some(2) && restarted.err.contains("is fenced"), "{restarted:?}");

    drop(standby);
    Client::new(&ash.start_beside(&oak, Over::Directory))
        .must(set("/lock", "with the same command"));
    Client::new(&ash.home.serve()).must(set("/lock", "or without a source"));
}

#[test]
fn an_active_that_was_only_paused_acknowledges_nothing_when_it_wakes() {
    for io in IO_PATHS {
        let settings = format!("{BUSY}\nlog.io={io}");
        let (oak, ash, load) = (Site::new(&settings), Site::new(&settings), Load::default());
        let (mut active, standby) = (oak.home.serve(), ash.follow(&oak, Over::Directory));
        load.run(&active, 3000, || {
            active.signal(Signal::STOP);
            let promoted = ash.promote();
            active.signal(Signal::CONT);
            assert_eq!(promoted.code, Some(0), "{promoted:?}");
        });

        assert_eq!(active.wait().code(), Some(2));
        assert!(active.messages().contains("is fenced"));
        load.check(&standby);
    }
}

/// How often each thread that serves standbys and checkpoints has gone to sleep.
fn naps(server: &Server) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{}/task", server.pid().as_raw_pid())).unwrap();
    let naps = threads.flatten().filter_map(|thread| {
        let status = fs::read_to_string(thread.path().join("status")).ok()?;
        let is = |name| status.starts_with(&format!("Name:\ttreering-{name}"));
        let count = status.lines().find(|line| line.starts_with("voluntary_ctxt_switches"))?;
        (is("desk") || is("rounds") || is("report")).then(|| count.to_owned())
    });
    naps.collect()
}

#[test]
fn an_idle_active_notices_that_it_is_fenced() {
    let (oak, ash) = (Site::new(""), Site::new(""));
    let (mut active, _standby) = (oak.home.serve(), ash.follow(&oak, Over::Directory));
    ash.must(&["promote", "data"]);
    assert_eq!(active.wait().code(), Some(2));
}

#[test]
#[ignore = "needs inotify, on a file system that is known to be local"]
fn an_idle_successor_sleeps_soundly() {
    let (oak, ash) = (Site::new(""), Site::new(""));
    let (_active, standby) = (oak.home.serve(), ash.follow(&oak, Over::Directory));
    ash.must(&["promote", "data"]);

    eventually("nothing wakes them for longer than any poll", || {
        let before = naps(&standby);
        thread::sleep(Duration::from_millis(300));
        before.len() == 3 && before == naps(&standby)
    });
}

#[test]
fn a_session_that_is_silent_after_a_promotion_expires_in_its_own_time() {
    let (oak, ash) = (Site::new(""), Site::new(""));
    let (active, standby) = (oak.home.serve(), ash.follow(&oak, Over::Directory));
    let mut holder =
        Client::resume(&active, Session { timeout_ms: 2000, ..Session::default() }).unwrap();
    holder.must(create("/lock", "mine", EPHEMERAL));
    drop(active);
    thread::sleep(std::time::Duration::from_millis(2500));

    ash.must(&["promote", "data"]);
    let mut rival = Client::new(&standby);
    assert_eq!(
        rival.call(watch("/lock")).first(),
        b"mine",
        "the time without an active does not count"
    );
    assert_eq!(rival.receive().unwrap().xid, -1);
}

#[test]
fn a_pair_changes_places_again_and_again_under_load() {
    for over in BOTH_WAYS {
        let (sites, load) = ([Site::new(BUSY), Site::new(BUSY)], Load::default());
        sites[0].home.serve().stop();
        let servers = [0, 1].map(|own| sites[own].start_beside(&sites[1 - own], over));
        sites[0].must(&["promote", "data"]);
        for round in 0..6 {
            let (old, new) = (round % 2, 1 - round % 2);
            eventually("the other follows", || is_following(&servers[new]));
            load.run(&servers[old], 2000, || {
                let pauses = round % 3 == 1 && over == Over::Directory;
                if round % 3 == 2 {
                    sites[old].must(&["demote", "data"]);
                } else if pauses {
                    servers[old].signal(Signal::STOP);
                }
                let promoted = sites[new].promote();
                servers[old].signal(Signal::CONT);
                assert_eq!(promoted.code, Some(0), "{over:?} in round {round}: {promoted:?}");
            });
            load.check(&servers[new]);
        }
        Client::new(&servers[0]).must(create("/end", "reached", 0));
        await_value(&servers[1], "/end", "reached");
        servers.into_iter().for_each(Server::stop);
        sites[0].must(&["diff", "data", &sites[1].place(Over::Directory)]);
    }
}

#[test]
fn a_demoted_server_takes_writes_again_unless_another_has_taken_over() {
    let (oak, ash, elm) = (Site::new(""), Site::new(""), Site::new(""));
    oak.home.serve().stop();
    let (first, partner) = (oak.start_beside(&elm, Over::Http), elm.follow(&oak, Over::Http));
    oak.must(&["promote", "data"]);
    oak.must(&["demote", "data"]);
    assert_eq!(Client::new(&first).call(create("/node", "", 0)).error, NOT_READ_ONLY);

    drop((first, partner));
    let first = oak.start_beside(&elm, Over::Http);
    assert!(first.ask("srvr").contains("Mode: standby"));
    oak.must(&["promote", "data"]);
    Client::new(&first).must(create("/node", "", 0));

    let _second = ash.follow(&oak, Over::Directory);
    oak.must(&["demote", "data"]);
    ash.must(&["promote", "data"]);
    assert_eq!(oak.promote().code, Some(2));
}

#[test]
fn neither_emptying_nor_repairing_the_old_active_makes_it_a_writer_again() {
    let (oak, ash) = (Site::new(""), Site::new(""));
    oak.home.serve().stop();
    let (old, new) = (oak.start_beside(&ash, Over::Directory), ash.follow(&oak, Over::Directory));
    oak.must(&["promote", "data"]);
    drop(old);
    ash.must(&["promote", "data"]);
    Client::new(&new).must(create("/season", "summer", 0));

    fs::write(oak.home.files("log").pop().unwrap(), "rot").unwrap();
    assert!(oak.home.run(&["repair", "--apply", "data"]).err.contains("a standby has taken over"));
    oak.home.shell("rm -r data/log data/snapshots");
    await_value(&oak.follow(&ash, Over::Directory), "/season", "summer");
}

#[test]
fn a_source_that_is_put_back_under_a_running_standby_is_refused() {
    let (oak, ash) = (Site::new(""), Site::new(""));
    let (active, mut standby) = (oak.home.serve(), ash.follow(&oak, Over::Directory));
    oak.home.shell("cp -r data old");
    Client::new(&active).must(create("/season", "spring", 0));
    await_value(&standby, "/season", "spring");
    active.stop();

    oak.home.shell("cp old/log/*.seg data/log");
    let active = oak.home.serve();
    (0..5).for_each(|_| drop(Client::new(&active)));
    assert_eq!(standby.wait().code(), Some(2));
    assert!(standby.messages().contains("put back from a copy"));
}

#[test]
fn of_two_standbys_that_are_promoted_at_once_one_wins_and_the_other_can_follow_it() {
    for over in BOTH_WAYS {
        let (oak, sites) = (Site::new(""), [Site::new(""), Site::new("")]);
        let _active = oak.home.serve();
        let mut servers = sites.each_ref().map(|site| Some(site.follow(&oak, over)));
        let runs = thread::scope(|scope| {
            sites
                .each_ref()
                .map(|site| scope.spawn(|| site.promote()))
                .map(|run| run.join().unwrap())
        });
        let winner = runs.iter().position(|run| run.code == Some(0)).unwrap();
        assert!(runs[1 - winner].err.contains("another standby has taken over"), "{runs:?}");
        assert_eq!(sites[1 - winner].home.run(&["promote", "--force", "data"]).code, Some(2));

        Client::new(servers[winner].as_ref().unwrap()).must(create("/winner", "me", 0));
        servers[1 - winner] = None;
        await_value(&sites[1 - winner].follow(&sites[winner], over), "/winner", "me");
    }
}

/// The standby fences its source, and then cannot record its own promotion.
fn cut_a_promotion_short(site: &Site, source: &Site) {
    let (_standby, obstacle) =
        (site.follow(source, Over::Directory), site.home.data.join(".0.partial"));
    fs::create_dir(&obstacle).unwrap();
    assert_eq!(site.promote().code, Some(2));
    assert!(source.home.data.join("log/.fence").exists());
    fs::remove_dir(obstacle).unwrap();
}

#[test]
fn a_promotion_that_was_cut_short_is_finished_by_the_next_and_cannot_be_forced_past() {
    let (oak, ash) = (Site::new(""), Site::new(""));
    Client::new(&oak.home.serve()).must(create("/season", "spring", 0));
    cut_a_promotion_short(&ash, &oak);

    let _deposed = oak.start_beside(&ash, Over::Directory);
    assert!(oak.home.run(&["promote", "--force", "data"]).err.contains("has begun to"));
    let standby = ash.start_beside(&oak, Over::Directory);
    ash.must(&["promote", "data"]);
    Client::new(&standby).must(set("/season", "summer"));
}

#[test]
fn over_http_the_active_steps_down_and_drains_first() {
    let (oak, ash, load) = (Site::new(BUSY), Site::new(BUSY), Load::default());
    let (active, standby) = (oak.home.serve(), ash.follow(&oak, Over::Http));
    load.run(&active, 5000, || assert_eq!(ash.promote().code, Some(0)));

    load.check(&standby);
    assert!(active.ask("srvr").contains("not currently serving"));
    active.stop();
    assert!(oak.home.run(&["serve", "--config", "zoo.cfg"]).err.contains("is fenced"));
    Client::new(&standby).must(create("/season", "summer", 0));
    await_value(&oak.follow(&ash, Over::Http), "/season", "summer");
    assert!(!oak.home.data.join("aside").exists(), "it went on from its own files");
}

#[test]
fn without_the_active_a_promotion_says_what_is_at_stake_and_needs_force() {
    let (oak, ash) = (Site::new(""), Site::new(""));
    let (active, standby) = (oak.home.serve(), ash.follow(&oak, Over::Http));
    let mut holder = Client::new(&active);
    holder.must(create("/lock", "mine", EPHEMERAL));
    let seen = holder.call(create("/season", "spring", 0)).zxid;
    await_value(&standby, "/season", "spring");
    drop(active);

    let refused = ash.promote();
    assert_eq!(refused.code, Some(2));
    assert!(
        refused.err.contains(&format!("up to zxid {seen:#x}")) && refused.err.contains("--force")
    );
    assert!(standby.ask("srvr").contains("Mode: standby"));

    assert!(ash.must(&["promote", "--force", "data"]).contains("new history"));
    assert!(Client::resume(&standby, holder.session).is_none(), "it may have seen what was lost");
    let mut client = Client::new(&standby);
    assert_eq!(client.call(get("/lock")).error, NO_NODE);
    assert!(client.call(set("/season", "summer")).zxid >> 32 > 1 << 20);
    assert!(oak.refusal(&ash, Over::Http).contains("another history"));
}

#[test]
fn a_forced_promotion_takes_what_it_can_from_behind_a_fence_that_it_did_not_get_to_sign() {
    let (oak, ash) = (Site::new(""), Site::new(""));
    let active = oak.home.serve();
    drop(ash.follow(&oak, Over::Directory));
    Client::new(&active).must(create("/season", "spring", 0));
    ash.home.shell("cp -r data/log behind");
    cut_a_promotion_short(&ash, &oak);
    ash.home.shell("rm data/log/*; cp behind/* data/log");
    oak.home.write("data/log/.fence", "");

    let standby = ash.start_beside(&oak, Over::Directory);
    assert_eq!(ash.promote().code, Some(2));
    ash.must(&["promote", "--force", "data"]);
    Client::new(&standby).must(set("/season", "summer"));
}

#[test]
fn an_active_that_was_put_back_is_not_promoted_over_a_standby_that_has_more() {
    let (oak, ash) = (Site::new(""), Site::new(""));
    oak.home.serve().stop();
    oak.home.shell("cp -r data old");
    let active = oak.home.serve();
    Client::new(&active).must(create("/season", "spring", 0));
    await_value(&ash.follow(&oak, Over::Directory), "/season", "spring");
    drop(active);

    oak.home.shell("rm -r data; mv old data");
    let _put_back = oak.start_beside(&ash, Over::Directory);
    assert!(oak.promote().err.contains("put back from a copy"));
}

#[test]
fn leases_and_their_tokens_outlive_a_promotion() {
    let (oak, ash) = (Site::new(""), Site::new(""));
    let (active, standby) = (oak.home.serve(), ash.follow(&oak, Over::Directory));
    let (mut ann, lease) = (Client::new(&active), "/zookeeper/leases/path/ann/job");
    ann.must(create("/zookeeper/leases/holder/ann", "", 0));
    ann.must(create(lease, "", 0));
    let granted = ann.call(get(lease)).first().to_vec();
    drop(active);

    ash.must(&["promote", "data"]);
    let mut bob = Client::new(&standby);
    assert_eq!(bob.call(get(lease)).first(), granted);
    assert_eq!(bob.call(create("/job", "", 0)).error, NO_AUTH);
    Client::resume(&standby, ann.session).unwrap().must(create("/job", "", 0));
}

#[test]
fn promote_names_what_is_wrong_with_its_directory() {
    let oak = Home::new("");
    let _plain = oak.serve();
    for dir in ["data", "nowhere", "zoo.cfg"] {
        let run = oak.run(&["promote", dir]);
        assert!(run.code == Some(2) && run.err.contains("no standby is running"), "{run:?}");
    }
}
