//! Runs the binary.

#[path = "../patience.rs"]
mod patience;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Lines, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub use patience::{PATIENCE, eventually};

/// The values of `log.io`.
pub const IO_PATHS: [&str; 3] = ["auto", "plain", "buffered"];

pub fn treering() -> Command {
    Command::new(env!("CARGO_BIN_EXE_treering"))
}

/// On a loopback address of its own, where no other test's connection can take the port.
pub fn free_address() -> String {
    let host = format!("127.{}.{}.{}", fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap().to_string()
}

/// Runs a script that must succeed.
pub fn shell(dir: &Path, script: &str) {
    let run = run(Command::new("sh").args(["-c", script]).current_dir(dir), b"");
    assert_eq!(run.code, Some(0), "{script}: {run:?}");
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
        run(treering().args(arguments).current_dir(&self.dir), b"")
    }

    /// Runs a command that must succeed, and gives its lines of JSON.
    #[track_caller]
    pub fn json(&self, command: &str) -> Vec<Value> {
        let run = self.run(&command.split(' ').chain(["--format", "json"]).collect::<Vec<_>>());
        assert_eq!(run.code, Some(0), "{command}: {run:?}");
        json_lines(&run.out)
    }

    /// One field of each of those lines.
    #[track_caller]
    pub fn column(&self, command: &str, key: &str) -> Value {
        self.json(command).iter().map(|line| line[key].clone()).collect()
    }

    /// Runs a command that must end with `code`, and gives all that it said.
    #[track_caller]
    pub fn expect(&self, code: i32, command: &str) -> String {
        let run = self.run(&command.split(' ').collect::<Vec<_>>());
        assert_eq!(run.code, Some(code), "{command}: {run:?}");
        run.out + &run.err
    }

    /// Does something to the files, as an operator would.
    pub fn shell(&self, script: &str) {
        shell(self.dir.path(), script);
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

/// Runs a command that ends by itself, with `input`.
pub fn run(command: &mut Command, input: &[u8]) -> Run {
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub fn assert_says(said: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(said.contains(phrase), "no {phrase:?} in:\n{said}"));
}

/// A number from a file of `/proc`, on the line that starts with `name`.
pub fn process_figure(pid: Pid, file: &str, name: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

pub fn peak_megabytes(pid: Pid) -> u64 {
    process_figure(pid, "status", "VmHWM") * 1024 / 1_000_000
}

/// The processor time of a process's present threads.
#[allow(dead_code, reason = "only benchmarks go by time")]
pub fn busy_time(pid: Pid) -> Duration {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let figures = threads.flat_map(|thread| fs::read_to_string(thread.path().join("schedstat")));
    Duration::from_nanos(
        figures.map(|all| all.split(' ').next().unwrap().parse::<u64>().unwrap()).sum(),
    )
}

/// Tells other threads that a test is over, even if it has failed.
pub struct RaiseOnDrop<'a>(pub &'a AtomicBool);

impl Drop for RaiseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// Is killed when it is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    /// Its output is appended to `messages` in `dir`.
    pub fn start(command: &mut Command, dir: &Path) -> Self {
        let messages =
            File::options().create(true).append(true).open(dir.join("messages")).unwrap();
        let command = command.current_dir(dir).stdin(Stdio::null());
        Self::spawn(command.stdout(messages.try_clone().unwrap()).stderr(messages))
    }

    /// What it prints, if that was piped.
    pub fn lines(&mut self) -> Lines<BufReader<ChildStdout>> {
        BufReader::new(self.0.stdout.take().unwrap()).lines()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn kill(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("it exits", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Is killed when it is dropped.
pub struct Server {
    process: Process,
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
        let mut process = Process::spawn(command);
        let mut lines: Vec<String> = Vec::new();
        for line in process.lines() {
            lines.push(line.unwrap());
            if lines.last().is_some_and(|line| line.starts_with("  connect ")) {
                break;
            }
        }
        let words = lines.first().into_iter().flat_map(|line| line.split(' '));
        let addresses: Vec<_> = words.filter(|word| word.contains(':')).map(String::from).collect();
        let [address, secure_address] = [addresses.first(), addresses.last()]
            .map(|address| address.cloned().unwrap_or_default());
        let server =
            Self { process, address, secure_address, greeting: lines.join("\n"), messages };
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
        peak_megabytes(self.pid())
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.process.0)
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.process.0.wait().unwrap()
    }

    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        assert!(self.wait().success(), "{}", self.messages());
    }
}
