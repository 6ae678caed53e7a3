//! What a member's tasks share. They all run on one thread, and none holds the state while it waits.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use openraft::storage::IOFlushed;
use tokio::sync::Notify;
use treering_format::quorum::MemberId;
use treering_store::Engine;
use treering_store::tree::{Now, Tree};

use super::types::Types;
use crate::client::{Clients, Service};
use crate::station::Station;
use crate::{Error, Result};

/// All follow from `tickTime`.
#[derive(Clone, Copy)]
pub(super) struct Times {
    /// A member that has not heard from the majority for this long drops its clients. The shortest
    /// session is twice that by default, so they know before a new leader can expire them.
    pub tick: Duration,
    pub heartbeat: Duration,
    /// An election is called after silence of between half and all of this, on top of this.
    pub election: Duration,
}

impl Times {
    pub fn new(tick: Duration) -> Self {
        let tick = tick.max(Duration::from_millis(200));
        Self { tick, heartbeat: tick / 20, election: tick / 2 }
    }
}

pub(super) struct Shared {
    state: RefCell<State>,
    pub times: Times,
    /// Raised when a turn has something to do.
    pub work: Notify,
    /// Raised after each turn.
    progress: Notify,
}

pub(super) struct State {
    pub station: Station,
    /// Each waits for that many records to be durable.
    flushes: VecDeque<(u64, IOFlushed<Types>)>,
    /// How many were durable when the disk was last seen to move or to be idle, and when that was.
    last_durable: (u64, Instant),
    /// Until when it may serve without more news of the majority.
    pub lease: Instant,
    electing_since: Option<Instant>,
    /// The proposal that openraft has been given, and has not logged yet.
    pub unlogged: Option<Arc<Vec<u8>>>,
    /// As a leader: when each follower last asked for anything, and those whose trees have differed.
    pub followers: BTreeMap<MemberId, Instant>,
    pub diverged: BTreeSet<MemberId>,
    failure: Option<Error>,
}

impl Shared {
    pub fn new(station: Station) -> Self {
        let (now, times) = (station.now().instant, Times::new(station.clients.config.timing.tick));
        let state = State {
            station,
            flushes: VecDeque::new(),
            last_durable: (0, now),
            lease: now,
            electing_since: None,
            unlogged: None,
            followers: BTreeMap::new(),
            diverged: BTreeSet::new(),
            failure: None,
        };
        Self { state: state.into(), times, work: Notify::new(), progress: Notify::new() }
    }

    pub fn read<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.state.borrow())
    }

    /// A turn follows.
    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        self.work.notify_one();
        change(&mut self.state.borrow_mut())
    }

    /// Like [`change`](Self::change), where an error ends the member.
    pub fn try_change<T, E: Into<Error>>(
        &self,
        change: impl FnOnce(&mut State) -> Result<T, E>,
    ) -> io::Result<T> {
        self.change(change).map_err(|error| self.fail(error))
    }

    /// Has the next turn end the member, and returns what openraft is to be told.
    pub fn fail(&self, error: impl Into<Error>) -> io::Error {
        let error = error.into();
        let told = io::Error::other(error.to_string());
        self.change(|state| _ = state.failure.get_or_insert(error));
        told
    }

    pub fn linger_until(&self, now: Instant) -> Option<Instant> {
        let station = &mut self.state.borrow_mut().station;
        station.pace.linger_as_member(station.keeper.tree().zxid(), now)
    }

    pub fn take_failure(&self) -> Option<Error> {
        self.state.borrow_mut().failure.take()
    }

    /// Asks after each turn, until there is an answer.
    pub async fn wait_for<T>(&self, mut ask: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let answer = ask(&mut self.state.borrow_mut());
            match answer {
                Some(answer) => return answer,
                None => self.progress.notified().await,
            }
        }
    }

    pub async fn until(&self, holds: impl Fn(&State) -> bool) {
        self.wait_for(|state| holds(state).then_some(())).await
    }

    /// Waits until all that has been logged so far is durable.
    pub async fn durable(&self) {
        let records = self.read(|state| state.engine().log().staged().records);
        self.until(|state| state.engine().log().durable().records >= records).await
    }

    /// Has `dispatch` tell the clients of their sockets, does all that there is to do, and returns
    /// when there will be more.
    pub fn turn(&self, dispatch: impl FnOnce(&mut Clients, Now)) -> Result<Option<Instant>> {
        let state = &mut *self.state.borrow_mut();
        state.failure.take().map_or(Ok(()), Err)?;
        let now = state.station.now();
        let change_of_service = state.review_service(now.instant, self.times);
        dispatch(&mut state.station.clients, now);
        let deadline = state.station.turn(now)?;
        state.report_durable(now.instant);
        self.progress.notify_waiters();
        Ok(deadline.into_iter().chain(change_of_service).min())
    }
}

impl State {
    pub fn engine(&self) -> &Engine<Tree> {
        &self.station.keeper.engine
    }

    pub fn engine_mut(&mut self) -> &mut Engine<Tree> {
        &mut self.station.keeper.engine
    }

    pub fn tree(&self) -> &Tree {
        self.station.keeper.tree()
    }

    pub fn service(&self) -> Service {
        self.station.clients.service()
    }

    pub fn now(&self) -> Instant {
        self.station.instant()
    }

    pub fn has_leader(&self) -> bool {
        matches!(self.service(), Service::Leading { .. } | Service::Following { .. })
    }

    pub fn stop_serving(&mut self) {
        if self.has_leader() {
            self.station.clients.set_service(Service::Electing);
        }
    }

    pub fn when_durable(&mut self, callback: IOFlushed<Types>) {
        self.flushes.push_back((self.engine().log().staged().records, callback));
    }

    /// For how long the disk has had work and finished none.
    pub fn disk_stall(&self) -> Duration {
        self.now().saturating_duration_since(self.last_durable.1)
    }

    /// It comes before the clients, so that none is served after a pause that outlasted the lease.
    fn review_service(&mut self, now: Instant, times: Times) -> Option<Instant> {
        if self.lease < now {
            self.stop_serving();
        }
        if self.service() != Service::Electing {
            self.electing_since = None;
            return self.has_leader().then_some(self.lease);
        }
        let due = *self.electing_since.get_or_insert(now) + times.election;
        if due <= now {
            let clients = &mut self.station.clients;
            let is_allowed =
                clients.config.ensemble.as_ref().is_some_and(|own| own.allows_read_only);
            // A member that has never had the cluster's state has nothing to show.
            let has_state = self.station.keeper.engine.applied().index > 0;
            clients.set_service(if is_allowed && has_state {
                Service::ReadOnly
            } else {
                Service::Closed
            });
        }
        Some(due)
    }

    fn report_durable(&mut self, now: Instant) {
        let log = self.station.keeper.engine.log();
        let durable = log.durable().records;
        if durable != self.last_durable.0 || durable == log.staged().records {
            self.last_durable = (durable, now);
        }
        let count = self.flushes.partition_point(|&(records, _)| records <= durable);
        self.flushes.drain(..count).for_each(|(_, callback)| callback.io_completed(Ok(())));
    }
}
