//! A server that was started as a standby, whichever of the two is the active, and how it follows.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Instant;

use treering_format::standby::{Fence, Parcel};
use treering_store::log::Error as LogError;
use treering_store::log::disk::Bell;
use treering_store::tree::Keeper;

use super::clerk::Clerk;
use super::follower::{Delivery, Follower};
use super::home::Home;
use super::promotion::Promoting;
use super::seat::Seat;
use super::source::{self, Source};
use super::{Lag, StandbyError};
use crate::client::Service;
use crate::complaints::Complaints;
use crate::station::Station;
use crate::threads::spawn;
use crate::{Config, Error, Place, Result};

/// How many deliveries may wait for the loop.
const DELIVERIES_AHEAD: usize = 4;

pub(super) struct Pair {
    pub home: Home,
    pub place: Place,
    source: Arc<dyn Source>,
    bell: Bell,
    clerk: Clerk,
    /// `None` while it is the active.
    pub deliveries: Option<Receiver<Delivery>>,
    pub promoting: Option<Promoting>,
    pub lag: Lag,
    complaints: Complaints,
}

impl Pair {
    /// Takes up the role that it last had towards `place`. `bell` must wake the loop.
    pub fn start(place: Place, config: &Config, bell: Bell, seat: &mut Seat) -> Result<Self> {
        let source = source::open(&place, config)
            .map_err(|cause| Error::Source { place: place.clone(), cause: cause.into() })?;
        let home = Home::lock(config)?;
        let mut pair = Self {
            clerk: Clerk::start(config, home.own.clone(), source.clone(), bell.clone())?,
            home,
            place,
            source,
            bell,
            deliveries: None,
            promoting: None,
            lag: Lag::new(Instant::now()),
            complaints: Complaints::default(),
        };
        if pair.home.promotion_over(&pair.place)?.is_some_and(|last| last.is_active) {
            seat.open_as_active(config)?;
        } else {
            pair.open(seat)?;
            pair.follow(seat)?;
        }
        Ok(pair)
    }

    pub fn is_following(&self) -> bool {
        self.deliveries.is_some()
    }

    /// Opens its store to follow, if it has one. `seat` must be empty.
    fn open(&mut self, seat: &mut Seat) -> Result<()> {
        let Some(mut keeper) = self.home.open()? else { return Ok(()) };
        self.clerk.hold(&mut keeper.engine, Instant::now());
        let service = match self.home.own.fence()? {
            // Its last entries may never have been acknowledged. Its successor will tell.
            Some(Fence::Deposed { .. }) => Service::Closed,
            _ => Service::Standby,
        };
        seat.fill(&self.home.config, keeper, service);
        Ok(())
    }

    pub fn follow(&mut self, seat: &Seat) -> Result<()> {
        self.lag = Lag::new(Instant::now());
        self.send_follower(seat, |follower| follower.follow())
    }

    /// A fence has closed the log, or else `error` is returned.
    pub fn follow_if_fenced(&mut self, seat: &mut Seat, error: Error) -> Result<()> {
        let Error::Store(treering_store::Error::Log(LogError::Fenced(_))) = error else {
            return Err(error);
        };
        tracing::warn!(
            role = "standby", source = %self.place, "a standby has taken over, so this server now follows it"
        );
        seat.station = None;
        self.end_promotion(Err(StandbyError::Overtaken));
        self.open(seat)?;
        self.follow(seat)
    }

    /// Has a new follower do `errand`. The last one stops at its next delivery, even if it is stuck
    /// on its source until then. `seat` must have been drained.
    pub fn send_follower(
        &mut self,
        seat: &Seat,
        errand: impl FnOnce(Follower<'_>) + Send + 'static,
    ) -> Result<()> {
        let (sender, deliveries) = sync_channel(DELIVERIES_AHEAD);
        let last = seat.station.as_ref().map(|station| station.keeper.engine.applied().index);
        let (own, source, bell) = (self.home.own.clone(), self.source.clone(), self.bell.clone());
        let deliver = move |delivery| {
            sender.send(delivery).map(|()| bell.ring()).map_err(|_| StandbyError::Stopping)
        };
        self.deliveries = Some(deliveries);
        Ok(spawn("follower", move || errand(Follower::new((own, last), source, deliver)))?)
    }

    /// Has `turn` take the station's turn, with a standby's work around it. Returns when more is due.
    #[inline]
    pub fn turn(
        &mut self,
        seat: &mut Seat,
        turn: impl FnOnce(&mut Station) -> Result<Option<Instant>>,
    ) -> Result<Option<Instant>> {
        if !self.is_following() {
            return seat.turn(turn);
        }
        let (deliveries, own) = (self.take_deliveries(seat)?, seat.turn(turn)?);
        let standby = seat.station.as_mut().filter(|_| self.is_following());
        let clerk = standby.and_then(|station| {
            self.clerk.attend(&mut station.keeper.engine, self.lag, Instant::now())
        });
        Ok([deliveries, own, clerk].into_iter().flatten().min())
    }

    fn take_deliveries(&mut self, seat: &mut Seat) -> Result<Option<Instant>> {
        let now = Instant::now();
        for _ in 0..DELIVERIES_AHEAD {
            let Some(deliveries) = &self.deliveries else { return Ok(None) };
            if let Some(Station { keeper, clients, .. }) = &mut seat.station {
                clients.stats.lag = Some(self.lag);
                // Its own clients' sessions are nobody else's concern.
                keeper.take_heard();
                match keeper.engine.check_room() {
                    Ok(()) if !keeper.engine.is_backlogged() => {}
                    Err(full) if self.promoting.is_some() => {
                        return self.fail_promotion(seat, full.into()).map(|()| Some(now));
                    }
                    _ => return Ok(Some(now + source::HEARTBEAT)),
                }
            }
            match deliveries.try_recv() {
                Ok(delivery) => self.take(delivery, seat, now)?,
                Err(_) => return self.check_on_promotion(seat, now),
            }
        }
        Ok(Some(now))
    }

    fn take(&mut self, delivery: Delivery, seat: &mut Seat, now: Instant) -> Result<()> {
        let claim = self.promoting.as_mut().map(|promoting| promoting.note_progress(now));
        match (delivery, &mut seat.station) {
            (Delivery::Entries(parcel), Some(station)) => {
                self.lag.note_parcel(copy(&parcel, &mut station.keeper)?, now)
            }
            (Delivery::Matched(identity, answer), Some(station)) => {
                self.home.become_copy(identity, claim)?;
                station.clients.set_service(Service::Standby);
                if claim.is_none() {
                    let zxid = station.keeper.tree().zxid();
                    tracing::info!(role = "standby", source = %self.place, zxid, "following the active");
                }
                self.complaints.forget();
                let _ = answer.send(());
            }
            (Delivery::Snapshot(snapshot), station) => {
                *station = None;
                self.home.start_over(snapshot)?;
                self.open(seat)?;
                if seat.station.is_none() {
                    return Err(Error::FilesGone(self.home.config.data_dir.clone()));
                }
                self.promoting.as_mut().map(|promoting| promoting.note_progress(Instant::now()));
            }
            (Delivery::Trouble(error), _) => {
                self.lag.note_trouble();
                self.complaints.make(format!("waiting for {}: {error}", self.place), now);
            }
            (Delivery::Failed(cause), _) if claim.is_some() => self.fail_promotion(seat, cause)?,
            (Delivery::Failed(cause), _) => {
                return Err(Error::Source { place: self.place.clone(), cause: cause.into() });
            }
            (Delivery::Succeeded { has_claimed }, Some(station)) => {
                self.finish_promotion(station, has_claimed)?
            }
            (Delivery::Busy, _) | (_, None) => {}
        }
        Ok(())
    }
}

/// Logs the entries of an encoded parcel, and says whether the source had no more.
pub(super) fn copy(parcel: &[u8], keeper: &mut Keeper) -> treering_store::Result<bool> {
    let Parcel { is_all, entries, .. } = Parcel::decode(parcel).map_err(LogError::Misuse)?;
    entries.into_iter().try_for_each(|entry| keeper.engine.copy(entry.data))?;
    Ok(is_all)
}
