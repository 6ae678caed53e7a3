//! How a standby becomes the active.
//!
//! 1. Its own fence records a claim, so that it can go on after a crash.
//! 2. The follower raises the source's fence with that claim, and then delivers the rest of its log.
//! 3. Once that is durable here, its own fence is lifted.
//! 4. Every session and lease gets its whole time, the zxid leaps, and writes are taken.

use std::time::{Duration, Instant};

use super::StandbyError;
use super::duty::{Duty, open_as_active};
use super::follower::Bid;
use super::pair::Pair;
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
}

impl Duty {
    pub(super) fn begin_promotion(&mut self, is_forced: bool, outcome: Outcome) -> Result<()> {
        let Some(pair) = self.pair.as_mut().filter(|pair| pair.deliveries.is_some()) else {
            // It may have been fenced a moment ago, and must not say that it is active then.
            if let Some(station) = &mut self.station
                && let Err(error) = station.keeper.engine.heed_fence(true, station.instant())
            {
                self.reopen_if_fenced(error.into())?;
                return self.begin_promotion(is_forced, outcome);
            }
            let _ = outcome.send(Ok("it is the active already".into()));
            return Ok(());
        };
        if let Some(promoting) =
            pair.promoting.as_mut().filter(|begun| begun.is_forced >= is_forced)
        {
            promoting.outcomes.push(outcome);
            return Ok(());
        }
        self.station.as_mut().map(Station::drain).transpose()?;
        let claim = pair.home.claim()?.unwrap_or_else(|| pair.home.own.draw_number());
        let mut outcomes = pair.promoting.take().map_or(Vec::new(), |unforced| unforced.outcomes);
        outcomes.push(outcome);
        pair.promoting = Some(Promoting { claim, is_forced, heard_at: Instant::now(), outcomes });
        let bid =
            Bid { claim, is_forced, was_active: pair.home.promotion_over(&pair.place)?.is_some() };
        pair.send_follower(self.station.as_ref(), move |follower| follower.take_over(bid))
    }

    /// Returns when to check again.
    pub(super) fn check_on_promotion(&mut self, now: Instant) -> Result<Option<Instant>> {
        let promoting = self.pair.as_ref().and_then(|pair| pair.promoting.as_ref());
        let deadline = promoting.map(|promoting| promoting.heard_at + SILENCE);
        if deadline.is_some_and(|deadline| deadline <= now) {
            self.fail_promotion(StandbyError::Unanswered("answer"))?;
        }
        Ok(deadline)
    }

    pub(super) fn finish_promotion(&mut self, has_claimed: bool) -> Result<()> {
        let (Some(pair), Some(station)) = (&mut self.pair, &mut self.station) else {
            return Ok(());
        };
        station.drain()?;
        pair.home.record_promotion(&pair.place, true)?;
        if has_claimed {
            pair.home.lift_fence()?;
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

    pub(super) fn fail_promotion(&mut self, cause: StandbyError) -> Result<()> {
        let Some(pair) = &mut self.pair else { return Ok(()) };
        self.station.as_mut().map(Station::drain).transpose()?;
        let zxid = self.station.as_ref().map(|station| station.keeper.tree().zxid());
        let is_forced = pair.promoting.as_ref().is_some_and(|promoting| promoting.is_forced);
        if zxid.is_some() && is_forced && cause.yields_to_force() {
            tracing::warn!("promoting by force, without {}: {cause}", pair.place);
            return self.force_promotion();
        }
        let (from, lag) = (pair.place.clone(), pair.lag.since_level(Instant::now()));
        let error = StandbyError::NotPromoted { from, cause: cause.into(), zxid, lag };
        pair.end_promotion(Err(error));
        pair.follow(self.station.as_ref())
    }

    /// Clients may have seen writes that it lacks, so it starts a new history, as a restore does.
    fn force_promotion(&mut self) -> Result<()> {
        let Some(pair) = &mut self.pair else { return Ok(()) };
        self.station = None;
        pair.home.record_promotion(&pair.place, true)?;
        let restored = pair.home.break_away().map_err(Error::Forced)?;
        let (until, sessions) = (restored.until, restored.sessions);
        drop(restored);
        self.take_up(Some(open_as_active(&self.config)?));
        self.announce(format!(
            "it is the active of a new history. Any write after zxid {until:#x} is lost, and {sessions} sessions were ended"
        ));
        Ok(())
    }

    fn announce(&mut self, outcome: String) {
        let Some(pair) = &mut self.pair else { return };
        pair.deliveries = None;
        pair.end_promotion(Ok(outcome));
    }
}
