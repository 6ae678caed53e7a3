//! What a standalone server's loop does besides its turns: it takes orders and, as a standby, deliveries.

use std::sync::mpsc::Receiver;
use std::time::Instant;

use treering_format::standby::{Message, Parcel};
use treering_store::log::Error as LogError;
use treering_store::log::disk::Bell;
use treering_store::tree::Keeper;

use super::directory::SharedDirectory;
use super::follower::Delivery;
use super::pair::{DELIVERIES_AHEAD, Pair};
use super::routes::{self, Host};
use super::{StandbyError, clerk, desk, source};
use crate::admin::Admin;
use crate::client::Service;
use crate::intercom::{Intercom, Order};
use crate::station::Station;
use crate::{Config, Error, Place, Result};

pub(crate) struct Duty {
    /// `None` only for a standby that has no data.
    pub station: Option<Station>,
    /// The bell of a store that has been opened since this was last taken.
    pub new_bell: Option<Bell>,
    pub admin: Admin,
    pub(super) config: Config,
    /// `None` for a server that was not started as a standby.
    pub(super) pair: Option<Pair>,
    orders: Receiver<Order>,
    _desk: desk::Open,
}

impl Duty {
    /// Recovers the store. `bell` must wake the loop.
    pub fn start(config: Config, bell: Bell) -> Result<Self> {
        let mut pair =
            config.standby.of.clone().map(|of| Pair::new(of, &config, &bell)).transpose()?;
        let station = match &mut pair {
            Some(pair)
                if !pair.home.promotion_over(&pair.place)?.is_some_and(|last| last.is_active) =>
            {
                let station = pair.open(&config)?;
                pair.follow(station.as_ref())?;
                station
            }
            _ => Some(open_as_active(&config)?),
        };
        let ((intercom, orders), desk_bell) = (Intercom::new(bell), Bell::new()?);
        let own =
            SharedDirectory::new(&config.data_dir, &config.store).with_desk(desk_bell.clone());
        let desk = desk::open(own.clone(), intercom.clone(), desk_bell)?;
        if let Some(Pair { source, .. }) = &pair {
            clerk::start(&config, own.clone(), source.clone(), intercom.clone())?;
        }
        let host = Host { own, intercom };
        let commands = pair.is_some().then(|| routes::for_commands(host.clone()));
        let on_port = routes::for_readers(&config).merge(routes::for_standbys(host.clone()));
        let admin = Admin::start(&config, host.intercom, on_port, commands)?;
        let mut duty =
            Self { station: None, new_bell: None, admin, config, pair, orders, _desk: desk };
        duty.take_up(station);
        Ok(duty)
    }

    /// Where it copies from, unless it is the active.
    pub fn source(&self) -> Option<&Place> {
        self.pair.as_ref().filter(|pair| pair.deliveries.is_some()).map(|pair| &pair.place)
    }

    /// Attends to what has come, and has `turn` take the station's turn. Returns when more is due.
    #[inline]
    pub fn turn(
        &mut self,
        turn: impl FnOnce(&mut Station) -> Result<Option<Instant>>,
    ) -> Result<Option<Instant>> {
        let turned = self.attend().and_then(|own| {
            let station = self.station.as_mut().map_or(Ok(None), turn)?;
            Ok(own.into_iter().chain(station).min())
        });
        turned.or_else(|error| self.reopen_if_fenced(error).map(|()| Some(Instant::now())))
    }

    #[inline]
    fn attend(&mut self) -> Result<Option<Instant>> {
        while let Ok(order) = self.orders.try_recv() {
            match order {
                Order::Call(job) => _ = self.station.as_mut().map(job),
                Order::Promote { is_forced, outcome } => {
                    self.begin_promotion(is_forced, outcome)?
                }
                Order::Demote(outcome) => {
                    let demoted = self
                        .demote()
                        .or_else(|error| self.reopen_if_fenced(error).and_then(|()| self.demote()));
                    let _ = outcome.send(Ok(demoted?));
                }
            }
        }
        if self.source().is_none() { Ok(None) } else { self.take_deliveries() }
    }

    fn take_deliveries(&mut self) -> Result<Option<Instant>> {
        let now = Instant::now();
        for _ in 0..DELIVERIES_AHEAD {
            let Some(pair) = &mut self.pair else { break };
            if let Some(Station { keeper, clients, .. }) = &mut self.station {
                clients.stats.lag = pair.deliveries.is_some().then_some(pair.lag);
                // Its own clients' sessions are nobody else's concern.
                keeper.take_heard();
                match keeper.engine.check_room() {
                    Ok(()) if !keeper.engine.is_backlogged() => {}
                    Err(full) if pair.promoting.is_some() => {
                        return self.fail_promotion(full.into()).map(|()| Some(now));
                    }
                    _ => return Ok(Some(now + source::HEARTBEAT)),
                }
            }
            match pair.deliveries.as_ref().and_then(|deliveries| deliveries.try_recv().ok()) {
                Some(delivery) => self.take(delivery, now)?,
                None => return self.check_on_promotion(now),
            }
        }
        Ok(Some(now))
    }

    fn take(&mut self, delivery: Delivery, now: Instant) -> Result<()> {
        let Some(pair) = &mut self.pair else { return Ok(()) };
        let claim = pair.promoting.as_mut().map(|promoting| promoting.note_progress(now));
        match (delivery, &mut self.station) {
            (Delivery::Entries(parcel), Some(station)) => {
                pair.lag.note_parcel(copy(&parcel, &mut station.keeper)?, now)
            }
            (Delivery::Matched(identity, answer), Some(station)) => {
                pair.home.become_copy(identity, claim)?;
                station.clients.set_service(Service::Standby);
                if claim.is_none() {
                    tracing::info!(role = "standby", source = %pair.place, zxid = station.keeper.tree().zxid(), "following the active");
                }
                (pair.complaint, _) = (None, answer.send(()));
            }
            (Delivery::Snapshot(snapshot), station) => {
                *station = None;
                pair.home.start_over(snapshot)?;
                let station = pair
                    .open(&self.config)?
                    .ok_or_else(|| Error::FilesGone(self.config.data_dir.clone()))?;
                pair.promoting.as_mut().map(|promoting| promoting.note_progress(Instant::now()));
                self.take_up(Some(station));
            }
            (Delivery::Trouble(error), _) => pair.complain(&error, now),
            (Delivery::Failed(cause), _) if claim.is_some() => self.fail_promotion(cause)?,
            (Delivery::Failed(cause), _) => {
                return Err(Error::Source { place: pair.place.clone(), cause: cause.into() });
            }
            (Delivery::Succeeded { has_claimed }, _) => self.finish_promotion(has_claimed)?,
            (Delivery::Busy, _) | (_, None) => {}
        }
        Ok(())
    }

    /// Finishes the writes that have begun, and takes no more.
    fn demote(&mut self) -> Result<String> {
        if let Some(station) = &mut self.station
            && station.clients.service() == Service::Standalone
        {
            station.drain()?;
            station.keeper.follow();
            station.keeper.engine.heed_fence(false, station.instant())?;
            station
                .clients
                .set_service(self.pair.as_ref().map_or(Service::Closed, |_| Service::Standby));
            tracing::info!(zxid = station.keeper.tree().zxid(), "stepped down");
        }
        let Some(pair) = &mut self.pair else {
            tracing::warn!(
                "a standby is taking over; stop this server, or start it again with --standby-of"
            );
            return Ok("it takes no more clients".into());
        };
        if pair.deliveries.is_none() || pair.promoting.is_some() {
            pair.end_promotion(Err(StandbyError::CalledOff));
            if pair.deliveries.is_none()
                && let Err(error) = pair.home.record_promotion(&pair.place, false)
            {
                // A full disk is a reason to step down, and a fence does not need the record.
                tracing::warn!("a restart will undo this demotion: {error}");
            }
            self.station.as_mut().map(Station::drain).transpose()?;
            pair.follow(self.station.as_ref())?;
        }
        Ok(format!("it is a standby of {}", pair.place))
    }

    /// A fence has closed the log. That ends the server only if it has no source to follow.
    pub(super) fn reopen_if_fenced(&mut self, error: Error) -> Result<()> {
        let is_fenced =
            matches!(error, Error::Store(treering_store::Error::Log(LogError::Fenced(_))));
        let Some(pair) = self.pair.as_mut().filter(|_| is_fenced) else { return Err(error) };
        tracing::warn!(
            role = "standby", source = %pair.place, "a standby has taken over, so this server now follows it"
        );
        self.station = None;
        pair.end_promotion(Err(StandbyError::Overtaken));
        let station = pair.open(&self.config)?;
        pair.follow(station.as_ref())?;
        self.take_up(station);
        Ok(())
    }

    pub(super) fn take_up(&mut self, station: Option<Station>) {
        self.new_bell = station.as_ref().map(|station| station.keeper.engine.bell().clone());
        self.station = station;
    }
}

pub(super) fn open_as_active(config: &Config) -> Result<Station> {
    let keeper = Keeper::open(&config.data_dir, config.store.clone(), config.timing.clone())?;
    Ok(Station::new(config.clone(), keeper, Service::Standalone))
}

/// Logs the entries of an encoded parcel, and says whether the source had no more.
pub(super) fn copy(parcel: &[u8], keeper: &mut Keeper) -> treering_store::Result<bool> {
    let Parcel { is_all, entries, .. } = Parcel::decode(parcel).map_err(LogError::Misuse)?;
    entries.into_iter().try_for_each(|entry| keeper.engine.copy(entry.data))?;
    Ok(is_all)
}
