//! From winning the lock to giving it up.
//!
//! Invariant: a service that may be active is named by the breadcrumb, or has been fenced. So the
//! breadcrumb is written before become-active runs, is overwritten only after a fence, and is
//! removed only when a healthy service has been seen to step down.

use std::fmt;
use std::future::pending;

use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::command::Failure;
use super::group::{self, Group, Lock};
use super::hold::Hold;
use super::record::Record;
use super::service::{Health, Role, Service};
use crate::remote::Watch;

/// Why a reign ends.
pub enum End {
    Stopped,
    HandedOver(String),
    Unhealthy,
    LostTouch,
    LostLock,
    Refused(zookeeper_client::Error),
    UnreadableBreadcrumb,
    FenceFailed(Failure),
    ActivationFailed(Failure),
}

impl End {
    /// Whether standing again at once would most likely end the same way.
    pub fn calls_for_backoff(&self) -> bool {
        use End::*;
        matches!(self, Refused(_) | UnreadableBreadcrumb | FenceFailed(_) | ActivationFailed(_))
    }
}

impl fmt::Display for End {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stopped => write!(out, "the controller is stopping"),
            Self::HandedOver(heir) => write!(out, "{heir} is taking over"),
            Self::Unhealthy => write!(out, "the service is not known to be healthy"),
            Self::LostTouch => write!(out, "the coordinator has not confirmed the lock in time"),
            Self::LostLock => write!(out, "the lock is lost"),
            Self::Refused(error) => write!(out, "a request to the coordinator failed: {error}"),
            Self::UnreadableBreadcrumb => write!(
                out,
                "the breadcrumb does not say whom to fence. Remove it once no copy is active"
            ),
            Self::FenceFailed(failure) => write!(out, "fence {failure}"),
            Self::ActivationFailed(failure) => write!(out, "become-active {failure}"),
        }
    }
}

pub struct Reign<'a> {
    pub group: &'a Group,
    pub lock: Lock,
    pub service: &'a Service<'a>,
    pub us: &'a Record,
}

impl Reign<'_> {
    /// Returns why it ended, and whether the lock was given up in good order. If it was not, the
    /// session must be closed.
    pub async fn run(&self, changes: &mut Watch, stop: impl Future) -> (End, bool) {
        let patience = self.group.session_timeout() / 2;
        let Ok(Some(hold)) = timeout(patience, Hold::take(self.group, &self.lock)).await else {
            return (End::LostLock, false);
        };
        // Whichever comes first drops the rest, which kills a command that is running.
        let end = tokio::select! {
            biased;
            () = hold.lapse() => End::LostTouch,
            () = hold.keep() => End::LostLock,
            _ = stop => End::Stopped,
            _ = self.service.health_that(|health| health != Health::Healthy) => End::Unhealthy,
            end = self.serve(&hold, changes) => end.unwrap_or_else(End::Refused),
        };
        let is_clean = self.step_down(&hold, &end).await;
        let is_at_large = self.service.role() != Role::Standby;
        let release =
            timeout(patience, self.group.release(&self.lock, is_clean.then_some(self.us)));
        let is_released = tokio::select! {
            biased;
            () = hold.lapse(), if is_at_large => false,
            released = release => matches!(released, Ok(Ok(true))),
        };
        // What cuts us off from the coordinator may keep the next holder's fence from us too.
        if is_at_large && !is_released {
            warn!("fencing our own service");
            let token = self.lock.token;
            if let Err(failure) = self.service.fence(&self.us.with_token(token), token).await {
                warn!("fence {failure}");
            }
        }
        (end, is_released)
    }

    async fn serve(&self, hold: &Hold<'_>, changes: &mut Watch) -> group::Result<End> {
        let Self { group, lock, service, us } = self;
        if let Some(breadcrumb) = group.view().await?.breadcrumb {
            let Some(last) = breadcrumb.record else { return Ok(End::UnreadableBreadcrumb) };
            // Our own service was made a standby before we stood.
            if !last.is_same_service(us) {
                info!("won the lock, and fencing {} at {}", last.name, last.address);
                if hold.has_lapsed() {
                    return Ok(End::LostTouch);
                }
                if let Err(failure) = service.fence(&last, lock.token).await {
                    return Ok(End::FenceFailed(failure));
                }
            }
        }
        let us = us.with_token(lock.token);
        if !group.leave_breadcrumb(lock, &us).await? {
            return Ok(End::LostLock);
        }
        // That answer may have waited out a pause of ours. Past this line, only the token helps.
        if hold.has_lapsed() {
            return Ok(End::LostTouch);
        }
        if let Err(failure) = service.become_active(lock.token).await {
            return Ok(End::ActivationFailed(failure));
        }
        group.announce(lock, &us).await?;
        info!(role = "active", token = lock.token, "the service is active");
        loop {
            let view = group.view().await?;
            if group.own_lock(&view).is_none() {
                return Ok(End::LostLock);
            }
            if let Some(heir) = view.heir().filter(|&heir| heir != us.name) {
                return Ok(End::HandedOver(heir.into()));
            }
            changes.next().await?;
        }
    }

    /// Demotes the service, and returns whether it needs no fencing.
    async fn step_down(&self, hold: &Hold<'_>, end: &End) -> bool {
        match end {
            End::Stopped | End::HandedOver(_) => info!("stepping down: {end}"),
            _ => warn!("stepping down: {end}"),
        }
        let (role, is_unhealthy) = (self.service.role(), matches!(end, End::Unhealthy));
        if role == Role::Standby {
            return !is_unhealthy;
        }
        // A healthy service may take its time for as long as the lock is kept.
        let out_of_time = async {
            sleep(hold.grace()).await;
            if !is_unhealthy {
                hold.last_call().await;
            }
        };
        let keep = async {
            hold.keep().await;
            pending().await
        };
        let demotion = tokio::select! {
            demotion = self.service.become_standby(out_of_time) => demotion,
            never = keep => never,
        };
        // An activation that did not succeed may yet reach the service.
        demotion.is_ok() && role == Role::Active && !is_unhealthy
    }
}
