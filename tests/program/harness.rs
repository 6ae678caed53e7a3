//! Runs the binary.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// How long a test waits for something that should come at once.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// The values of `log.io`.
pub const IO_PATHS: [&str; 3] = ["auto", "plain", "buffered"];

pub fn treering() -> Command {
    Command::new(env!("CARGO_BIN_EXE_treering"))
}

/// A scratch directory with a `zoo.cfg` and a data directory.
pub struct Home {
    pub dir: TempDir,
    pub data: PathBuf,
}

impl Home {
    pub fn new(settings: &str) -> Self {
        Self::with_data_in(None, settings)
    }

    pub fn with_data_in(parent: Option<&Path>, settings: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let data = parent.unwrap_or(dir.path()).join("data");
        let basics =
            format!("dataDir={}\nclientPort=0\nclientPortAddress=127.0.0.1", data.display());
        fs::write(dir.path().join("zoo.cfg"), format!("{basics}\n{settings}\n")).unwrap();
        Self { dir, data }
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.dir.path().join(name), contents).unwrap();
    }

    pub fn serve(&self) -> Server {
        Server::start(treering().args(["serve", "--config", "zoo.cfg"]), self.dir.path())
    }

    /// Runs a command that ends by itself, in this directory.
    pub fn run(&self, arguments: &[&str]) -> Run {
        let output = treering().args(arguments).current_dir(&self.dir).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    /// Does something to the files, as an operator would.
    pub fn shell(&self, script: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", script])
                .current_dir(&self.dir)
                .status()
                .unwrap()
                .success()
        );
    }

    /// The files of `log` or `snapshots` that hold data, oldest first.
    pub fn files(&self, subdirectory: &str) -> Vec<PathBuf> {
        let paths =
            fs::read_dir(self.data.join(subdirectory)).unwrap().map(|entry| entry.unwrap().path());
        let mut paths: Vec<_> = paths
            .filter(|path| !path.file_name().unwrap().to_str().unwrap().starts_with('.'))
            .collect();
        paths.sort();
        paths
    }
}

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

/// Is killed when it is dropped.
pub struct Server {
    child: Child,
    pub address: String,
    /// The last that it names, which is the one for TLS if there is one.
    pub secure_address: String,
    pub greeting: String,
    messages: PathBuf,
}

impl Server {
    pub fn start(command: &mut Command, dir: &Path) -> Self {
        let messages = dir.join("stderr");
        let command = command
            .current_dir(dir)
            .stdout(Stdio::piped())
            .stderr(File::create(&messages).unwrap());
        let mut child = command.spawn().unwrap();
        let mut lines: Vec<String> = Vec::new();
        for line in BufReader::new(child.stdout.take().unwrap()).lines() {
            lines.push(line.unwrap());
            if lines.last().is_some_and(|line| line.starts_with("  connect ")) {
                break;
            }
        }
        let words = lines.first().into_iter().flat_map(|line| line.split(' '));
        let addresses: Vec<_> = words.filter(|word| word.contains(':')).map(String::from).collect();
        let [address, secure_address] = [addresses.first(), addresses.last()]
            .map(|address| address.cloned().unwrap_or_default());
        let server = Self { child, address, secure_address, greeting: lines.join("\n"), messages };
        assert!(!lines.is_empty(), "it did not start: {}", server.messages());
        server
    }

    pub fn messages(&self) -> String {
        fs::read_to_string(&self.messages).unwrap()
    }

    pub fn connect(&self) -> TcpStream {
        let socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket
    }

    pub fn ask(&self, word: &str) -> String {
        self.try_ask(word).unwrap()
    }

    /// A server that is changing its store drops its connections.
    pub fn try_ask(&self, word: &str) -> io::Result<String> {
        let (mut socket, mut answer) = (self.connect(), String::new());
        socket.write_all(word.as_bytes())?;
        socket.read_to_string(&mut answer).map(|_| answer)
    }

    /// One of the figures that `mntr` gives.
    #[track_caller]
    pub fn figure(&self, name: &str) -> u64 {
        let (answer, start) = (self.ask("mntr"), format!("zk_{name}\t"));
        answer.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok()).expect(&answer)
    }

    /// The most memory that it has had.
    pub fn peak_megabytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kilobytes =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        kilobytes.unwrap().trim().parse::<u64>().unwrap() * 1024 / 1_000_000
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }

    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        assert!(self.wait().success(), "{}", self.messages());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
