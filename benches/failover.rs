//! `cargo bench --bench failover [-- HOST:PORT]`: graceful hand-overs, back and forth.
//!
//! Each is timed as its user sees it, from starting `treering failover hand-over` until that has
//! found the new service active and has exited. The coordinator is treering, unless one is named.

#[expect(dead_code)]
#[path = "../tests/program/harness.rs"]
mod harness;

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use harness::{eventually, free_address};

const TREERING: &str = env!("CARGO_BIN_EXE_treering");
const PAIRS_CONTROLLER: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/failover/controller");
const NAMES: [&str; 2] = ["oak", "ash"];
const ROUNDS: usize = 200;

fn main() {
    // Under `target/`, since the system's temporary directory may be in memory.
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    fs::write(dir.path().join("zoo.cfg"), "admin.enableServer=false").unwrap();
    let named = env::args().skip(1).find(|argument| argument.contains(':'));
    let bench = Bench { dir: dir.path(), coordinator: named.clone().unwrap_or_else(free_address) };
    let _coordinator = named.is_none().then(|| bench.serve("coordinator", &bench.coordinator, &[]));

    println!("{ROUNDS} hand-overs, ms{:>26} {:>6} {:>6}", "median", "p99", "most");
    bench.commands_that_do_nothing();
    bench.treering_pair();
}

struct Bench<'a> {
    dir: &'a Path,
    coordinator: String,
}

impl Bench<'_> {
    fn commands_that_do_nothing(&self) {
        let _controllers = NAMES.map(|name| {
            let mut controller = self.command(TREERING);
            controller.args(["failover", "run", "/idle", "--name", name, "--address", name]);
            for option in ["--health", "--become-active", "--become-standby", "--fence"] {
                controller.args([option, "true"]);
            }
            Running::start(&mut controller)
        });
        self.time("commands that do nothing", "/idle");
    }

    fn treering_pair(&self) {
        let addresses = NAMES.map(|_| free_address());
        drop(self.serve(NAMES[0], &addresses[0], &[]));
        let _sides = [0, 1].map(|side| {
            let (name, address) = (NAMES[side], &addresses[side]);
            let server = self.serve(
                name,
                address,
                &["--standby-of", NAMES[1 - side], "--turn-away-writers"],
            );
            (Running::start(self.command(PAIRS_CONTROLLER).args([name, address])), server)
        });
        self.time("a treering pair", "/pair");
    }

    fn time(&self, what: &str, group: &str) {
        let hand_over = |round: usize| {
            self.succeeds(&["failover", "hand-over", group, "--to", NAMES[round % 2]])
        };
        // A controller refuses until it has found its service healthy.
        [0, 1].into_iter().for_each(|round| eventually("it takes over", || hand_over(round)));
        let timed = (0..ROUNDS).map(|round| {
            // A standby that has just stepped down gets to follow again, as it would in real use.
            thread::sleep(Duration::from_millis(50));
            let began = Instant::now();
            assert!(hand_over(round), "hand-over {round} of {what} failed");
            began.elapsed().as_secs_f64() * 1e3
        });
        let mut millis: Vec<_> = timed.collect();
        millis.sort_by(f64::total_cmp);
        let [median, p99, most] = [50, 99, 100].map(|rank| millis[ROUNDS * rank / 100 - 1]);
        println!("{what:38}{median:6.1} {p99:6.1} {most:6.1}");
    }

    fn serve(&self, name: &str, address: &str, options: &[&str]) -> Running {
        let mut server = self.command(TREERING);
        server.args(["serve", "--config", "zoo.cfg", "--data-dir", name, "--listen", address]);
        let server = Running::start(server.args(options));
        eventually("it serves", || self.succeeds(&["ls", "--read-only", "--server", address]));
        server
    }

    fn succeeds(&self, arguments: &[&str]) -> bool {
        self.command(TREERING).args(arguments).status().unwrap().success()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("TREERING", TREERING).env("TREERING_SERVER", &self.coordinator);
        command.current_dir(self.dir).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}

/// Is stopped when it is dropped.
struct Running(Child);

impl Running {
    fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process};
        let _ = (kill_process(Pid::from_child(&self.0), Signal::TERM), self.0.wait());
    }
}
