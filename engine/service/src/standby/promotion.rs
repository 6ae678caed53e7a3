//! How a standby becomes the active, and a standby again.
//!
//! 1. Its own fence records a claim, so that it can go on after a crash.
//! 2. The follower raises the source's fence with that claim, and then delivers the rest of its log.
//! 3. Once that is durable here, its own fence is lifted.
//! 4. Every session and lease gets its whole time, the zxid leaps, and writes are taken.

use std::time::{Duration, Instant};

use super::StandbyError;
use super::follower::Bid;
use super::pair::Pair;
use super::seat::Seat;
use super::source::PATIENCE;
use crate::client::Service;
use crate::intercom::Outcome;
use crate::station::Station;
use crate::{Error, Result};

/// A shared directory can hang for ever, so a follower that delivers nothing for this long has failed.
const SILENCE: Duration = PATIENCE.saturating_mul(3);

pub(super) struct Promoting {
    claim: u64,
    is_forced: bool,
    heard_at: Instant,
    outcomes: Vec<Outcome>,
}

impl Promoting {
    /// Returns the claim.
    pub fn note_progress(&mut self, now: Instant) -> u64 {
        self.heard_at = now;
        self.claim
    }
}

impl Pair {
    /// Tells those who asked for a promotion how it ended, if one is under way.
    pub fn end_promotion(&mut self, outcome: Result<String, StandbyError>) {
        let Some(Promoting { outcomes, .. }) = self.promoting.take() else { return };
        match &outcome {
            Ok(how) => tracing::info!(role = "active", "promoted: {how}"),
            Err(error) => tracing::warn!(%error, "the promotion failed"),
        }
        let outcome = outcome.map_err(|error| error.to_string());
        outcomes.into_iter().for_each(|asker| _ = asker.send(outcome.clone()));
    }

    pub fn begin_promotion(
        &mut self,
        seat: &mut Seat,
        is_forced: bool,
        outcome: Outcome,
    ) -> Result<()> {
        // It may have been fenced a moment ago, and must not say that it is active then.
        seat.heed_fence().or_else(|error| self.follow_if_fenced(seat, error))?;
        if !self.is_following() {
            let _ = outcome.send(Ok("it is the active already".into()));
            return Ok(());
        }
        if let Some(promoting) =
            self.promoting.as_mut().filter(|begun| begun.is_forced >= is_forced)
        {
            promoting.outcomes.push(outcome);
            return Ok(());
        }
        seat.drain()?;
        let claim = self.home.claim()?.unwrap_or_else(|| self.home.own.draw_number());
        let mut outcomes = self.promoting.take().map_or(Vec::new(), |unforced| unforced.outcomes);
        outcomes.push(outcome);
        self.promoting = Some(Promoting { claim, is_forced, heard_at: Instant::now(), outcomes });
        let was_active = self.home.promotion_over(&self.place)?.is_some();
        let bid = Bid { claim, is_forced, was_active };
        self.send_follower(seat, move |follower| follower.take_over(bid))
    }

    /// Returns when to check again.
    pub fn check_on_promotion(&mut self, seat: &mut Seat, now: Instant) -> Result<Option<Instant>> {
        let deadline = self.promoting.as_ref().map(|promoting| promoting.heard_at + SILENCE);
        if deadline.is_some_and(|deadline| deadline <= now) {
            self.fail_promotion(seat, StandbyError::Unanswered("answer"))?;
        }
        Ok(deadline)
    }

    pub fn finish_promotion(&mut self, station: &mut Station, has_claimed: bool) -> Result<()> {
        station.drain()?;
        self.home.record_promotion(&self.place, true)?;
        if has_claimed {
            self.home.lift_fence()?;
        }
        let (now, taken) = (station.now(), station.keeper.tree().zxid());
        station.keeper.engine.heed_fence(true, now.instant)?;
        station.keeper.engine.hold_snapshots(None);
        station.keeper.lead(now)?;
        station.clients.set_service(Service::Standalone);
        station.clients.stats.lag = None;
        station.drain()?;
        self.announce(format!("it is the active, with every write up to zxid {taken:#x}"));
        Ok(())
    }

    pub fn fail_promotion(&mut self, seat: &mut Seat, cause: StandbyError) -> Result<()> {
        seat.drain()?;
        let zxid = seat.station.as_ref().map(|station| station.keeper.tree().zxid());
        let is_forced = self.promoting.as_ref().is_some_and(|promoting| promoting.is_forced);
        if zxid.is_some() && is_forced && cause.yields_to_force() {
            tracing::warn!("promoting by force, without {}: {cause}", self.place);
            return self.force_promotion(seat);
        }
        let (from, lag) = (self.place.clone(), self.lag.since_level(Instant::now()));
        self.end_promotion(Err(StandbyError::NotPromoted { from, cause: cause.into(), zxid, lag }));
        self.follow(seat)
    }

    /// Clients may have seen writes that it lacks, so it starts a new history, as a restore does.
    fn force_promotion(&mut self, seat: &mut Seat) -> Result<()> {
        seat.station = None;
        self.home.record_promotion(&self.place, true)?;
        let restored = self.home.break_away().map_err(Error::Forced)?;
        let (until, sessions) = (restored.until, restored.sessions);
        drop(restored);
        seat.open_as_active(&self.home.config)?;
        self.announce(format!(
            "it is the active of a new history. Any write after zxid {until:#x} is lost, and {sessions} sessions were ended"
        ));
        Ok(())
    }

    fn announce(&mut self, outcome: String) {
        self.deliveries = None;
        self.end_promotion(Ok(outcome));
    }

    /// Finishes the writes that have begun, calls off any promotion, and follows.
    pub fn demote(&mut self, seat: &mut Seat) -> Result<String> {
        seat.step_down(Service::Standby).or_else(|error| self.follow_if_fenced(seat, error))?;
        if !self.is_following() || self.promoting.is_some() {
            self.end_promotion(Err(StandbyError::CalledOff));
            if !self.is_following()
                && let Err(error) = self.home.record_promotion(&self.place, false)
            {
                // A full disk is a reason to step down, and a fence does not need the record.
                tracing::warn!("a restart will undo this demotion: {error}");
            }
            seat.drain()?;
            self.follow(seat)?;
        }
        Ok(format!("it is a standby of {}", self.place))
    }
}
