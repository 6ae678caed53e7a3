//! Runs several members on loopback.

use std::fs;
use std::net::TcpListener;
use std::ops::Index;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use crate::client::{Client, Request};
use crate::harness::{Home, Server, eventually};

/// A port below those that the kernel hands out, so that it stays free while its member is down.
pub fn spare_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 40) as u16 * 250;
    let mut ports = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Relaxed));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

/// Members are numbered from 1.
#[derive(Default)]
pub struct Ensemble {
    homes: Vec<Home>,
    servers: Vec<Option<Server>>,
    /// Each member's `server.N` line.
    pub lines: Vec<String>,
}

impl Ensemble {
    /// Three members that have not been started.
    pub fn new(settings: &str) -> Self {
        Self::of([(); 3].map(|()| Home::new(settings)))
    }

    pub fn of(homes: [Home; 3]) -> Self {
        let mut ensemble = Self::default();
        homes.into_iter().for_each(|home| ensemble.enlist(home, ""));
        (1..=3).for_each(|number| ensemble.configure(number));
        ensemble
    }

    /// Three members that serve.
    pub fn running(settings: &str) -> Self {
        let mut ensemble = Self::new(settings);
        ensemble.start_all();
        ensemble
    }

    pub fn enlist(&mut self, home: Home, role: &str) {
        let number = self.homes.len() + 1;
        self.lines.push(format!("server.{number}=127.0.0.1:{}:3888{role}", spare_port()));
        self.homes.push(home);
        self.servers.push(None);
    }

    /// Gives it its number, and the lines of all who have been enlisted.
    pub fn configure(&self, number: usize) {
        let home = self.home(number);
        let settings = fs::read_to_string(home.dir.path().join("zoo.cfg")).unwrap();
        let lines = self.lines.join("\n");
        home.write("zoo.cfg", format!("{settings}4lw.commands.whitelist=*\n{lines}\n"));
        fs::create_dir_all(&home.data).unwrap();
        home.write("data/myid", format!("{number}\n"));
    }

    pub fn home(&self, number: usize) -> &Home {
        &self.homes[number - 1]
    }

    pub fn start(&mut self, number: usize) {
        self.servers[number - 1] = Some(self.home(number).serve());
    }

    pub fn start_all(&mut self) {
        (1..=self.homes.len()).for_each(|number| self.start(number));
        self.wait_until_all_serve();
    }

    /// Dropping it kills it.
    pub fn take(&mut self, number: usize) -> Server {
        self.servers[number - 1].take().unwrap()
    }

    fn running_numbers(&self) -> impl Iterator<Item = usize> {
        (1..=self.servers.len()).filter(|number| self.servers[number - 1].is_some())
    }

    pub fn mode(&self, number: usize) -> Option<String> {
        self[number].ask("srvr").lines().find_map(|line| Some(line.strip_prefix("Mode: ")?.into()))
    }

    /// Waits for all that are running, and returns the leader.
    #[track_caller]
    pub fn wait_until_all_serve(&self) -> usize {
        let mut leader = None;
        eventually("every member serves", || {
            leader = self.running_numbers().find(|&n| self.mode(n).as_deref() == Some("leader"));
            let in_touch = |leader: usize| {
                let answer = self[leader].ask("mntr");
                answer.contains(&format!("zk_learners\t{}\n", self.running_numbers().count() - 1))
            };
            leader.is_some_and(in_touch) && self.running_numbers().all(|n| self.mode(n).is_some())
        });
        leader.unwrap()
    }

    /// A client that sees every write so far.
    pub fn synced(&self, number: usize) -> Client {
        let mut client = Client::new(&self[number]);
        client.must(Request::new(9).bytes("/"));
        client
    }
}

impl Index<usize> for Ensemble {
    type Output = Server;

    fn index(&self, number: usize) -> &Server {
        self.servers[number - 1].as_ref().expect("it is running")
    }
}

impl Drop for Ensemble {
    fn drop(&mut self) {
        for number in self.running_numbers().filter(|_| std::thread::panicking()) {
            eprintln!("member {number} said:\n{}", self[number].messages());
        }
    }
}

/// The member after `number`, of three.
pub fn next(number: usize) -> usize {
    number % 3 + 1
}
