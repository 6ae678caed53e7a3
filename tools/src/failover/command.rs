//! Runs the operator's commands.
//!
//! Invariant: nothing of a command goes on after it has failed, timed out or been abandoned, or
//! after the controller has died. Only what a successful one leaves running is left alone.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};
use tokio::time::timeout;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("could not be started: {0}")]
    Start(#[from] io::Error),
    #[error("failed with {0}")]
    Exit(ExitStatus),
    #[error("took too long, and was killed")]
    Timeout,
}

impl Failure {
    /// Whether it never ran. A shell exits with 126 or 127 if it cannot run or find a program.
    pub fn is_unrunnable(&self) -> bool {
        match self {
            Self::Start(_) => true,
            Self::Exit(status) => matches!(status.code(), Some(126 | 127)),
            Self::Timeout => false,
        }
    }
}

/// An empty command would succeed at anything, and is most likely a variable that was not set.
pub fn text(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("give a command, or `true` if there is nothing to do"),
        command => Ok(command.into()),
    }
}

pub fn shell(text: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "--", text]).stdin(Stdio::null());
    shell
}

/// Dropping the future kills the command.
pub async fn run(command: &mut Command, limit: Duration) -> Result<(), Failure> {
    let group = ProcessGroup::new()?;
    let mut child = command.process_group(group.id.as_raw_nonzero().get()).spawn()?;
    match timeout(limit, child.wait()).await.map_err(|_| Failure::Timeout)?? {
        status if status.success() => Ok(group.let_go()?),
        status => Err(Failure::Exit(status)),
    }
}

/// Is killed when it is dropped. Its leader waits on a pipe from us, and kills it if we die first.
struct ProcessGroup {
    /// Until it is reaped, no other process can get the group's id.
    leader: Child,
    id: Pid,
    is_let_go: bool,
}

impl ProcessGroup {
    fn new() -> io::Result<Self> {
        let mut leader = shell("read -r _; kill -s KILL 0");
        let leader = leader.stdin(Stdio::piped()).process_group(0).spawn()?;
        let id = leader.id().and_then(|id| Pid::from_raw(id as i32));
        Ok(Self { leader, id: id.expect("a child has an id until it is reaped"), is_let_go: false })
    }

    fn let_go(mut self) -> io::Result<()> {
        self.is_let_go = true;
        self.leader.start_kill()
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // Nothing waits for the end: a process that is stuck in the kernel must not hold us up.
        if !self.is_let_go {
            let _ = kill_process_group(self.id, Signal::KILL);
        }
    }
}
