//! `cargo bench --bench standby [-- NODES]`: an active and its standby as two processes on this
//! machine, over a shared directory and over HTTPS. Values are 100 random bytes.

#[expect(dead_code)]
#[path = "../tests/program/client.rs"]
mod client;
#[expect(dead_code)]
#[path = "../tests/program/harness.rs"]
mod harness;

use std::thread;
use std::time::{Duration, Instant};

use client::{Client, Request, create, set};
use harness::{Home, Server, treering};
use rustix::process::Signal;
use tempfile::TempDir;

const FAMILY: usize = 1000;
const WRITES_A_MILLISECOND: usize = 50;
const LAG_MILLISECONDS: u32 = 10_000;
const HAND_OVERS: usize = 9;

fn main() {
    let nodes = std::env::args().find_map(|count| count.parse().ok()).unwrap_or(2_000_000);
    for over_https in [false, true] {
        println!(
            "\n{nodes} nodes, over {}",
            if over_https { "HTTPS" } else { "a shared directory" }
        );
        let pair = Pair { sites: [28_080, 28_081].map(Site::new), over_https, nodes };
        pair.sites[0].home.serve().stop();
        let active = pair.start(0);
        let standby = pair.start(1);
        pair.command(0, "promote");
        pair.await_level(&standby, &active);
        standby.stop();

        let mut writer = Client::new(&active);
        let parents = (0..nodes.div_ceil(FAMILY)).map(|n| create(&format!("/group-{n}"), "", 0));
        writer.count(0, parents.chain((0..nodes).map(|n| create(&path(n), value(), 0))));
        pair.catch_up("creates", nodes, &active);
        assert_eq!(writer.count(0, (0..nodes).map(|_| pair.any_write())), nodes);
        let standby = pair.catch_up("sets of any node", nodes, &active);

        pair.lag(&active, &standby);
        pair.hand_over([&active, &standby]);
        if !over_https {
            pair.fail_over(&standby, &active);
        }
    }
}

struct Site {
    home: Home,
    admin_port: u16,
    _scratch: TempDir,
}

impl Site {
    fn new(admin_port: u16) -> Self {
        // Under `target/`, since the system's temporary directory may be in memory.
        let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        // With the log kept, the standby has to go through all of it.
        let settings = format!(
            "admin.serverPort={admin_port}\nadmin.tokenFile=token\nautopurge.purgeInterval=0"
        );
        let home = Home::with_data_in(Some(scratch.path()), &settings);
        home.write("token", format!("{:032x}", std::process::id()));
        Self { home, admin_port, _scratch: scratch }
    }
}

struct Pair {
    sites: [Site; 2],
    over_https: bool,
    nodes: usize,
}

impl Pair {
    fn start(&self, own: usize) -> Server {
        let other = &self.sites[1 - own];
        let source = match self.over_https {
            true => format!("https://127.0.0.1:{}", other.admin_port),
            false => other.home.data.display().to_string(),
        };
        let arguments = ["serve", "--config", "zoo.cfg", "--standby-of", &source];
        Server::start(treering().args(arguments), self.sites[own].home.dir.path())
    }

    fn command(&self, own: usize, verb: &str) {
        let home = &self.sites[own].home;
        let run = home.run(&[verb, home.data.to_str().unwrap()]);
        assert_eq!(run.code, Some(0), "{run:?}");
    }

    fn any_write(&self) -> Request {
        set(&path(fastrand::usize(..self.nodes)), value())
    }

    fn await_level(&self, standby: &Server, active: &Server) {
        let zxid = |server: &Server| {
            let answer = server.try_ask("srvr").ok()?;
            answer.lines().find(|line| line.starts_with("Zxid")).map(String::from)
        };
        let goal = zxid(active);
        while zxid(standby) != goal {
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// The time does not include opening what the standby had.
    fn catch_up(&self, what: &str, transactions: usize, active: &Server) -> Server {
        let (standby, began) = (self.start(1), Instant::now());
        self.await_level(&standby, active);
        let rate = transactions as f64 / began.elapsed().as_secs_f64() / 1e6;
        println!("catching up on {what}: {rate:.2} million a second");
        standby
    }

    /// Each millisecond's last write is to a node that is watched on the standby.
    fn lag(&self, active: &Server, standby: &Server) {
        let (mut sender, mut watcher) = (Client::new(active), Client::new(standby));
        sender.must(create("/probe", "", 0));
        self.await_level(standby, active);
        watcher.must(Request::new(106).bytes("/probe").int(0));
        let (mut receiver, began) = (Client::new(standby), Instant::now());
        receiver.socket = sender.socket.try_clone().unwrap();
        let times = |client: &mut Client, every: usize| -> Vec<Instant> {
            let next = |_| {
                (0..every).for_each(|_| assert_eq!(client.receive().unwrap().error, 0));
                Instant::now()
            };
            (0..LAG_MILLISECONDS).map(next).collect()
        };
        let (acknowledged, seen) = thread::scope(|scope| {
            let acknowledged = scope.spawn(|| times(&mut receiver, WRITES_A_MILLISECOND));
            let seen = scope.spawn(|| times(&mut watcher, 1));
            for millisecond in 0..LAG_MILLISECONDS {
                let due = began + millisecond * Duration::from_millis(1);
                thread::sleep(due.saturating_duration_since(Instant::now()));
                let writes = (1..WRITES_A_MILLISECOND).map(|_| self.any_write());
                sender.send(writes.chain([set("/probe", value())])).unwrap();
            }
            (acknowledged.join().unwrap(), seen.join().unwrap())
        });
        let writes = acknowledged.len() * WRITES_A_MILLISECOND;
        let rate = writes as f64 / (acknowledged[acknowledged.len() - 1] - began).as_secs_f64();
        let lags = seen.iter().zip(acknowledged).map(|(seen, acknowledged)| *seen - acknowledged);
        report(
            &format!(
                "from a reply to its watch event on the standby, at {rate:.0} writes a second"
            ),
            lags,
        );
    }

    fn hand_over(&self, servers: [&Server; 2]) {
        let one = |round: usize| {
            let (old, new) = (round % 2, 1 - round % 2);
            self.await_level(servers[new], servers[old]);
            Client::new(servers[old]).count(0, (0..1000).map(|_| self.any_write()));
            let began = Instant::now();
            self.command(old, "demote");
            self.command(new, "promote");
            Client::new(servers[new]).must(self.any_write());
            began.elapsed()
        };
        report("demote, promote and a write on the new active", (0..HAND_OVERS).map(one));
    }

    /// After an odd number of hand-overs, the second site is the active.
    fn fail_over(&self, active: &Server, standby: &Server) {
        self.await_level(standby, active);
        Client::new(active).count(0, (0..1000).map(|_| self.any_write()));
        active.signal(Signal::KILL);
        let began = Instant::now();
        self.command(0, "promote");
        Client::new(standby).must(self.any_write());
        println!("promote after a kill, and a write: {:.1?}", began.elapsed());
    }
}

fn path(node: usize) -> String {
    format!("/group-{}/node-{node}", node / FAMILY)
}

fn value() -> [u8; 100] {
    let mut value = [0; 100];
    fastrand::fill(&mut value);
    value
}

fn report(what: &str, times: impl Iterator<Item = Duration>) {
    let mut times: Vec<_> = times.collect();
    times.sort();
    let [p50, p99, most] = [50, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100]);
    println!("{what}: median {p50:.1?}, p99 {p99:.1?}, at most {most:.1?}");
}
