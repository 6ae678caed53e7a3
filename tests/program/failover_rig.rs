//! What the failover stories are played on: copies of a toy service, each a process with a
//! controller beside it.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use crate::coordinator::Coordinator;
use crate::harness::{Process, Run, eventually, run, treering};
use crate::proxy::{Fault, Proxy};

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

/// What `treering failover status` says, after a pause, since it is asked in loops.
pub fn status_of(group: &str, server: &str) -> Value {
    thread::sleep(Duration::from_millis(40));
    let arguments = ["failover", "status", group, "--server", server, "--format", "json"];
    serde_json::from_str(&run(treering().args(arguments), b"").out).unwrap_or_default()
}
