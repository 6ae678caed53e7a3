//! What a standalone server's loop does besides its turns: it takes orders and, as a standby, follows.

use std::io::PipeWriter;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use treering_store::log::disk::Bell;

use super::desk;
use super::directory::SharedDirectory;
use super::pair::Pair;
use super::routes::{self, Host};
use super::seat::Seat;
use crate::admin::Admin;
use crate::client::Service;
use crate::intercom::{Intercom, Order};
use crate::station::Station;
use crate::{Config, Place, Result};

pub(crate) struct Duty {
    pub seat: Seat,
    pub admin: Admin,
    /// `None` for a server that was not started as a standby.
    pair: Option<Pair>,
    orders: Receiver<Order>,
    _desk: PipeWriter,
}

impl Duty {
    /// Recovers the store. `bell` must wake the loop.
    pub fn start(config: Config, bell: Bell) -> Result<Self> {
        let mut seat = Seat::default();
        let pair = match config.standby.of.clone() {
            Some(place) => Some(Pair::start(place, &config, bell.clone(), &mut seat)?),
            None => seat.open_as_active(&config).map(|()| None)?,
        };
        let (intercom, orders) = Intercom::new(bell);
        let own = SharedDirectory::new(&config.data_dir, &config.store);
        let desk = desk::open(own.dirs.clone(), intercom.clone())?;
        let host = Host { own, intercom };
        let commands = pair.is_some().then(|| routes::for_commands(host.clone()));
        let on_port = routes::for_readers(&config).merge(routes::for_standbys(host.clone()));
        let admin = Admin::start(&config, host.intercom, on_port, commands)?;
        Ok(Self { seat, admin, pair, orders, _desk: desk })
    }

    /// Where it copies from, unless it is the active.
    pub fn source(&self) -> Option<&Place> {
        self.pair.as_ref().filter(|pair| pair.is_following()).map(|pair| &pair.place)
    }

    /// Attends to what has come, and has `turn` take the station's turn. Returns when more is due.
    #[inline]
    pub fn turn(
        &mut self,
        turn: impl FnOnce(&mut Station) -> Result<Option<Instant>>,
    ) -> Result<Option<Instant>> {
        let Self { seat, pair, orders, .. } = self;
        let Some(pair) = pair else {
            orders.try_iter().try_for_each(|order| obey_alone(order, seat))?;
            return seat.turn(turn);
        };
        let obeyed = orders.try_iter().try_for_each(|order| obey_in_pair(order, pair, seat));
        let turned = obeyed.and_then(|()| pair.turn(seat, turn));
        turned.or_else(|error| pair.follow_if_fenced(seat, error).map(|()| Some(Instant::now())))
    }
}

fn obey_in_pair(order: Order, pair: &mut Pair, seat: &mut Seat) -> Result<()> {
    match order {
        Order::Promote { is_forced, outcome } => pair.begin_promotion(seat, is_forced, outcome),
        Order::Demote(outcome) => pair.demote(seat).map(|said| _ = outcome.send(Ok(said))),
        order => obey_alone(order, seat),
    }
}

fn obey_alone(order: Order, seat: &mut Seat) -> Result<()> {
    match order {
        Order::Call(job) => _ = seat.station.as_mut().map(job),
        Order::HeedFence => seat.heed_fence()?,
        Order::Demote(outcome) => {
            seat.step_down(Service::Closed)?;
            tracing::warn!(
                "a standby is taking over; stop this server, or start it again with --standby-of"
            );
            let _ = outcome.send(Ok("it takes no more clients".into()));
        }
        // That comes by the control socket, which only a pair has.
        Order::Promote { .. } => {}
    }
    Ok(())
}
