//! How long the lock is surely ours.
//!
//! A session expires no sooner than its timeout after the coordinator last heard from it. So time
//! is counted from when the last confirmed request was *sent*: its answer may have been long on
//! the way. A confirmation is a write, since a server that is cut off from its majority still
//! answers reads and pings.
//!
//! | share of the timeout | what happens |
//! |---|---|
//! | 1/10 | the lock is confirmed again |
//! | 1/2 | the hold has lapsed, and the service is demoted |
//! | 3/4 | a demotion that has not finished is killed, and the service is fenced |
//!
//! The last quarter also covers a follower, which tells its leader of a client up to half a tick
//! late. A timeout is at least two ticks.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::sleep;

use super::group::{Group, Lock};
use crate::clock::uptime;
use crate::remote::is_lost_reply;

/// Timers stand still while the machine is suspended, so the clock is read at least this often.
const GLANCE: Duration = Duration::from_millis(100);

pub struct Hold<'a> {
    group: &'a Group,
    lock: &'a Lock,
    confirmed: Cell<Duration>,
}

impl<'a> Hold<'a> {
    /// `None` if the lock is not ours after all.
    pub async fn take(group: &'a Group, lock: &'a Lock) -> Option<Self> {
        let hold = Self { group, lock, confirmed: Cell::default() };
        hold.confirm().await.then_some(hold)
    }

    async fn confirm(&self) -> bool {
        loop {
            let sent = uptime();
            match self.group.confirm(self.lock).await {
                Ok(()) => {
                    self.confirmed.set(sent);
                    return true;
                }
                Err(error) if is_lost_reply(&error) => {}
                Err(_) => return false,
            }
        }
    }

    /// Confirms the lock again and again, and returns if it turns out to be lost.
    pub async fn keep(&self) {
        loop {
            self.until(self.group.session_timeout() / 10).await;
            if !self.confirm().await {
                return;
            }
        }
    }

    pub fn has_lapsed(&self) -> bool {
        self.age() >= self.group.session_timeout() / 2
    }

    pub async fn lapse(&self) {
        self.until(self.group.session_timeout() / 2).await;
    }

    /// What a demotion gets at the least.
    pub fn grace(&self) -> Duration {
        self.group.session_timeout() / 4
    }

    /// Returns when a demotion can be waited for no longer.
    pub async fn last_call(&self) {
        self.until(self.group.session_timeout() - self.grace()).await;
    }

    async fn until(&self, age: Duration) {
        while let Some(left) = age.checked_sub(self.age()) {
            sleep(left.min(GLANCE)).await;
        }
    }

    fn age(&self) -> Duration {
        uptime().saturating_sub(self.confirmed.get())
    }
}
