//! What is measured. "16 × 64" is 16 clients, each with 64 requests outstanding.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::client::{EPHEMERAL, Request, create, ping};
use crate::contender::{Contender, Kind, free_port};
use crate::harness::{busy_time, peak_megabytes, process_figure};

type Suite = fn(Kind) -> Vec<Figure>;

pub const SUITES: [(&str, Suite); 8] = [
    ("requests", requests),
    ("values", values),
    ("clients", clients),
    ("settings", settings),
    ("rest", rest),
    ("large", large),
    ("cluster", cluster),
    ("huge", huge),
];

const RATE: &str = "/s";

pub struct Figure {
    pub name: &'static str,
    pub value: f64,
    pub unit: &'static str,
}

impl Figure {
    /// How many times better it is. Only of a rate is more better.
    pub fn lead_over(&self, other: &Self) -> f64 {
        if self.unit == RATE { self.value / other.value } else { other.value / self.value }
    }

    fn rate(name: &'static str, report: &serde_json::Value) -> Self {
        Self { name, value: report["perSecond"].as_f64().unwrap(), unit: RATE }
    }

    fn latency(name: &'static str, report: &serde_json::Value, percentile: &str) -> Self {
        Self { name, value: report["latencyMicros"][percentile].as_f64().unwrap(), unit: " µs" }
    }

    fn time(name: &'static str, time: Duration) -> Self {
        Self { name, value: time.as_secs_f64() * 1e3, unit: " ms" }
    }

    fn memory(name: &'static str, server: &Contender) -> Self {
        Self { name, value: peak_megabytes(server.pid()) as f64, unit: " MB" }
    }
}

/// A JVM needs some seconds to compile its hot paths.
fn warm(server: Contender) -> Contender {
    server.bench("--time 4s");
    server
}

fn measure(server: &Contender, options: &str) -> serde_json::Value {
    server.bench(&format!("{options} --time 500ms"));
    server.bench(&format!("{options} --time 1500ms"))
}

fn rates(server: &Contender, loads: &[(&'static str, &str)]) -> Vec<Figure> {
    loads.iter().map(|(name, options)| Figure::rate(name, &measure(server, options))).collect()
}

fn requests(kind: Kind) -> Vec<Figure> {
    let server = warm(Contender::serving(kind, ""));
    let deep = format!("--keep {}", "/level".repeat(50));
    let mut figures = rates(
        &server,
        &[
            ("write, 1 client", "-l set -c 1 -d 1"),
            ("write, 64 clients", "-l set -c 64 -d 1"),
            ("write, 16 × 64", "-l set"),
            ("multi of 5 writes, 16 × 16", "-l multi -d 16"),
            ("create and delete ephemerals, 16 × 64", "-l lock"),
            ("read, 1 client", "-l get -c 1 -d 1"),
            ("read, 64 clients", "-l get -c 64 -d 1"),
            ("read, 16 × 64", "-l get"),
            ("9 reads to 1 write, 16 × 64", "-l mixed"),
            ("the same, 50 levels deep", &deep),
            ("list 1,000 children, 16 × 4", "-l list -d 4"),
        ],
    );
    let steady = measure(&server, "--rate 20000");
    figures.push(Figure::latency("latency at 20,000 mixed a second: median", &steady, "p50"));
    figures.push(Figure::latency("the same, 99th percentile", &steady, "p99"));
    figures
}

fn values(kind: Kind) -> Vec<Figure> {
    rates(
        &warm(Contender::serving(kind, "")),
        &[
            ("write empty values, 16 × 64", "-l set -b 0"),
            ("write 16 kB, 16 × 8", "-l set -b 16000 -d 8"),
            ("write 1 MB, 16 × 2", "-l set -b 1000000 -n 100 -d 2"),
            ("write 1 MB that compresses, 16 × 2", "-l set -b 1000000 -n 100 -d 2 --compressible"),
            ("read 16 kB, 16 × 8", "-l get -b 16000 -d 8"),
            ("read 1 MB, 16 × 2", "-l get -b 1000000 -n 100 -d 2"),
        ],
    )
}

fn clients(kind: Kind) -> Vec<Figure> {
    let server = warm(Contender::serving(kind, ""));
    let mut figures = rates(
        &server,
        &[
            ("open and close sessions, 200 at once", "-l session -c 200"),
            ("watch events, 500 clients on one node", "-l watch -c 500"),
            ("watch events, 5,000 clients on one node", "-l watch -c 5000"),
        ],
    );
    figures.push(Figure::time("expire 2,000 sessions with 50,000 nodes", expiry_storm(&server)));
    figures
}

/// From the last look that finds all the nodes to the first that finds none.
fn expiry_storm(server: &Contender) -> Duration {
    let (sessions, nodes, mut observer) = (2000, 25, server.session(40_000).unwrap());
    observer.must(create("/storm", "", 0));
    let open = |session| {
        let mut client = server.session(8_000).unwrap();
        let locks =
            (0..nodes).map(|node| create(&format!("/storm/{session}-{node}"), "", EPHEMERAL));
        assert_eq!(client.count(0, locks), nodes);
        client
    };
    let mut doomed = Vec::new();
    for first in (0..sessions).step_by(200) {
        doomed.extend((first..first + 200).map(open));
        // Their time runs out together, unless a tick falls between the last pings.
        doomed.iter_mut().for_each(|client| client.send([ping()]).unwrap());
        doomed.iter_mut().for_each(|client| _ = client.receive().unwrap());
    }
    drop(doomed);
    let mut whole_at = Instant::now();
    loop {
        let (asked_at, stat) =
            (Instant::now(), observer.call(Request::new(3).bytes("/storm").raw(&[0])).body);
        match u32::from_be_bytes(*stat[56..].first_chunk().unwrap()) as usize {
            0 => return whole_at.elapsed(),
            left if left == sessions * nodes => whole_at = asked_at,
            _ => {}
        }
        sleep(Duration::from_millis(1));
    }
}

fn settings(kind: Kind) -> Vec<Figure> {
    let server = warm(Contender::serving(kind, "log.io=plain"));
    let mut figures = rates(
        &server,
        &[
            ("without io_uring: write, 64 clients", "-l set -c 64 -d 1"),
            ("without io_uring: write, 16 × 64", "-l set"),
        ],
    );

    drop(server);

    let port = free_port();
    let mut server = Contender::new(
        kind,
        &format!(
            "secureClientPort={port}\nsecureClientPortAddress=127.0.0.1\nssl.clientAuth=none\n\
         ssl.keyStore.location=keys.pem\nssl.trustStore.location=trust.pem\n\
         serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory"
        ),
    );
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let (key, certificate) = (own.signing_key.serialize_pem(), own.cert.pem());
    for (name, text) in
        [("keys.pem", &*(key + &certificate)), ("trust.pem", &certificate), ("login", "oak:acorn")]
    {
        fs::write(server.dir.path().join(name), text).unwrap();
    }
    server.start();
    server.await_mode();
    let tls = format!("127.0.0.1:{port} --tls-ca trust.pem");
    server.bench(&format!("{tls} --time 4s"));
    figures.extend(rates(
        &server,
        &[
            ("digest ACLs: mixed, 16 × 64", "--auth-file login"),
            ("TLS: mixed, 64 clients", &format!("{tls} -c 64 -d 1")),
            ("TLS: mixed, 16 × 64", &tls),
            ("TLS: open and close sessions, 16 at once", &format!("{tls} -l session")),
        ],
    ));
    figures
}

fn rest(kind: Kind) -> Vec<Figure> {
    let server = Contender::serving(kind, "");
    let written = || process_figure(server.pid(), "io", "write_bytes") as f64;
    server.bench("-c 1 -d 1 --time 100ms");
    sleep(Duration::from_secs(2));
    let (busy, before) = (busy_time(server.pid()), written());
    sleep(Duration::from_secs(5));
    let mut figures = vec![
        Figure::memory("at rest: memory", &server),
        Figure::time(
            "at rest: processor time in 5 seconds",
            busy_time(server.pid()).saturating_sub(busy),
        ),
        Figure { name: "at rest: written in 5 seconds", value: written() - before, unit: " bytes" },
    ];
    let lone = |seconds| server.bench(&format!("-l set -c 1 -d 1 -n 10 --time {seconds}s"));
    lone(3);
    let (before, count) = (written(), lone(5)["count"].as_f64().unwrap());
    let value = (written() - before) / count;
    figures.push(Figure { name: "written for each write of a lone client", value, unit: " bytes" });
    figures
}

fn large(kind: Kind) -> Vec<Figure> {
    let (mut server, nodes) = (Contender::serving(kind, ""), "-n 2000000 --keep /large");
    let mut figures = vec![
        Figure::rate(
            "create 2 million nodes, 16 × 64",
            &server.bench(&format!("{nodes} -l create")),
        ),
        Figure::memory("peak memory after that", &server),
        Figure::rate("read any of them, 16 × 64", &measure(&server, &format!("{nodes} -l get"))),
        Figure::latency(
            "longest write in 10 seconds at that size",
            &server.bench("-l set -d 16 --time 10s"),
            "max",
        ),
    ];
    server.kill();
    let began = Instant::now();
    server.start();
    server.await_mode();
    figures.push(Figure::time("restart after SIGKILL at that size", began.elapsed()));
    server.bench(&format!("{nodes} -l get --time 1s"));
    figures
}

fn cluster(kind: Kind) -> Vec<Figure> {
    let line = |id| format!("server.{id}=127.0.0.1:{}:{}\n", free_port(), free_port());
    let lines: String = (1..=3).map(line).collect();
    let mut members = [1, 2, 3].map(|id| {
        let mut member = Contender::new(kind, &lines);
        fs::write(member.dir.path().join("data/myid"), id.to_string()).unwrap();
        member.start();
        member
    });
    let modes = members.each_mut().map(Contender::await_mode);
    members.swap(0, modes.iter().position(|mode| mode == "leader").unwrap());
    let [leader, follower, _] = &mut members;
    leader.bench("-l set --time 8s");
    let mut figures = rates(
        leader,
        &[
            ("3 members: write, 1 client", "-l set -c 1 -d 1"),
            ("3 members: write, 16 × 64", "-l set"),
        ],
    );
    leader.kill();
    let (began, write) = (Instant::now(), || create("/after-", "", crate::client::SEQUENTIAL));
    while !follower.session(10_000).is_some_and(|mut client| {
        client.send([write()]).and_then(|()| client.receive()).is_ok_and(|reply| reply.error == 0)
    }) {
        sleep(Duration::from_millis(2));
    }
    figures.push(Figure::time("3 members: from killing the leader to a write", began.elapsed()));
    figures
}

fn huge(kind: Kind) -> Vec<Figure> {
    let mut figures = Vec::new();
    for (nodes, [create, get, set, memory]) in [
        (
            "-n 5000000 --siblings 5000000",
            [
                "create 5 million siblings",
                "read any sibling",
                "write any sibling",
                "peak memory for the siblings",
            ],
        ),
        (
            "-n 20000000",
            [
                "create 20 million nodes",
                "read any node",
                "write any node",
                "peak memory for the nodes",
            ],
        ),
    ] {
        let server = Contender::serving(kind, "");
        let bench = |load| server.bench(&format!("{nodes} --keep /huge -l {load}"));
        figures.extend(
            [(create, "create"), (get, "get"), (set, "set")]
                .map(|(name, load)| Figure::rate(name, &bench(load))),
        );
        figures.push(Figure::memory(memory, &server));
    }
    figures
}
