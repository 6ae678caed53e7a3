//! A follower's part in a promotion: it fences the source, and fetches the rest of its log.

use std::time::{Duration, Instant};

use treering_format::standby::{Description, Fence, Lookup};

use super::{Delivery, Follower};
use crate::standby::source::{Extent, PATIENCE};
use crate::standby::{Result, StandbyError};

/// A source that is not quite paused may still purge under us.
const ATTEMPTS: usize = 3;
const PARTNER_POLL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub(crate) struct Bid {
    /// What its fence in the source is, or will be, signed with.
    pub claim: u64,
    pub is_forced: bool,
    /// Whether it once took over from this source, and has had no fence since.
    pub was_active: bool,
}

impl Follower<'_> {
    pub fn take_over(mut self, bid: Bid) {
        let outcome = match self.is_rightful_already(bid) {
            Ok(true) => Ok(false),
            Ok(false) => self.succeed(bid.claim).map(|()| true),
            Err(error) => Err(error),
        };
        let outcome = outcome.map_err(|error| match bid.is_forced && error.yields_to_force() {
            true => self
                .salvage(bid.claim)
                .err()
                .filter(|later| !later.yields_to_force())
                .unwrap_or(error),
            false => error,
        });
        let succeeded = |has_claimed| Delivery::Succeeded { has_claimed };
        let _ = (self.deliver)(outcome.map_or_else(Delivery::Failed, succeeded));
    }

    /// A directory with no fence is the active's, or a copy of that which has yet to learn so. Its
    /// own record tells which, or else the source does, by being a standby of it.
    fn is_rightful_already(&self, bid: Bid) -> Result<bool> {
        let (Some(last), None) = (self.last, self.own.fence()?) else { return Ok(false) };
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.source.describe() {
                Ok(found @ Description { fence: Some(Fence::Standby { .. }), .. }) => {
                    self.check_identity(&found)?;
                    return match self.source.look_up(last + 1)? {
                        Lookup::PastTheEnd => Ok(true),
                        _ => Err(StandbyError::Ahead),
                    };
                }
                _ if bid.was_active => return Ok(true),
                Ok(_) => return Ok(false),
                // The two of a new pair are started together.
                Err(_) if Instant::now() < deadline => std::thread::sleep(PARTNER_POLL),
                Err(error) => return Err(error),
            }
        }
    }

    fn succeed(&mut self, claim: u64) -> Result<()> {
        let found = self.source.describe()?;
        if !is_claimed(&found, claim)? {
            self.approach(&found)?;
            self.claim(claim)?;
        }
        let mut attempts = 1..;
        while let Err(error) = self.fetch_the_rest() {
            if error.is_final() || attempts.next() == Some(ATTEMPTS) {
                return Err(error);
            }
        }
        // Without it, the old active may start again from a snapshot when it need not.
        if let Err(error) = self.source.cut(claim, self.last.unwrap_or(0)) {
            tracing::warn!("could not tell the old active where its log was cut: {error}");
        }
        Ok(())
    }

    /// Before a promotion by force: fences the source and takes what it has, as far as that can be done.
    fn salvage(&mut self, claim: u64) -> Result<()> {
        let found = self.source.describe()?;
        self.check_identity(&found)?;
        match found.fence {
            None => self.claim(claim)?,
            Some(fence) if fence.is_by(claim) => {}
            // It may be ours, from a try that was cut short.
            Some(Fence::BLANK)
                if matches!(self.own.fence()?, Some(Fence::Standby { claim: Some(_), .. })) => {}
            Some(_) if self.own.fence()?.is_none() => return Ok(()),
            // Whoever took over from it, or is about to, has not been fenced.
            Some(_) => return Err(StandbyError::Taken),
        }
        if self.can_go_on()? {
            self.fetch(Extent::Recovered, |parcel| parcel.is_all)
        } else {
            Ok(())
        }
    }

    fn claim(&self, claim: u64) -> Result<()> {
        self.source.claim(claim).or_else(|error| match self.source.describe() {
            // The answer was lost, or a rival came first and may not have signed yet.
            Ok(found) if is_claimed(&found, claim)? => Ok(()),
            Ok(Description { fence: Some(Fence::BLANK), .. }) => Err(StandbyError::Taken),
            _ => Err(error),
        })
    }

    fn fetch_the_rest(&mut self) -> Result<()> {
        let found = self.source.describe()?;
        self.check_identity(&found)?;
        // Only entries before its oldest snapshot can have been purged.
        let may_be_purged = |last| found.snapshots.first().is_some_and(|&oldest| last < oldest);
        match self.last {
            Some(last) if !may_be_purged(last) || !self.is_purged(last + 1)? => {}
            _ => self.start_over(&found)?,
        }
        self.fetch(Extent::Recovered, |parcel| parcel.is_all)
    }
}

/// Whether `claim` has fenced the source. It is an error if another has.
fn is_claimed(found: &Description, claim: u64) -> Result<bool> {
    match found.fence {
        Some(fence) if fence.is_by(claim) => Ok(true),
        None | Some(Fence::BLANK | Fence::Standby { .. }) => Ok(false),
        Some(Fence::Deposed { .. }) => Err(StandbyError::Taken),
    }
}
