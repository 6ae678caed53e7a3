//! A server of either kind, from the same `zoo.cfg`.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Pid;
use serde_json::Value;
use tempfile::TempDir;

use crate::client::{Client, Session};
use crate::harness::{Process, json_lines, run, treering};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Stock,
    Tuned,
    Treering,
}

const TUNING: &str = "snapCount=1000000\nglobalOutstandingLimit=10000\ndigest.enabled=false\n\
    commitProcessor.numWorkerThreads=0";

/// The first names the others that it needs, but for these, which TLS does.
const DEBIAN_JARS: [&str; 4] =
    ["zookeeper", "netty-codec", "netty-resolver", "netty-transport-native-unix-common"];
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Contender {
    process: Option<Process>,
    kind: Kind,
    pub dir: TempDir,
    address: String,
}

impl Contender {
    /// Its `zoo.cfg` has `settings` too.
    pub fn new(kind: Kind, settings: &str) -> Self {
        // Under `target/`, since the system's temporary directory may be in memory.
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (port, tuning) = (free_port(), if kind == Kind::Tuned { TUNING } else { "" });
        let config = format!(
            "dataDir=./data\nclientPort={port}\nclientPortAddress=127.0.0.1\ntickTime=2000\n\
             initLimit=10\nsyncLimit=5\nmaxClientCnxns=0\nadmin.enableServer=false\n{tuning}\n{settings}\n"
        );
        fs::write(dir.path().join("zoo.cfg"), config).unwrap();
        fs::create_dir(dir.path().join("data")).unwrap();
        Self { process: None, kind, dir, address: format!("127.0.0.1:{port}") }
    }

    pub fn serving(kind: Kind, settings: &str) -> Self {
        let mut contender = Self::new(kind, settings);
        contender.start();
        contender.await_mode();
        contender
    }

    pub fn start(&mut self) {
        let mut command =
            if self.kind == Kind::Treering { treering() } else { Command::new("java") };
        if self.kind == Kind::Treering {
            command.args(["serve", "--config"]);
        } else {
            let tuning = ["-XX:MaxRAMPercentage=70", "-XX:+UseParallelGC"];
            let classes = std::env::var("ZOOKEEPER_CLASSPATH").unwrap_or_else(|_| {
                DEBIAN_JARS.map(|jar| format!("/usr/share/java/{jar}.jar")).join(":")
            });
            command.args(if self.kind == Kind::Tuned { &tuning[..] } else { &["-Xmx1500m"] });
            command.args(["-cp", &classes]);
            command.arg("org.apache.zookeeper.server.quorum.QuorumPeerMain");
        }
        self.process = Some(Process::start(command.arg("./zoo.cfg"), self.dir.path()));
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Waits until it serves, and says as what.
    pub fn await_mode(&mut self) -> String {
        let began = Instant::now();
        loop {
            let mut answer = String::new();
            if let Ok(mut socket) = TcpStream::connect(&self.address) {
                // While it starts, ZooKeeper may take the word and never answer.
                socket.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
                let _ = socket.write_all(b"srvr").and_then(|()| socket.read_to_string(&mut answer));
            }
            if let Some(mode) = answer.lines().find_map(|line| line.strip_prefix("Mode: ")) {
                return mode.into();
            }
            if began.elapsed() > PATIENCE
                || self.process.as_mut().unwrap().0.try_wait().unwrap().is_some()
            {
                panic!(
                    "it does not serve: {}",
                    fs::read_to_string(self.dir.path().join("messages")).unwrap()
                );
            }
            sleep(Duration::from_millis(2));
        }
    }

    /// Runs `treering bench` on it, with this address unless the options start with another.
    pub fn bench(&self, options: &str) -> Value {
        let mut command = treering();
        command.args(["bench", "--format", "json"]).current_dir(&self.dir);
        command.args(options.starts_with('-').then_some(&self.address)).args(options.split(' '));
        let run = run(&mut command, b"");
        assert_eq!(run.code, Some(0), "{options}: {run:?}");
        json_lines(&run.out).remove(0)
    }

    pub fn session(&self, timeout_ms: i32) -> Option<Client> {
        let socket = TcpStream::connect(&self.address).ok()?;
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(5))).unwrap();
        Client::try_to_resume(socket, Session { timeout_ms, ..Session::default() }).ok()?
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.process.as_ref().unwrap().0)
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
