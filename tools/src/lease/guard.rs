//! A process that kills a command in time, even if the one that renews its lease is itself killed
//! or stopped.
//!
//! It reads orders, each a line with a process group and a deadline. It kills the group when the
//! latest deadline passes, or when the orders end.

use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::clock::uptime;
use crate::error::Result;

/// A wait does not count the time for which the machine sleeps, so none is longer than this.
const LONGEST_WAIT: Duration = Duration::from_millis(50);

/// Dropping it dismisses the guard.
pub struct Guard(Child);

impl Guard {
    /// It gets a process group of its own, so that the terminal's signals pass it by.
    pub fn post() -> io::Result<Self> {
        // This is the running program even if its file has been replaced.
        let mut guard = Command::new("/proc/self/exe");
        guard.arg0("treering").args(["lease", "guard"]).process_group(0);
        guard.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().map(Self)
    }

    /// Has `group` killed at the [`uptime`] `deadline`, and no longer at any earlier one.
    pub fn order(&mut self, group: Pid, deadline: Duration) -> io::Result<()> {
        let order = format!("{} {}\n", group.as_raw_nonzero(), deadline.as_millis());
        self.0.stdin.as_ref().ok_or(io::ErrorKind::BrokenPipe)?.write_all(order.as_bytes())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub fn stand_guard() -> Result {
    let (sender, orders) = mpsc::channel();
    thread::spawn(move || {
        let mut orders = io::stdin().lock().lines().map_while(|line| parse(&line.ok()?));
        orders.try_for_each(|order| sender.send(order))
    });
    let Ok((group, mut deadline)) = orders.recv() else { return Ok(()) };
    loop {
        match orders.recv_timeout(deadline.saturating_sub(uptime()).min(LONGEST_WAIT)) {
            Ok((_, later)) => deadline = later,
            Err(RecvTimeoutError::Timeout) if uptime() < deadline => {}
            Err(_) => break,
        }
    }
    // It may have ended by itself.
    let _ = kill_process_group(group, Signal::KILL);
    Ok(())
}

/// To `kill`, the group 1 means every process.
fn parse(order: &str) -> Option<(Pid, Duration)> {
    let (group, deadline) = order.split_once(' ')?;
    let group = Pid::from_raw(group.parse().ok().filter(|&group| group > 1)?)?;
    Some((group, Duration::from_millis(deadline.parse().ok()?)))
}
