//! `cargo bench --bench route`: what a router costs, beside the same load sent straight to a store.
//!
//! The load, the router and two stores share this machine. Every write is durable. Each figure is
//! the median of several rounds, in which the ways take turns.

#[allow(dead_code)]
#[path = "../tests/program/client.rs"]
mod client;
#[allow(dead_code)]
#[path = "../tests/program/harness.rs"]
mod harness;

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use client::{Client, Request, create, get, set};
use harness::{Home, Server, busy_time, treering};

const CONNECTIONS: usize = 16;
const DEPTH: usize = 64;
const NODES: usize = 10_000;
const ROUNDS: usize = 5;
const ROUND: Duration = Duration::from_millis(600);

/// Where a load goes. Each connection uses one of the lists of parents, and all of that in turn.
struct Way<'a> {
    name: &'a str,
    server: &'a Server,
    parents: &'a [&'a [&'a str]],
}

type Operation = fn(&str) -> Request;

fn main() {
    // Under `target/`, since the system's temporary directory may be in memory.
    let scratch = [(); 2].map(|()| tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let homes = scratch.each_ref().map(|dir| Home::with_data_in(Some(dir.path()), ""));
    let stores = homes.each_ref().map(Home::serve);
    for store in &stores {
        let nodes = (0..NODES).map(|node| create(&format!("/bench/{node}"), value(), 0));
        assert_eq!(
            Client::new(store).count(0, [create("/bench", "", 0)].into_iter().chain(nodes)),
            NODES + 1
        );
    }
    let dir = tempfile::tempdir().unwrap();
    let router = &route(&stores, dir.path());
    let ways = [
        Way { name: "direct", server: &stores[0], parents: &[&["/bench"]] },
        Way { name: "routed, home store", server: router, parents: &[&["/bench"]] },
        Way { name: "routed, other store and root", server: router, parents: &[&["/other"]] },
        Way {
            name: "routed, half of the clients on each",
            server: router,
            parents: &[&["/bench"], &["/other"]],
        },
        Way {
            name: "routed, each request to the other",
            server: router,
            parents: &[&["/bench", "/other"]],
        },
    ];
    for (name, operation) in [("get", get as Operation), ("set", |path| set(path, value()))] {
        println!(
            "\n{name}, {CONNECTIONS} connections with {DEPTH} outstanding: requests/s, and the router's CPU for each"
        );
        for (way, [rate, cost]) in
            ways.iter().zip(medians(&ways, |way| pipelined(way, operation, router)))
        {
            println!("  {:<38}{rate:>10.0}{cost:>8.2} µs", way.name);
        }
        println!("\n{name}, a lone request: median, what is added to it, and 99th percentile");
        let lone = medians(&ways[..3], |way| lone(way, operation));
        for (way, [median, tail]) in ways.iter().zip(&lone) {
            println!(
                "  {:<38}{median:>7.1} µs{:>+8.1} µs{tail:>8.1} µs",
                way.name,
                median - lone[0][0]
            );
        }
    }
}

fn route([home, other]: &[Server; 2], dir: &Path) -> Server {
    let mounts =
        [format!("--mount=/={}", home.address), format!("--mount=/other={}/bench", other.address)];
    Server::start(treering().args(["route", "--listen", "127.0.0.1:0"]).args(mounts), dir)
}

fn value() -> [u8; 100] {
    std::array::from_fn(|_| fastrand::u8(..))
}

fn medians(ways: &[Way<'_>], measure: impl Fn(&Way<'_>) -> [f64; 2]) -> Vec<[f64; 2]> {
    let rounds: Vec<Vec<_>> = (0..ROUNDS).map(|_| ways.iter().map(&measure).collect()).collect();
    let median = |way: usize, figure: usize| {
        percentile(rounds.iter().map(|round| round[way][figure]).collect(), 50)
    };
    (0..ways.len()).map(|way| [median(way, 0), median(way, 1)]).collect()
}

fn percentile(mut all: Vec<f64>, percent: usize) -> f64 {
    all.sort_by(f64::total_cmp);
    all[all.len() * percent / 100]
}

/// A connection with batches of requests that are ready to send, so that the load costs little.
struct Load {
    socket: BufReader<std::net::TcpStream>,
    batches: Vec<Vec<u8>>,
    depth: usize,
}

impl Load {
    fn new(server: &Server, parents: &[&str], operation: Operation, depth: usize) -> Self {
        let mut parents = parents.iter().cycle();
        let mut frame = || {
            let request =
                operation(&format!("{}/{}", parents.next().unwrap(), fastrand::usize(..NODES)));
            Request(Vec::new()).bytes(Request::new(1).raw(&request.0).0).0
        };
        let batches =
            (0..4096 / depth).map(|_| (0..depth).flat_map(|_| frame()).collect()).collect();
        Self {
            socket: BufReader::with_capacity(64 << 10, Client::new(server).socket),
            batches,
            depth,
        }
    }

    fn send(&mut self) {
        self.socket.get_ref().write_all(fastrand::choice(&self.batches).unwrap()).unwrap();
    }

    fn receive(&mut self) {
        for _ in 0..self.depth {
            let mut header = [0; 20];
            self.socket.read_exact(&mut header).unwrap();
            assert_eq!(header[16..], [0; 4], "a request has failed");
            let mut left = u32::from_be_bytes(*header.first_chunk().unwrap()) as usize - 16;
            while left > 0 {
                let there = self.socket.fill_buf().unwrap().len().min(left);
                assert!(there > 0, "the connection has closed");
                self.socket.consume(there);
                left -= there;
            }
        }
    }
}

fn pipelined(way: &Way<'_>, operation: Operation, router: &Server) -> [f64; 2] {
    let parents = way.parents.iter().cycle().take(CONNECTIONS);
    let mut loads: Vec<_> =
        parents.map(|parents| Load::new(way.server, parents, operation, DEPTH)).collect();
    let (began, busy, mut count) = (Instant::now(), busy_micros(router), CONNECTIONS * DEPTH);
    loads.iter_mut().for_each(Load::send);
    while began.elapsed() < ROUND {
        for load in &mut loads {
            load.receive();
            load.send();
        }
        count += CONNECTIONS * DEPTH;
    }
    loads.iter_mut().for_each(Load::receive);
    [count as f64 / began.elapsed().as_secs_f64(), (busy_micros(router) - busy) / count as f64]
}

fn lone(way: &Way<'_>, operation: Operation) -> [f64; 2] {
    let (mut load, began) = (Load::new(way.server, way.parents[0], operation, 1), Instant::now());
    let mut micros = Vec::new();
    while began.elapsed() < ROUND {
        let sent = Instant::now();
        load.send();
        load.receive();
        micros.push(sent.elapsed().as_secs_f64() * 1e6);
    }
    [percentile(micros.clone(), 50), percentile(micros, 99)]
}

fn busy_micros(router: &Server) -> f64 {
    busy_time(router.pid()).as_secs_f64() * 1e6
}
