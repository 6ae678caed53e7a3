//! What the failover stories are played on: a coordinator, a network that can be made to fail, and
//! copies of a toy service, each a process with a controller beside it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Home, Run, eventually, treering};

/// For stories in which no session expires. It is longer than a test's patience.
pub const LONG: &str = "60s";
pub const SHORT: &str = "3s";

/// While it is active the toy acknowledges all the time, by a line in the journal. It checks no
/// token, so only the controllers keep two from doing so. A file such as `a.fence.fails` or
/// `a.health.hangs` changes what one of its commands does.
const TOY: &str = r#"
me=$FAILOVER_NAME
is_alive() { read -r pid <"$1.pid" && read -r stat <"/proc/$pid/stat" && [[ $stat != *') Z '* ]]; } 2>/dev/null
nap() { read -r -t 0.01 <>never || :; }
want() { echo "$*" >"$me.want.$$" && mv "$me.want.$$" "$me.want"; }
ask() {
    : >"$me.ask.$$"
    until [[ -s $me.ask.$$ ]]; do is_alive "$me" || exit 1; nap; done
    read -r role <"$me.ask.$$" && rm "$me.ask.$$"
}

if [[ $1 == serve ]]; then
    while :; do
        asks=("$me".ask.*)
        read -r role token <"$me.want"
        [[ $role == active ]] && echo "$token $me" >>journal
        for ask in "${asks[@]}"; do [[ -e $ask && ! -s $ask ]] && echo "$role" >>"$ask"; done
        nap
    done
fi

[[ $1 == health ]] || echo "$me $1${FAILOVER_TARGET_NAME:+ $FAILOVER_TARGET_NAME at $FAILOVER_TARGET_ADDRESS}" >>commands
echo $$ >"$me.$1.pid"
while [[ -e $me.$1.hangs ]]; do nap; done
[[ -e $me.$1.fails ]] && exit 1
[[ -e $me.$1.vanishes ]] && exec ./no-such-program
[[ -e $me.$1.idles ]] && exit 0
case $1 in
    health) ask; [[ $FAILOVER_ROLE == unknown || $FAILOVER_ROLE == "$role" ]] ;;
    become-active) want active "$FAILOVER_TOKEN"; ask ;;
    become-standby) want standby; ask ;;
    fence) while is_alive "$FAILOVER_TARGET_NAME"; do kill -KILL "$pid"; nap; done ;;
esac
"#;

/// Is killed when it is dropped.
pub struct Process(Child);

impl Process {
    /// Its output is appended to `messages` in `dir`.
    pub fn start(command: &mut Command, dir: &Path) -> Self {
        let messages =
            File::options().create(true).append(true).open(dir.join("messages")).unwrap();
        let command = command.current_dir(dir).stdin(Stdio::null());
        Self(command.stdout(messages.try_clone().unwrap()).stderr(messages).spawn().unwrap())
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

/// On a loopback address of its own, where no other test's connection can take the port.
pub fn free_address() -> String {
    let host = format!("127.{}.{}.{}", fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap().to_string()
}

/// What `treering failover status` says, after a pause, since it is asked in loops.
pub fn status_of(group: &str, server: &str) -> Value {
    thread::sleep(Duration::from_millis(40));
    let arguments = ["failover", "status", group, "--server", server, "--format", "json"];
    serde_json::from_str(&run(treering().args(arguments), b"").out).unwrap_or_default()
}

/// What `srvr` says.
pub fn mode_of(address: &str) -> Option<String> {
    let (mut socket, mut answer) = (TcpStream::connect(address).ok()?, String::new());
    socket.set_read_timeout(Some(Duration::from_secs(1))).ok()?;
    socket.write_all(b"srvr").and_then(|()| socket.read_to_string(&mut answer)).ok()?;
    answer.lines().find_map(|line| Some(line.strip_prefix("Mode: ")?.into()))
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    /// Nothing gets through, and nobody is told.
    Cut,
    /// Each write arrives, but the first time that it is sent the connection breaks before its reply.
    LosesReplies,
    /// A write that holds this text is held up, with all that is behind it.
    Delays(&'static str),
}

/// The network between one client and a server.
pub struct Proxy {
    pub address: String,
    wire: Arc<Wire>,
}

#[derive(Default)]
struct Wire {
    fault: Mutex<Fault>,
    mended: Condvar,
    /// The writes that were held up or have lost their replies.
    harmed: Mutex<HashSet<Vec<u8>>>,
    is_gone: AtomicBool,
}

impl Proxy {
    pub fn to(server: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { address: listener.local_addr().unwrap().to_string(), wire: Arc::default() };
        let (wire, server) = (proxy.wire.clone(), server.to_string());
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !wire.is_gone.load(SeqCst)) {
                if let Ok(server) = TcpStream::connect(&server) {
                    let wire = wire.clone();
                    thread::spawn(move || wire.join(&client, &server));
                }
            }
        });
        proxy
    }

    pub fn set(&self, fault: Fault) {
        *self.wire.fault.lock().unwrap() = fault;
        self.wire.mended.notify_all();
    }

    pub fn writes_harmed(&self) -> usize {
        self.wire.harmed.lock().unwrap().len()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.set(Fault::None);
        self.wire.is_gone.store(true, SeqCst);
        let _ = TcpStream::connect(&self.address);
    }
}

impl Wire {
    fn join(&self, mut client: &TcpStream, mut server: &TcpStream) {
        const MULTI: [u8; 4] = 14_i32.to_be_bytes();
        let mut word = [0; 4];
        if client.peek(&mut word).is_ok() && word == *b"srvr" {
            self.wait_out(Fault::Cut);
            let asked = client.read_exact(&mut word).and_then(|()| server.write_all(&word));
            return drop(asked.and_then(|()| io::copy(&mut server, &mut client)));
        }
        let doomed_xid = Mutex::new(None);
        let up = |frame: &[u8]| {
            let (fault, body) = (*self.fault.lock().unwrap(), &frame[12..]);
            let is_news = || self.harmed.lock().unwrap().insert(body.into());
            match fault {
                _ if frame[8..12] != MULTI => {}
                Fault::LosesReplies if is_news() => {
                    doomed_xid.lock().unwrap().get_or_insert(frame[4..8].to_vec());
                }
                Fault::Delays(text) if String::from_utf8_lossy(body).contains(text) => {
                    is_news();
                    self.wait_out(fault);
                }
                _ => {}
            }
            true
        };
        let down = |frame: &[u8]| doomed_xid.lock().unwrap().as_deref() != Some(&frame[4..8]);
        thread::scope(|scope| {
            scope.spawn(|| self.carry(client, server, up));
            self.carry(server, client, down);
        });
    }

    /// Passes frames on, until an end closes or `passes` says no.
    fn carry(&self, mut from: &TcpStream, mut to: &TcpStream, passes: impl Fn(&[u8]) -> bool) {
        let mut carry_one = || -> io::Result<bool> {
            let mut frame = vec![0; 4];
            let read = from.read_exact(&mut frame).and_then(|()| {
                frame.resize(4 + u32::from_be_bytes(frame[..].try_into().unwrap()) as usize, 0);
                from.read_exact(&mut frame[4..])
            });
            self.wait_out(Fault::Cut);
            read?;
            Ok(passes(&frame) && to.write_all(&frame).is_ok())
        };
        while carry_one().unwrap_or(false) {}
        let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
    }

    fn wait_out(&self, fault: Fault) {
        drop(self.mended.wait_while(self.fault.lock().unwrap(), |now| *now == fault));
    }
}

/// One group. When it is dropped, it checks that no two of its copies were ever active together.
pub struct Stage {
    pub group: String,
    server: String,
    session_timeout: &'static str,
    dir: TempDir,
}

/// A copy of the toy. The controller is the first to go.
pub struct Copy {
    pub controller: Process,
    pub service: Process,
    pub network: Proxy,
    pub name: String,
}

impl Stage {
    pub fn new(coordinator: &Coordinator, session_timeout: &'static str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("toy"), TOY).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, dir.path().join("never"), 0o600.into()).unwrap();
        let group = format!("/services/toy-{}", fastrand::u64(..));
        Self { group, server: coordinator.address.clone(), session_timeout, dir }
    }

    /// `a`, which is active, and `b`, which is ready.
    pub fn pair(&self) -> (Copy, Copy) {
        let a = self.copy("a", &[]);
        self.await_active("a");
        (a, self.backup("b"))
    }

    pub fn backup(&self, name: &str) -> Copy {
        let copy = self.copy(name, &[]);
        self.await_state(name, "ready");
        copy
    }

    pub fn copy(&self, name: &str, options: &[&str]) -> Copy {
        self.copy_behind(Fault::None, name, options)
    }

    pub fn copy_behind(&self, fault: Fault, name: &str, options: &[&str]) -> Copy {
        let (service, network) = (self.service(name), Proxy::to(&self.server));
        network.set(fault);
        Copy {
            controller: self.controller(name, &network, options),
            service,
            network,
            name: name.into(),
        }
    }

    pub fn service(&self, name: &str) -> Process {
        fs::write(self.file(&format!("{name}.want")), "standby\n").unwrap();
        let mut command = Command::new("bash");
        let service = Process::start(
            command.args(["toy", "serve"]).env("FAILOVER_NAME", name),
            self.dir.path(),
        );
        fs::write(self.file(&format!("{name}.pid")), format!("{}\n", service.0.id())).unwrap();
        service
    }

    pub fn controller(&self, name: &str, network: &Proxy, options: &[&str]) -> Process {
        let mut command = treering();
        command.args(["failover", "run", &self.group, "--server", &network.address]);
        command.args(["--name", name, "--address", &format!("{name}:1")]);
        command.args(["--session-timeout", self.session_timeout]).args(options);
        command.args([
            "--health-interval",
            "100ms",
            "--health-timeout",
            "3s",
            "--backoff",
            "500ms",
        ]);
        for verb in ["health", "become-active", "become-standby", "fence"] {
            // The shell that the controller starts has a child, which must die with it.
            command.arg(format!("--{verb}")).arg(format!("bash toy {verb}; exit $?"));
        }
        Process::start(&mut command, self.dir.path())
    }

    /// `quirk` is such as `a.fence.fails`.
    pub fn make(&self, quirk: &str) {
        File::create(self.file(quirk)).unwrap();
    }

    pub fn cure(&self, quirk: &str) {
        fs::remove_file(self.file(quirk)).unwrap();
    }

    /// Whether the last run of `command`, such as `a.fence`, goes on.
    pub fn is_running(&self, command: &str) -> bool {
        let pid = self.read(&format!("{command}.pid"));
        let stat = fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
        !pid.is_empty() && stat.is_ok_and(|stat| !stat.contains(") Z "))
    }

    /// Runs `treering failover ACTION GROUP OPTIONS...`.
    pub fn run(&self, action: &str, options: &[&str]) -> Run {
        let start = ["failover", action, &self.group, "--server", &self.server];
        run(treering().args(start).args(options), b"")
    }

    pub fn status(&self) -> Value {
        status_of(&self.group, &self.server)
    }

    /// Until the group says so, and the service acknowledges with the group's token.
    #[track_caller]
    pub fn await_active(&self, name: &str) {
        eventually(&format!("{name} is active"), || {
            let (status, last) = (self.status(), self.journal().pop());
            status["active"] == name && last == status["token"].as_u64().zip(Some(name.into()))
        });
    }

    #[track_caller]
    pub fn await_state(&self, name: &str, state: &str) {
        eventually(&format!("{name} is {state}"), || {
            let status = self.status();
            let mut members = status["members"].as_array().into_iter().flatten();
            members.any(|it| it["name"] == name && it["role"] == "backup" && it["state"] == state)
        });
    }

    #[track_caller]
    pub fn await_message(&self, text: &str) {
        eventually(&format!("it says {text:?}"), || self.read("messages").contains(text));
    }

    /// How often a command has been started whose line begins so, such as `b fence a`.
    pub fn runs_of(&self, start: &str) -> usize {
        self.read("commands").lines().filter(|line| line.starts_with(start)).count()
    }

    /// Who has acknowledged, in order, with a name for each token.
    pub fn reigns(&self) -> Vec<String> {
        self.journal().into_iter().map(|(_, name)| name).collect()
    }

    fn journal(&self) -> Vec<(u64, String)> {
        let journal = self.read("journal");
        let lines = journal
            .split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n')?.split_once(' '));
        let mut reigns: Vec<_> =
            lines.map(|(token, name)| (token.parse().unwrap(), name.into())).collect();
        reigns.dedup();
        reigns
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.file(name)).unwrap_or_default()
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        let story = format!("{}\n{}", self.read("messages"), self.read("commands"));
        if thread::panicking() {
            return eprintln!("{story}");
        }
        let journal = self.journal();
        let tokens_rise = journal.is_sorted_by(|earlier, later| earlier.0 < later.0);
        assert!(tokens_rise, "two actives acknowledged: {journal:?}\n{story}");
    }
}

/// Runs a command that ends by itself, with `input`. Bytes that are not UTF-8 are replaced.
pub fn run(command: &mut Command, input: &[u8]) -> Run {
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into();
    Run { code: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
}
