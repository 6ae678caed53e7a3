//! One thing goes wrong at a time.

use treering_format::names::FileName;
use treering_format::quorum::Roster;
use treering_store::log::Scanner;

use super::client::*;
use super::world::{STEPS_PER_TICK, World};

const SEEDS: u64 = 5;
const NO_NODE: i32 = -101;
const SESSION_MOVED: i32 = -118;
const NOT_READ_ONLY: i32 = -119;

/// A cluster of three, its leader, and its followers.
fn three(seed: u64) -> (World, u64, [u64; 2]) {
    let world = World::formed(seed, 3);
    let leader = world.leader().unwrap();
    let followers = world.others(leader).try_into().unwrap();
    (world, leader, followers)
}

impl World {
    fn write(&mut self, number: u64, path: &str) {
        let mut client = self.connect(number, Session::default());
        self.must(&mut client, create(path, 0));
    }

    fn has(&mut self, number: u64, path: &str) -> bool {
        let mut client = self.connect(number, Session::default());
        self.call(&mut client, get(path)).unwrap().error != NO_NODE
    }

    fn wait_for_leader_among(&mut self, numbers: [u64; 2]) {
        self.wait_until("those two serve", |world| {
            let mut modes = numbers.map(|number| world.mode(number));
            modes.sort();
            modes == [Some("follower"), Some("leader")]
        });
    }
}

#[test]
fn a_session_moves_with_its_lock_and_a_late_write_on_its_old_connection_is_refused() {
    let (mut world, leader, [first, second]) = three(0);
    for (from, to) in [(leader, first), (first, second), (second, leader)] {
        let (mut old, lock) = (world.connect(from, Session::default()), format!("/lock{from}"));
        world.must(&mut old, create(&lock, EPHEMERAL));

        let mut new = world.connect(to, old.session);
        assert_eq!(world.call(&mut old, set(&lock, 1)).unwrap().error, SESSION_MOVED);
        assert!(world.call(&mut old, ping()).is_none());
        assert_eq!(world.must(&mut new, get(&lock)).value(), 0);
    }
}

#[test]
fn a_followers_session_lives_on_pings_and_expires_without_them() {
    let (mut world, leader, [follower, _]) = three(0);
    let mut client = world.connect(follower, Session::default());
    world.must(&mut client, create("/lock", EPHEMERAL));
    for _ in 0..12 {
        world.pass(1);
        world.must(&mut client, ping());
    }
    assert!(world.has(leader, "/lock"));

    world.pass(6);
    assert!(!world.has(leader, "/lock") && world.call(&mut client, ping()).is_none());
}

#[test]
fn a_member_that_is_cut_off_drops_its_clients_and_serves_only_readers_who_ask() {
    for is_leader in [true, false] {
        let (mut world, leader, [follower, _]) = three(1);
        let alone = if is_leader { leader } else { follower };
        let mut client = world.connect(alone, Session::default());
        world.must(&mut client, create("/oak", 0));

        world.isolate(alone);
        world.pass(2);
        assert!(world.call(&mut client, ping()).is_none());
        assert_eq!(
            world.settle(world.dial(alone, client.session, false)).standing,
            Standing::Disconnected
        );
        let mut reader = world.settle(world.dial(alone, client.session, true));
        assert_eq!(
            (reader.standing, world.must(&mut reader, get("/oak")).value()),
            (Standing::ReadOnly, 0)
        );
        assert_eq!(world.call(&mut reader, set("/oak", 1)).unwrap().error, NOT_READ_ONLY);

        world.heal_network();
        world.wait_until_whole();
        assert!(world.call(&mut reader, ping()).is_none());
    }
}

#[test]
fn a_flipped_bit_in_an_acknowledged_record_is_repaired_from_the_others() {
    // In the payload, and in the length.
    for place in [60, 33] {
        let (mut world, leader, [victim, _]) = three(2);
        (0..20).for_each(|n| world.write(leader, &format!("/n{n}")));
        world.pass(1);
        world.kill(victim);
        let dirs = world.host(victim).config().0.store.dirs("/data");
        let mut scanner = Scanner::open(&dirs.log).unwrap();
        while scanner.state().last.index < 20 {
            scanner.next_record().unwrap().unwrap();
        }
        let (file, offset) = scanner.place();
        world.host(victim).disk.borrow().tamper(file, |bytes| bytes[offset as usize + place] ^= 1);
        let before = world.host(victim).disk.borrow().files();

        // Alone, it has nothing to repair from, and so touches nothing.
        world.isolate(victim);
        world.start(victim);
        world.pass(5);
        assert!(world.mode(victim).is_none() && world.host(victim).disk.borrow().files() == before);

        world.heal_network();
        world.wait_until_whole();
        assert!((0..20).all(|n| world.has(victim, &format!("/n{n}"))));
        let files = world.host(victim).disk.borrow().files();
        let is_kept = |(path, bytes): (&std::path::PathBuf, _)| {
            path.to_str().unwrap().contains("aside-") && bytes == &before[file]
        };
        assert!(files.iter().any(is_kept));
    }
}

#[test]
fn a_leader_whose_disk_fills_hands_over_and_fails_its_health_check() {
    for seed in 0..SEEDS {
        let (mut world, leader, followers) = three(seed);
        world.pass(1);
        world.host(leader).disk.borrow().set_free_space(Some(0));
        let mut client = world.connect(leader, Session::default());
        while world.call(&mut client, set("/", 1)).is_some() {}

        world.wait_for_leader_among(followers);
        world.write(followers[0], "/after");
        world.pass(2);
        assert!(!matches!(world.mode(leader), Some("leader" | "follower")));

        world.host(leader).disk.borrow().set_free_space(None);
        world.wait_until_whole();
        assert!(world.has(leader, "/after"));
    }
}

#[test]
fn a_follower_that_has_caught_up_loses_power_at_once_and_then_leads_with_everything() {
    for seed in 0..4 * SEEDS {
        let (mut world, leader, [late, other]) = three(seed);
        world.kill(late);
        // Enough, with some seeds, that it needs a snapshot.
        let mut client = world.connect(leader, Session::default());
        (0..seed * 30).for_each(|value| _ = world.must(&mut client, set("/", value)));
        world.kill(other);
        world.start(late);

        // Only `late` can make this one a majority's.
        world.wait_for_leader_among([leader, late]);
        world.write(leader, "/precious");
        world.cut_power(late);
        world.wipe(leader);
        [late, other].into_iter().for_each(|number| world.start(number));
        world.wait_for_leader_among([late, other]);
        assert!(world.leader() == Some(late) && world.has(other, "/precious"), "seed {seed}");
    }
}

#[test]
fn a_paused_leader_is_fenced_and_a_lagging_member_serves_only_with_every_write() {
    for seed in 0..SEEDS {
        let (mut world, leader, [lagging, current]) = three(seed);
        world.isolate(lagging);
        (0..10).for_each(|n| world.write(leader, &format!("/n{n}")));
        let mut stale = world.connect(leader, Session::default());

        // The old leader is only paused, and has a write waiting when it wakes.
        world.host(leader).is_paused.set(true);
        stale.send(create("/fenced", 0));
        world.heal_network();
        world.wait_for_leader_among([lagging, current]);
        assert!((0..10).all(|n| world.has(lagging, &format!("/n{n}"))));

        world.host(leader).is_paused.set(false);
        assert!(world.receive(&mut stale).is_none());
        world.wait_until_whole();
        assert!(!world.has(leader, "/fenced"));
    }
}

#[test]
fn two_emptied_members_neither_found_a_cluster_nor_outvote_the_third() {
    let (mut world, survivor, emptied) = three(3);
    world.write(survivor, "/precious");
    world.isolate(survivor);
    emptied.into_iter().for_each(|number| world.wipe(number));
    emptied.into_iter().for_each(|number| world.start(number));

    world.pass(20);
    assert!(emptied.iter().all(|&number| world.inspect(number, |_| ()).is_none()));
    world.heal_network();
    world.pass(20);
    assert!(world.leader().is_none() && emptied.iter().all(|&number| world.mode(number).is_none()));
    assert!(world.inspect(survivor, |state| state.tree().node(b"/precious").is_some()).unwrap());
}

#[test]
fn an_emptied_member_cannot_vote_away_what_it_once_held() {
    for seed in 0..SEEDS {
        let (mut world, leader, [emptied, behind]) = three(seed);
        world.isolate(behind);
        world.write(leader, "/precious");
        world.kill(leader);
        world.wipe(emptied);
        world.start(emptied);
        world.heal_network();
        world.pass(20);
        assert_eq!(world.leader(), None);

        world.start(leader);
        world.wait_until_whole();
        assert!(world.has(emptied, "/precious"));
        let roster = world.inspect(leader, |state| Roster::decode(state.engine().membership()));
        assert_eq!(roster.unwrap().unwrap().members.len(), 3);
    }
}

#[test]
fn a_member_of_another_cluster_is_not_listened_to() {
    let ((mut world, leader, [swapped, _]), (mut foreign, foreign_leader, _)) =
        (three(4), three(5));
    (0..5).for_each(|n| foreign.write(foreign_leader, &format!("/foreign{n}")));
    foreign.pass(1);
    foreign.kill(swapped);
    world.kill(swapped);
    world.host(swapped).disk.replace(foreign.host(swapped).disk.borrow().clone());
    world.start(swapped);

    world.pass(10);
    world.write(leader, "/ours");
    world.pass(2);
    let holds = |number, path: &[u8]| {
        world.inspect(number, |state| state.tree().node(path).is_some()).unwrap()
    };
    assert!(
        !holds(swapped, b"/ours") && holds(swapped, b"/foreign0") && !holds(leader, b"/foreign0")
    );
}

#[test]
fn a_leader_whose_disk_stalls_is_replaced_and_those_who_kept_in_touch_keep_their_locks() {
    for seed in 0..SEEDS {
        let (mut world, leader, followers) = three(seed);
        let mut client = world.connect(leader, Session::default());
        world.must(&mut client, create("/lock", EPHEMERAL));
        world.host(leader).disk.borrow().stall(true);
        assert!(world.call(&mut client, set("/lock", 1)).is_none());

        world.wait_for_leader_among(followers);
        let mut client = world.connect(followers[0], client.session);
        world.must(&mut client, set("/lock", 2));
        // For longer than the session's timeout, and as long again after the stall.
        for tick in 0..12 {
            world.host(leader).disk.borrow().stall(tick < 6);
            world.pass(1);
            world.must(&mut client, ping());
        }
        world.wait_until_whole();
        let mut client = world.connect(leader, client.session);
        assert_eq!(world.must(&mut client, get("/lock")).value(), 2);
    }
}

#[test]
fn a_leader_whose_disk_stalls_under_a_flood_is_replaced_too() {
    let (mut world, leader, followers) = three(0);
    world.write(leader, "/oak");
    let mut flooders = [(); 4].map(|()| world.connect(leader, Session::default()));
    world.host(leader).disk.borrow().stall(true);
    for flooder in &mut flooders {
        (0..6).for_each(|_| flooder.send(fill("/oak", 1_000_000)));
    }
    world.wait_until("it decides no more", |world| {
        world.inspect(leader, |state| state.engine().is_backlogged()).unwrap()
    });
    world.wait_for_leader_among(followers);
    world.write(followers[0], "/elm");
}

#[test]
fn a_closed_port_is_news_and_the_election_waits_for_no_timer() {
    for seed in 0..SEEDS {
        let (mut world, leader, followers) = three(seed);
        world.sim.set_max_message_latency(std::time::Duration::ZERO);
        world.kill(leader);
        let killed = world.now;
        world.wait_for_leader_among(followers);
        assert!(
            world.now - killed < STEPS_PER_TICK / 2,
            "seed {seed}: {} steps",
            world.now - killed
        );
    }
}

#[test]
fn a_tree_that_differs_is_reported_on_both_sides() {
    let (mut world, leader, [odd, sound]) = three(6);
    world.write(leader, "/oak");
    world.pass(40);
    let has_diverged = |world: &World, number| {
        world.inspect(number, |state| state.station.clients.has_diverged).unwrap()
    };
    assert!(world.numbers().all(|number| !has_diverged(&world, number)));

    // A node changes behind the log's back, as by a bug or a bad bit of memory.
    world.kill(odd);
    let (config, _) = world.host(odd).config();
    let dirs = config.store.dirs("/data");
    let name = FileName::Snapshot(
        *treering_store::snapshot::list(&dirs.snapshots).unwrap().last().unwrap(),
    );
    world.host(odd).disk.borrow().tamper(dirs.snapshots.path_of(name), rename_a_node);
    world.start(odd);
    world.wait_until_whole();
    world.write(leader, "/ash");
    world.wait_until("both know", |world| has_diverged(world, odd) && has_diverged(world, leader));
    assert!(!has_diverged(&world, sound));
}

/// Changes `/zookeeper/quota` in a snapshot of one slice, and makes its checksums right again.
fn rename_a_node(file: &mut Vec<u8>) {
    use treering_format::compress::Zstd;
    use treering_format::snapshot::{Chunk, Manifest};
    let offset = u64::from_le_bytes(*file.last_chunk().unwrap());
    let mut manifest = Manifest::decode(&file[offset as usize..], offset).unwrap();
    let (chunk, mut zstd) = (manifest.slices[0].chunk, Zstd::default());
    let mut slice =
        chunk.unpack(&file[chunk.offset as usize..offset as usize], &mut zstd).unwrap().to_vec();
    let at = slice.windows(5).position(|name| name == b"quota").unwrap();
    slice[at + 4] = b'e';
    let stored;
    (manifest.slices[0].chunk, stored) = Chunk::pack(&slice, chunk.offset, &mut zstd);
    file.splice(chunk.offset as usize.., stored.iter().copied());
    file.extend(manifest.encode(file.len() as u64));
}
