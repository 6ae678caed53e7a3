//! The machines, and what can be done to them. Members are numbered from 1.

use std::rc::Rc;
use std::time::Duration;

use treering_store::log::sim::SimDisk;
use turmoil::Sim;

use super::client::{Client, Pipe, Reply, Session, Standing};
use super::host::{Host, STEP, TICK, name};
use crate::quorum::shared::State;

/// How many steps anything may take that ought to happen.
const PATIENCE: u64 = 30_000;
pub const STEPS_PER_TICK: u64 = (TICK.as_millis() / STEP.as_millis()) as u64;

pub struct World {
    pub sim: Sim<'static>,
    pub hosts: Vec<Rc<Host>>,
    /// In steps.
    pub now: u64,
    seed: u64,
}

impl World {
    /// Empty members that have been started.
    pub fn new(seed: u64, size: u64) -> Self {
        let mut sim = turmoil::Builder::new()
            .rng_seed(seed)
            .tick_duration(STEP)
            .simulation_duration(Duration::from_secs(3600))
            .min_message_latency(Duration::ZERO)
            .max_message_latency(3 * STEP)
            .tcp_capacity(1 << 16)
            .build();
        let hosts: Vec<_> =
            (1..=size).map(|number| Rc::new(Host::new(number, size, seed << 8 | number))).collect();
        for host in hosts.iter().cloned() {
            sim.host(name(host.number), move || host.clone().live());
        }
        Self { sim, hosts, now: 0, seed }
    }

    /// With every member serving.
    pub fn formed(seed: u64, size: u64) -> Self {
        let mut world = Self::new(seed, size);
        world.wait_until_whole();
        world
    }

    pub fn host(&self, number: u64) -> &Host {
        &self.hosts[number as usize - 1]
    }

    pub fn numbers(&self) -> std::ops::RangeInclusive<u64> {
        1..=self.hosts.len() as u64
    }

    pub fn others(&self, number: u64) -> Vec<u64> {
        self.numbers().filter(|&other| other != number).collect()
    }

    pub fn step(&mut self) {
        self.sim.step().unwrap();
        self.now += 1;
        for host in &self.hosts {
            let failure = host.failure.borrow();
            assert!(
                failure.is_none() || host.disk.borrow().has_stopped(),
                "member {}: {failure:?}",
                host.number
            );
        }
    }

    pub fn pass(&mut self, ticks: u64) {
        (0..ticks * STEPS_PER_TICK).for_each(|_| self.step());
    }

    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut(&Self) -> bool) {
        let deadline = self.now + PATIENCE;
        while !holds(self) {
            assert!(
                self.now < deadline,
                "gave up waiting until {what}: {:?}",
                self.numbers().map(|n| self.mode(n)).collect::<Vec<_>>()
            );
            self.step();
        }
    }

    pub fn inspect<T>(&self, number: u64, look: impl FnOnce(&State) -> T) -> Option<T> {
        Some(self.host(number).shared.borrow().upgrade()?.read(look))
    }

    pub fn mode(&self, number: u64) -> Option<&'static str> {
        self.inspect(number, |state| state.station.clients.mode())?
    }

    pub fn leader(&self) -> Option<u64> {
        self.numbers().find(|&number| self.mode(number) == Some("leader"))
    }

    /// Whether every member serves, and has its vote in the roster that each has applied.
    pub fn is_whole(&self) -> bool {
        let roster = |number| self.inspect(number, |state| state.engine().membership().to_vec());
        let is_settled = |bytes: Vec<u8>| {
            let roster = treering_format::quorum::Roster::decode(&bytes).unwrap();
            matches!(&roster.voters[..], [voters] if voters.len() == roster.members.len())
        };
        self.numbers().all(|number| {
            matches!(self.mode(number), Some("leader" | "follower")) && roster(number) == roster(1)
        }) && roster(1).is_some_and(is_settled)
    }

    #[track_caller]
    pub fn wait_until_whole(&mut self) {
        self.wait_until("every member serves and votes", Self::is_whole);
    }

    /// What was not synced may be lost.
    pub fn cut_power(&mut self, number: u64) {
        self.end(number, SimDisk::reboot);
    }

    /// The machine stays up, and refuses connections.
    pub fn kill(&mut self, number: u64) {
        self.end(number, SimDisk::restart);
        self.host(number).is_killed.set(true);
        self.sim.bounce(name(number));
    }

    /// Stops it, and gives it an empty disk.
    pub fn wipe(&mut self, number: u64) {
        let seed = self.seed ^ self.now << 16;
        self.end(number, |_| SimDisk::new(seed));
    }

    fn end(&mut self, number: u64, next_disk: impl FnOnce(&SimDisk) -> SimDisk) {
        let host = self.hosts[number as usize - 1].clone();
        host.disk.replace_with(|disk| next_disk(disk));
        self.sim.crash(name(number));
        host.stepper.abandon_jobs();
        (_, _) = (host.backlog.take(), host.failure.take());
        host.is_paused.set(false);
    }

    pub fn start(&mut self, number: u64) {
        if self.host(number).is_killed.take() || !self.sim.is_host_running(name(number)) {
            self.sim.bounce(name(number));
        }
    }

    /// Drops what it sends and what is sent to it.
    pub fn isolate(&mut self, number: u64) {
        self.others(number)
            .into_iter()
            .for_each(|other| self.sim.partition(name(number), name(other)));
    }

    pub fn heal_network(&mut self) {
        for (a, b) in self.numbers().flat_map(|a| (1..a).map(move |b| (a, b))) {
            self.sim.release(name(a), name(b));
            self.sim.repair(name(a), name(b));
        }
    }

    pub fn dial(&self, number: u64, session: Session, accepts_read_only: bool) -> Client {
        let [near, far] = Pipe::pair();
        if self.host(number).shared.borrow().strong_count() > 0 {
            self.host(number).backlog.borrow_mut().push_back(far);
        }
        Client::new(near, session, 4 * TICK.as_millis() as i32, accepts_read_only)
    }

    /// Waits for the answer to its first frame.
    pub fn settle(&mut self, mut client: Client) -> Client {
        self.wait_until("the greeting is answered", |_| {
            client.poll();
            client.standing != Standing::Connecting
        });
        client
    }

    #[track_caller]
    pub fn connect(&mut self, number: u64, session: Session) -> Client {
        let client = self.settle(self.dial(number, session, false));
        assert_eq!(client.standing, Standing::Connected);
        client
    }

    /// `None` if the connection is closed first.
    pub fn call(&mut self, client: &mut Client, request: Vec<u8>) -> Option<Reply> {
        client.send(request);
        self.receive(client)
    }

    pub fn receive(&mut self, client: &mut Client) -> Option<Reply> {
        self.wait_until("there is a reply", |_| {
            client.poll();
            !client.replies.is_empty() || client.standing == Standing::Disconnected
        });
        client.replies.pop_front()
    }

    #[track_caller]
    pub fn must(&mut self, client: &mut Client, request: Vec<u8>) -> Reply {
        self.call(client, request).filter(|reply| reply.error == 0).expect("it succeeds")
    }
}
