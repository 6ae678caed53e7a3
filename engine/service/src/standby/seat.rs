//! The place of a standalone server's store, which a standby may empty and fill again.

use std::time::Instant;

use treering_store::log::disk::Bell;
use treering_store::tree::Keeper;

use crate::client::Service;
use crate::station::Station;
use crate::{Config, Result};

#[derive(Default)]
pub(crate) struct Seat {
    /// `None` only for a standby that has no data.
    pub station: Option<Station>,
    /// The bell of a store that has been opened since this was last taken.
    pub new_bell: Option<Bell>,
}

impl Seat {
    /// The last store must have been closed.
    pub(super) fn fill(&mut self, config: &Config, keeper: Keeper, service: Service) {
        self.new_bell = Some(keeper.engine.bell().clone());
        self.station = Some(Station::new(config.clone(), keeper, service));
    }

    pub(super) fn open_as_active(&mut self, config: &Config) -> Result<()> {
        let keeper = Keeper::open(&config.data_dir, config.store.clone(), config.timing.clone())?;
        self.fill(config, keeper, Service::Standalone);
        Ok(())
    }

    /// Has `turn` take the station's turn, if there is one.
    #[inline]
    pub(super) fn turn(
        &mut self,
        turn: impl FnOnce(&mut Station) -> Result<Option<Instant>>,
    ) -> Result<Option<Instant>> {
        self.station.as_mut().map_or(Ok(None), turn)
    }

    pub(super) fn drain(&mut self) -> Result<()> {
        self.station.as_mut().map_or(Ok(()), Station::drain)
    }

    fn active(&mut self) -> Option<&mut Station> {
        self.station.as_mut().filter(|station| station.clients.service() == Service::Standalone)
    }

    /// Fails if it takes writes and has been fenced, however lately it looked.
    pub(super) fn heed_fence(&mut self) -> Result<()> {
        let Some(station) = self.active() else { return Ok(()) };
        Ok(station.keeper.engine.heed_fence(true, station.instant())?)
    }

    /// Finishes the writes that have begun, and takes no more.
    pub(super) fn step_down(&mut self, to: Service) -> Result<()> {
        let Some(station) = self.active() else { return Ok(()) };
        station.drain()?;
        station.keeper.follow();
        station.keeper.engine.heed_fence(false, station.instant())?;
        station.clients.set_service(to);
        tracing::info!(zxid = station.keeper.tree().zxid(), "stepped down");
        Ok(())
    }
}
