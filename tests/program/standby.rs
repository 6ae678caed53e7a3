//! An active and its standby, over a shared directory and over HTTP.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;

use rustix::process::Signal;

use crate::client::*;
use crate::crashes::{BUSY, Load};
use crate::ensemble::spare_port;
use crate::harness::{Home, IO_PATHS, Run, Server, eventually, treering};

const TOKEN: &str = "both-of-the-pair-have-this";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Over {
    Directory,
    Http,
    Https,
}

const EVERY_WAY: [Over; 3] = [Over::Directory, Over::Http, Over::Https];
const BOTH_WAYS: [Over; 2] = [Over::Directory, Over::Https];

/// A server's home, with an admin port that stays the same across restarts.
struct Site {
    home: Home,
    admin_port: u16,
}

impl Site {
    fn new(settings: &str) -> Self {
        let admin_port = spare_port();
        let basics = "4lw.commands.whitelist=*\ntickTime=200\nmaxSessionTimeout=60000\nadmin.tokenFile=token";
        let home = Home::new(&format!("{basics}\nadmin.serverPort={admin_port}\n{settings}"));
        home.write("token", TOKEN);
        Self { home, admin_port }
    }

    fn place(&self, over: Over) -> String {
        match over {
            Over::Directory => self.home.data.display().to_string(),
            Over::Http => format!("http://127.0.0.1:{}", self.admin_port),
            Over::Https => format!("https://127.0.0.1:{}", self.admin_port),
        }
    }

    fn start_beside(&self, other: &Site, over: Over) -> Server {
        let arguments = ["serve", "--config", "zoo.cfg", "--standby-of", &other.place(over)];
        Server::start(treering().args(arguments), self.home.dir.path())
    }

    fn follow(&self, other: &Site, over: Over) -> Server {
        let standby = self.start_beside(other, over);
        eventually("it follows", || is_following(&standby));
        standby
    }

    /// What a standby of `other` says as it gives up.
    fn refusal(&self, other: &Site, over: Over) -> String {
        let run =
            self.home.run(&["serve", "--config", "zoo.cfg", "--standby-of", &other.place(over)]);
        assert_eq!(run.code, Some(2), "{run:?}");
        run.err
    }

    fn promote(&self) -> Run {
        self.home.run(&["promote", "data"])
    }

    #[track_caller]
    fn must(&self, arguments: &[&str]) -> String {
        let run = self.home.run(arguments);
        assert_eq!(run.code, Some(0), "{run:?}");
        run.out
    }

    fn newest_snapshot(&self) -> Vec<u8> {
        self.home.files("snapshots").last().and_then(|file| fs::read(file).ok()).unwrap_or_default()
    }
}

fn is_following(server: &Server) -> bool {
    server.try_ask("mntr").is_ok_and(|answer| answer.contains("standby_in_touch\t1"))
}

#[track_caller]
fn await_value(server: &Server, path: &str, value: &str) {
    eventually("the value arrives", || {
        let reply =
            Client::try_to_resume(server.connect(), Session::default()).and_then(|client| {
                let mut client = client.unwrap();
                client.send([get(path)]).and_then(|()| client.receive())
            });
        reply.is_ok_and(|reply| reply.error == 0 && reply.first() == value.as_bytes())
    });
}

fn fill(server: &Server, name: &str, count: usize) {
    let creates = (0..count).map(|n| create(&format!("/{name}-{n}"), [7; 100], 0));
    assert_eq!(Client::new(server).count(0, creates), count);
}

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

#[test]
fn the_standby_makes_the_checkpoints_until_it_is_gone() {
    for over in BOTH_WAYS {
        let (oak, ash) =
            (Site::new("snapCount=100\ntickTime=2000"), Site::new("snapCount=5000\ntickTime=600"));
        let (active, standby) = (oak.home.serve(), ash.follow(&oak, over));
        eventually("it is relied on", || active.figure("treering_standbys_checkpointing") == 1);

        fill(&active, "early", 1000);
        await_value(&standby, "/early-999", &"\x07".repeat(100));
        assert_eq!(oak.home.files("snapshots").len(), 1, "the active takes none of its own");

        fill(&active, "late", 4000);
        eventually("one is handed back", || oak.home.files("snapshots").len() == 2);
        assert!(oak.newest_snapshot() == ash.newest_snapshot());
        assert!(oak.home.files("log").len() > 1, "the log was rolled for it");
        oak.must(&["verify", "data"]);

        drop(standby);
        fill(&active, "alone", 200);
        eventually("the active takes over", || oak.home.files("snapshots").len() == 3);
    }
}

#[test]
fn a_round_that_fails_is_tried_again() {
    let (oak, ash) = (Site::new(""), Site::new("snapCount=100"));
    let (active, standby) = (oak.home.serve(), ash.follow(&oak, Over::Directory));
    oak.home.shell("mv data/snapshots elsewhere");
    fill(&active, "node", 200);
    eventually("a round fails", || standby.messages().contains("a checkpoint failed"));

    oak.home.shell("mv elsewhere data/snapshots");
    eventually("a later one succeeds", || oak.home.files("snapshots").len() > 1);
}

#[test]
fn the_active_adopts_no_checkpoint_that_is_damaged_foreign_or_ahead_of_it() {
    let (oak, elm, twin) = (Site::new(""), Site::new(""), Site::new("snapCount=10"));
    [&oak, &elm].iter().for_each(|site| site.home.serve().stop());
    twin.home.shell(&format!("cp -r {} data", oak.place(Over::Directory)));
    let (active, ahead) = (oak.home.serve(), twin.home.serve());
    fill(&ahead, "node", 100);
    eventually("its twin is ahead", || twin.home.files("snapshots").len() > 1);
    let mut damaged = oak.newest_snapshot();
    let middle = damaged.len() / 2;
    damaged[middle] ^= 1;

    for (number, offer) in [damaged, elm.newest_snapshot(), twin.newest_snapshot(), b"?".into()]
        .into_iter()
        .enumerate()
    {
        oak.home.write("offer", offer);
        oak.home.shell(&format!("mv offer data/snapshots/.{number}.offer"));
        eventually("it is refused", || {
            active.messages().matches("handed in is refused").count() > number
        });
    }
    oak.must(&["verify", "data"]);
}

#[test]
fn the_checkpoint_command_does_one_round_and_fetches_only_what_it_lacks() {
    for over in BOTH_WAYS {
        let (oak, tool) = (Site::new(""), Site::new(""));
        let (active, from) = (oak.home.serve(), oak.place(over));
        let round = || {
            tool.must(&[
                "checkpoint",
                "--from",
                &from,
                "--token-file",
                "token",
                "--data-dir",
                "data",
            ])
        };
        fill(&active, "early", 500);
        assert!(round().contains("has adopted a checkpoint of 504 nodes"));
        assert!(round().contains("already had"));
        assert_eq!(active.figure("treering_unmerged_log_bytes"), 0);

        let first_segment = tool.home.files("log").remove(0).with_extension("");
        fill(&active, "late", 500);
        assert!(round().contains("has adopted a checkpoint of 1004 nodes"));
        assert_eq!(tool.home.files("log")[0].with_extension(""), first_segment);

        drop(active);
        Client::new(&oak.home.serve()).must(get("/late-499"));
    }
}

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
