//! Clients at work through partitions, delays, pauses, power cuts and lost disks.

use std::collections::VecDeque;
use std::panic::catch_unwind;
use std::time::Duration;

use fastrand::Rng;

use super::client::*;
use super::history::{Access, Event, is_linearizable};
use super::host::name;
use super::world::{STEPS_PER_TICK, World};
use crate::quorum::home::seed_of;

const REGISTERS: usize = 3;
const WORKERS: usize = 5;
const FAULTS: usize = 25;
const NODE_EXISTS: i32 = -110;

/// What a worker does with the next reply.
enum Expected {
    Ignore,
    /// The event's place in the history.
    Write(usize),
    Read {
        register: usize,
        began: u64,
    },
    /// Its own node holds this, whatever it has sent since.
    OwnValue(u64),
    Created(String),
    /// Its lock, which it may have had already.
    Locked,
    StillLocked,
}

struct Worker {
    number: usize,
    client: Client,
    expected: VecDeque<Expected>,
    has_lock: bool,
    heard: u64,
}

#[derive(Default)]
struct Run {
    history: Vec<Event>,
    created: Vec<String>,
    last_value: u64,
    /// The planted bug: a read that is taken for linearizable has no `sync` before it.
    skips_sync: bool,
    truncations: u64,
    installs: u64,
}

impl Worker {
    fn work(&mut self, world: &World, run: &mut Run, random: &mut Rng) {
        self.client.poll();
        while let Some(reply) = self.client.replies.pop_front() {
            self.heard = world.now;
            self.check(&reply, world.now, run);
        }
        let is_lost = matches!(self.client.standing, Standing::Disconnected | Standing::Expired);
        if (is_lost && random.u8(..5) == 0)
            || world.now > self.heard + 2 * STEPS_PER_TICK
            || random.u16(..500) == 0
        {
            self.has_lock &= self.client.standing != Standing::Expired;
            self.client = world.dial(random.u64(world.numbers()), self.client.session, false);
            (self.heard, self.expected) = (world.now, VecDeque::new());
        } else if self.client.standing == Standing::Connected
            && self.expected.is_empty()
            && random.u8(..4) == 0
        {
            self.ask(world.now, run, random);
        }
    }

    fn ask(&mut self, now: u64, run: &mut Run, random: &mut Rng) {
        let (register, own) = (random.usize(..REGISTERS), format!("/own{}", self.number));
        let (path, lock) = (
            format!("/r{register}"),
            format!("/lock{}", u64::from_be_bytes(self.client.session.id)),
        );
        let value = run.last_value + 1;
        run.last_value += 2;
        let requests = match random.u8(..10) {
            0..3 => {
                run.history.push(Event {
                    register,
                    access: Access::Write(value),
                    began: now,
                    ended: None,
                });
                vec![(set(&path, value), Expected::Write(run.history.len() - 1))]
            }
            3..6 => vec![
                (if run.skips_sync { ping() } else { sync() }, Expected::Ignore),
                (get(&path), Expected::Read { register, began: now }),
            ],
            6 => vec![
                (set(&own, value), Expected::Ignore),
                (get(&own), Expected::OwnValue(value)),
                (set(&own, value + 1), Expected::Ignore),
                (get(&own), Expected::OwnValue(value + 1)),
            ],
            7 | 8 => {
                vec![(create(&format!("/n{value}"), 0), Expected::Created(format!("/n{value}")))]
            }
            _ if self.has_lock => vec![(set(&lock, value), Expected::StillLocked)],
            _ => vec![(create(&lock, EPHEMERAL), Expected::Locked)],
        };
        for (request, expected) in requests {
            self.client.send(request);
            self.expected.push_back(expected);
        }
    }

    fn check(&mut self, reply: &Reply, now: u64, run: &mut Run) {
        const SESSION_EXPIRED: i32 = -112;
        const SESSION_MOVED: i32 = -118;
        match (self.expected.pop_front(), reply.error) {
            // A connection that was given up may yet have resumed the session, and so taken it away.
            (_, SESSION_EXPIRED | SESSION_MOVED) | (None, _) => {
                self.expected.clear();
                self.client.standing = Standing::Disconnected;
            }
            (Some(Expected::Locked), 0 | NODE_EXISTS) => self.has_lock = true,
            (Some(Expected::Ignore | Expected::StillLocked), 0) => {}
            (Some(Expected::Write(event)), 0) => run.history[event].ended = Some(now),
            (Some(Expected::Read { register, began }), 0) => run.history.push(Event {
                register,
                access: Access::Read(reply.value()),
                began,
                ended: Some(now),
            }),
            (Some(Expected::OwnValue(value)), 0) => {
                assert_eq!(reply.value(), value, "requests changed order")
            }
            (Some(Expected::Created(path)), 0) => run.created.push(path),
            (_, error) => panic!("worker {} got error {error}", self.number),
        }
    }
}

fn strike(world: &mut World, random: &mut Rng) {
    let anyone = random.u64(world.numbers());
    let victim = if random.bool() { world.leader().unwrap_or(anyone) } else { anyone };
    let other = random.choice(world.others(victim)).unwrap();
    let fault = random.u8(..16);
    tracing::info!("step {}: fault {fault} for member {victim}, with {other}", world.now);
    match fault {
        0 | 1 => world.isolate(victim),
        2 => world.sim.partition_oneway(name(victim), name(other)),
        3 => world.sim.hold(name(victim), name(other)),
        4 => world.sim.set_link_max_message_latency(
            name(victim),
            name(other),
            Duration::from_millis(random.u64(3..60)),
        ),
        5 => world.host(victim).is_paused.set(true),
        6 => world.kill(victim),
        7 => world.cut_power(victim),
        8 => world.host(victim).disk.borrow().stop_after(random.u64(..30)),
        9 => world.numbers().for_each(|number| world.cut_power(number)),
        10 => world.host(victim).disk.borrow().stall(true),
        // More than one lost disk at a time is more than any cluster survives.
        11 if world.is_whole() => world.wipe(victim),
        _ => {}
    }
    if matches!(fault, 9 | 11..) {
        mend(world);
    }
}

fn mend(world: &mut World) {
    world.heal_network();
    for number in world.numbers() {
        if world.host(number).disk.borrow().has_stopped() {
            world.cut_power(number);
        }
        world.host(number).is_paused.set(false);
        world.host(number).disk.borrow().stall(false);
        world.start(number);
    }
}

fn run(seed: u64, skips_sync: bool) -> Run {
    let (mut random, mut run) = (Rng::with_seed(seed), Run { skips_sync, ..Run::default() });
    let mut world = World::formed(seed, if seed % 4 == 3 { 5 } else { 3 });
    let mut client = world.connect(1, Session::default());
    for path in
        (0..REGISTERS).map(|n| format!("/r{n}")).chain((0..WORKERS).map(|n| format!("/own{n}")))
    {
        world.must(&mut client, create(&path, 0));
    }
    let worker = |number| {
        let client = world.dial(1, Session::default(), false);
        Worker { number, client, expected: VecDeque::new(), has_lock: false, heard: world.now }
    };
    let mut workers: Vec<_> = (0..WORKERS).map(worker).collect();
    for _ in 0..FAULTS {
        strike(&mut world, &mut random);
        for _ in 0..random.u64(..3 * STEPS_PER_TICK) {
            world.step();
            workers.iter_mut().for_each(|worker| worker.work(&world, &mut run, &mut random));
        }
    }
    drop(workers);
    check_the_end(&mut world, &mut run);
    run
}

fn check_the_end(world: &mut World, run: &mut Run) {
    // This also calls off any stop that has been planned for a disk.
    world.numbers().for_each(|number| world.cut_power(number));
    mend(world);
    let tree = |world: &World, number| {
        world.inspect(number, |state| (state.tree().sessions().len(), seed_of(state.tree())))
    };
    world.wait_until("the sessions have expired, and the trees are the same", |world| {
        let zxid = |number| {
            world.inspect(number, |state| (state.tree().sessions().len(), state.tree().zxid()))
        };
        world.is_whole()
            && world.numbers().all(|number| zxid(number) == zxid(1))
            && zxid(1).unwrap().0 == 0
    });
    for number in world.numbers() {
        assert_eq!(tree(world, number), tree(world, 1), "member {number}");
        run.truncations += world.host(number).truncations.get();
        run.installs += world.host(number).installs.get();
    }
    world.inspect(1, |state| {
        assert_eq!(
            run.created.iter().find(|path| state.tree().node(path.as_bytes()).is_none()),
            None,
            "it was acknowledged"
        );
        assert_eq!(state.tree().ephemeral_count(), 0);
        for register in 0..REGISTERS {
            let (data, _) = state.tree().node(format!("/r{register}").as_bytes()).unwrap().read();
            let access = Access::Read(str::from_utf8(data.unwrap()).unwrap().parse().unwrap());
            run.history.push(Event {
                register,
                access,
                began: world.now,
                ended: Some(world.now + 1),
            });
        }
    });
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect("the setting is a number"))
}

#[test]
fn every_history_is_linearizable_and_nothing_acknowledged_is_lost() {
    if let Some(seed) = setting("SEED") {
        use tracing_subscriber::prelude::*;
        let ours = tracing_subscriber::filter::Targets::new()
            .with_target("treering", tracing::Level::INFO);
        tracing_subscriber::fmt()
            .without_time()
            .with_target(false)
            .with_test_writer()
            .finish()
            .with(ours)
            .init();
        return assert!(is_linearizable(&run(seed, false).history));
    }
    let (mut events, mut truncations, mut installs) = (0, 0, 0);
    for seed in 0..setting("SEEDS").unwrap_or(40) {
        let run =
            catch_unwind(|| run(seed, false)).ok().filter(|run| is_linearizable(&run.history));
        let run = run.unwrap_or_else(|| {
            panic!("replay with: SEED={seed} cargo test -p treering-service every_history")
        });
        (events, truncations, installs) =
            (events + run.history.len(), truncations + run.truncations, installs + run.installs);
    }
    println!("{events} reads and writes, {truncations} truncations, {installs} snapshots sent");
    assert!(
        events > 1000 && truncations > 0 && installs > 0,
        "the runs did too little to show anything"
    );
}

#[test]
fn reads_that_may_be_stale_are_caught() {
    assert!((0..20).any(|seed| !is_linearizable(&run(seed, true).history)));
}

#[test]
fn a_seed_replays_to_the_same_history() {
    assert!(run(1, false).history == run(1, false).history, "is `--cfg tokio_unstable` set?");
}
