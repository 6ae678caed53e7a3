//! A server for the tests that must hold against ZooKeeper too.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use crate::harness::{Home, Process, eventually, free_address, run, treering};

/// treering or ZooKeeper, on a port that it keeps when it is restarted.
pub struct Coordinator {
    pub process: Process,
    pub address: String,
    command: Command,
    home: Home,
}

impl Coordinator {
    pub fn treering() -> Self {
        let mut command = treering();
        command.args(["serve", "--config", "zoo.cfg"]);
        Self::start(command)
    }

    /// Debian's.
    pub fn zookeeper() -> Self {
        let mut command = Command::new("java");
        command.args(["-cp", "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-nop.jar"]);
        command.args(["org.apache.zookeeper.server.ZooKeeperServerMain", "zoo.cfg"]);
        Self::start(command)
    }

    fn start(mut command: Command) -> Self {
        let address = free_address();
        let (host, port) = address.split_once(':').unwrap();
        let home = Home::new(&format!(
            "clientPortAddress={host}\nclientPort={port}\ntickTime=100\nmaxSessionTimeout=60000\n\
             maxClientCnxns=0\nadmin.enableServer=false"
        ));
        let process = Process::start(&mut command, home.dir.path());
        let coordinator = Self { process, address, command, home };
        eventually("the coordinator serves", || mode_of(&coordinator.address).is_some());
        coordinator
    }

    /// A command of the binary's client, aimed at it.
    pub fn client(&self, arguments: &[&str]) -> Command {
        let mut command = treering();
        command.args(arguments).env("TREERING_SERVER", &self.address);
        command
    }

    /// Runs one that must succeed, and returns what it printed.
    #[track_caller]
    pub fn must(&self, arguments: &[&str]) -> String {
        let run = run(&mut self.client(arguments), b"");
        assert_eq!(run.code, Some(0), "{arguments:?}: {run:?}");
        run.out
    }

    pub fn restart(&mut self) {
        self.process.kill();
        self.process = Process::start(&mut self.command, self.home.dir.path());
    }
}

/// What `srvr` says.
pub fn mode_of(address: &str) -> Option<String> {
    let (mut socket, mut answer) = (TcpStream::connect(address).ok()?, String::new());
    socket.set_read_timeout(Some(Duration::from_secs(1))).ok()?;
    socket.write_all(b"srvr").and_then(|()| socket.read_to_string(&mut answer)).ok()?;
    answer.lines().find_map(|line| Some(line.strip_prefix("Mode: ")?.into()))
}
