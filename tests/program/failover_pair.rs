//! A treering active and its standby, under the controller of `examples/failover`.

use std::collections::{BTreeMap, HashSet};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use zookeeper_client::Client;

use crate::coordinator::{Coordinator, mode_of};
use crate::failover_rig::status_of;
use crate::harness::{Home, Process, RaiseOnDrop, eventually, free_address, run, treering};
use crate::protocol::OPEN;
use crate::proxy::{Fault, Proxy};

const BINARY: &str = env!("CARGO_BIN_EXE_treering");
const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/failover");
const NAMES: [&str; 2] = ["oak", "ash"];

#[test]
fn the_example_fails_over_and_back() {
    let address = free_address();
    let (host, _) = address.split_once(':').unwrap();
    let run = run(Command::new(format!("{EXAMPLE}/demo")).args([BINARY, host]), b"");
    assert!(run.code == Some(0) && run.out.contains("\nplanted\n"), "{run:?}");
}

#[test]
fn no_acknowledged_write_is_lost_whichever_part_is_killed_paused_or_cut_off() {
    let mut pair = Pair::new();
    let (load, addresses) =
        (Load::default(), pair.sides.each_ref().map(|side| side.address.clone()));
    thread::scope(|scope| {
        let _stop = RaiseOnDrop(&load.is_over);
        for (side, address) in addresses.iter().enumerate() {
            let load = &load;
            scope.spawn(move || load.write(side, address));
        }
        harm_the_active(&mut pair, &load);
        harm_the_coordinator(&mut pair, &load);
    });

    let mut acknowledged = load.acknowledged.into_inner().unwrap();
    let kept = pair.coordinator.must(&["ls", "--server", &addresses.join(",")]);
    let kept: HashSet<_> = kept.lines().collect();
    let lost = acknowledged.iter().find(|write| !kept.contains(&write.path[1..]));
    assert!(lost.is_none(), "{lost:?}");

    // Each promotion takes the next multiple of 2³², and only one server may write in it.
    let mut writers = BTreeMap::new();
    for write in &acknowledged {
        assert_eq!(*writers.entry(write.zxid >> 32).or_insert(write.side), write.side, "{write:?}");
    }
    assert!(writers.len() > 8, "{writers:?}");
    // No write was acknowledged by an old active that was sent after a later one's answer.
    acknowledged.sort_by_key(|write| write.zxid);
    let mut last_sent = acknowledged[0].sent;
    for write in &acknowledged {
        assert!(write.answered >= last_sent, "two actives acknowledged, around {write:?}");
        last_sent = last_sent.max(write.sent);
    }
}

fn harm_the_active(pair: &mut Pair, load: &Load) {
    type Deed = fn(&mut Side, &Home);
    let kill_the_server: (Deed, Deed) = (
        |side, _| side.server.kill(),
        |side, home| side.server = Process::start(&mut side.serve, home.dir.path()),
    );
    let kill_the_controller: (Deed, Deed) = (
        |side, _| side.controller.kill(),
        |side, home| side.controller = Process::start(&mut side.control, home.dir.path()),
    );
    let harms_and_cures = [
        kill_the_server,
        (|side, _| side.server.signal(Signal::STOP), |side, _| side.server.signal(Signal::CONT)),
        (|side, _| side.to_server.set(Fault::Cut), |side, _| side.to_server.set(Fault::None)),
        kill_the_controller,
        (
            |side, _| side.controller.signal(Signal::STOP),
            |side, _| side.controller.signal(Signal::CONT),
        ),
        (
            |side, _| side.to_coordinator.set(Fault::Cut),
            |side, _| side.to_coordinator.set(Fault::None),
        ),
    ];
    for (harm, cure) in harms_and_cures {
        let active = pair.settled(load);
        harm(&mut pair.sides[active], &pair.home);
        load.await_writes_to(1 - active);
        cure(&mut pair.sides[active], &pair.home);
    }
    let backup = 1 - pair.settled(load);
    pair.coordinator.must(&["failover", "hand-over", "/pair", "--to", NAMES[backup]]);
}

fn harm_the_coordinator(pair: &mut Pair, load: &Load) {
    let await_demotion = |side: &Side| {
        eventually("it is demoted", || {
            mode_of(&side.address).is_some_and(|mode| mode == "standby")
        });
    };
    let active = pair.settled(load);
    pair.coordinator.process.signal(Signal::STOP);
    await_demotion(&pair.sides[active]);
    pair.coordinator.process.signal(Signal::CONT);

    let active = pair.settled(load);
    pair.coordinator.process.kill();
    await_demotion(&pair.sides[active]);
    pair.coordinator.restart();
    pair.settled(load);
}

struct Pair {
    sides: [Side; 2],
    coordinator: Coordinator,
    home: Home,
}

struct Side {
    controller: Process,
    server: Process,
    control: Command,
    serve: Command,
    address: String,
    /// The controller's two networks.
    to_server: Proxy,
    to_coordinator: Proxy,
}

impl Pair {
    fn new() -> Self {
        let (home, coordinator) = (Home::new("admin.enableServer=false"), Coordinator::treering());
        home.serve().stop();
        std::fs::rename(&home.data, home.dir.path().join(NAMES[0])).unwrap();
        let sides = [0, 1].map(|side| {
            let (address, mut serve) = (free_address(), treering());
            serve.args([
                "serve",
                "--config",
                "zoo.cfg",
                "--listen",
                &address,
                "--turn-away-writers",
            ]);
            serve.args(["--data-dir", NAMES[side], "--standby-of", NAMES[1 - side]]);
            let server = Process::start(&mut serve, home.dir.path());

            let (to_server, to_coordinator) =
                (Proxy::to(&address), Proxy::to(&coordinator.address));
            let mut control = Command::new(format!("{EXAMPLE}/controller"));
            control.env("TREERING", BINARY).args([NAMES[side], &to_server.address]);
            control.args(["--server", &to_coordinator.address, "--session-timeout", "2s"]);
            control.args([
                "--health-interval",
                "100ms",
                "--health-timeout",
                "1s",
                "--backoff",
                "100ms",
            ]);
            let controller = Process::start(&mut control, home.dir.path());
            Side { controller, server, control, serve, address, to_server, to_coordinator }
        });
        Self { sides, coordinator, home }
    }

    /// Waits until one side is taking writes and the other is ready to, and returns the first.
    #[track_caller]
    fn settled(&self, load: &Load) -> usize {
        let mut active = None;
        eventually("one is active and the other is ready", || {
            let status = status_of("/pair", &self.coordinator.address);
            active = NAMES.iter().position(|&name| status["active"] == name);
            active.is_some_and(|active| {
                status["members"][1]["state"] == "ready"
                    && mode_of(&self.sides[active].address).is_some_and(|mode| mode == "standalone")
            })
        });
        load.await_writes_to(active.unwrap());
        active.unwrap()
    }
}

impl Drop for Pair {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!(
                "{}",
                std::fs::read_to_string(self.home.dir.path().join("messages")).unwrap()
            );
        }
    }
}

/// A writer for each server, which knows nothing of roles and tries all the time.
#[derive(Default)]
struct Load {
    acknowledged: Mutex<Vec<Write>>,
    is_over: AtomicBool,
}

#[derive(Debug)]
struct Write {
    side: usize,
    path: String,
    zxid: i64,
    sent: Instant,
    answered: Instant,
}

impl Load {
    fn write(&self, side: usize, address: &str) {
        let mut paths = (0..).map(|count| format!("/{}-{count}", NAMES[side]));
        let mut write_until_refused = async || -> Result<(), zookeeper_client::Error> {
            let client = Client::connector().with_fail_eagerly().connect(address).await?;
            while !self.is_over.load(SeqCst)
                && client.state() != zookeeper_client::SessionState::Disconnected
            {
                let (path, sent) = (paths.next().unwrap(), Instant::now());
                let (stat, _) = client.create(&path, b"", OPEN).await?;
                let write = Write { side, path, zxid: stat.czxid, sent, answered: Instant::now() };
                self.acknowledged.lock().unwrap().push(write);
                thread::sleep(Duration::from_micros(500));
            }
            Ok(())
        };
        while !self.is_over.load(SeqCst) {
            // The session goes with its runtime, so none lingers on to find the server again.
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            let _ = runtime.block_on(write_until_refused());
            thread::sleep(Duration::from_millis(10));
        }
    }

    #[track_caller]
    fn await_writes_to(&self, side: usize) {
        let before = self.acknowledged.lock().unwrap().len();
        eventually(&format!("{} takes writes", NAMES[side]), || {
            self.acknowledged.lock().unwrap()[before..]
                .iter()
                .filter(|write| write.side == side)
                .nth(20)
                .is_some()
        });
    }
}
