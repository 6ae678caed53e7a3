//! What a server that was started as a standby keeps, whichever of the two is the active.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use treering_format::standby::Fence;
use treering_store::log::disk::Bell;

use super::follower::{Delivery, Follower};
use super::home::Home;
use super::promotion::Promoting;
use super::source::{self, Source};
use super::{Lag, StandbyError, clerk, spawn};
use crate::client::Service;
use crate::station::Station;
use crate::{Config, Error, Place, Result};

/// How many deliveries may wait for the loop.
pub(super) const DELIVERIES_AHEAD: usize = 4;
/// How often the same trouble with a source is spoken of.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Pair {
    pub home: Home,
    pub place: Place,
    pub source: Arc<dyn Source>,
    bell: Bell,
    /// `None` while it is the active.
    pub deliveries: Option<Receiver<Delivery>>,
    pub promoting: Option<Promoting>,
    pub lag: Lag,
    pub complaint: Option<(String, Instant)>,
}

impl Pair {
    pub fn new(place: Place, config: &Config, bell: &Bell) -> Result<Self> {
        let source = source::open(&place, config)
            .map_err(|cause| Error::Source { place: place.clone(), cause: cause.into() })?;
        let (home, bell, lag) = (Home::lock(config)?, bell.clone(), Lag::new(Instant::now()));
        Ok(Self {
            home,
            place,
            source,
            bell,
            deliveries: None,
            promoting: None,
            lag,
            complaint: None,
        })
    }

    pub fn open(&mut self, config: &Config) -> Result<Option<Station>> {
        let Some(mut keeper) = self.home.open()? else { return Ok(None) };
        // Its snapshots are the clerk's to start.
        keeper
            .engine
            .hold_snapshots(Some(Instant::now() + clerk::VALID_TICKS * config.timing.tick));
        let service = match self.home.own.fence()? {
            // Its last entries may never have been acknowledged. Its successor will tell.
            Some(Fence::Deposed { .. }) => Service::Closed,
            _ => Service::Standby,
        };
        Ok(Some(Station::new(config.clone(), keeper, service)))
    }

    pub fn follow(&mut self, station: Option<&Station>) -> Result<()> {
        self.lag = Lag::new(Instant::now());
        self.send_follower(station, |follower| follower.follow())
    }

    /// Has a new follower do `errand`. The last one stops at its next delivery, even if it is stuck
    /// on its source until then. `station` must have been drained.
    pub fn send_follower(
        &mut self,
        station: Option<&Station>,
        errand: impl FnOnce(Follower<'_>) + Send + 'static,
    ) -> Result<()> {
        let (sender, deliveries) = sync_channel(DELIVERIES_AHEAD);
        let copy =
            (self.home.own.clone(), station.map(|station| station.keeper.engine.applied().index));
        let (source, bell) = (self.source.clone(), self.bell.clone());
        let deliver = move |delivery| {
            sender.send(delivery).map(|()| bell.ring()).map_err(|_| StandbyError::Stopping)
        };
        self.deliveries = Some(deliveries);
        Ok(spawn("follower", || errand(Follower::new(copy, source, deliver)))?)
    }

    pub fn complain(&mut self, error: &StandbyError, now: Instant) {
        self.lag.note_trouble();
        let text = error.to_string();
        if self
            .complaint
            .as_ref()
            .is_none_or(|(last, at)| *last != text || *at + COMPLAINT_INTERVAL < now)
        {
            tracing::warn!("waiting for {}: {text}", self.place);
            self.complaint = Some((text, now));
        }
    }
}
