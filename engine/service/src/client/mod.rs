//! The clients' connections.
//!
//! Invariant: a connection's replies go out in the order of its requests. A write's reply is made
//! when the write is decided, and held until it is applied. A read that comes behind it is held too,
//! and runs at that very moment: it sees that write and none of the connection's later ones, though
//! those have been decided and may share its commit.

mod bytes;
mod connection;
mod door;
mod downlink;
mod handshake;
mod intake;
mod leases;
mod login;
mod pressure;
mod read;
mod release;
mod service;
mod survey;
mod transport;
mod uplink;
mod weight;
mod write;

use std::collections::VecDeque;
use std::fmt;
use std::net::SocketAddr;
use std::time::Instant;

use hashbrown::HashMap;
use slab::Slab;
use treering_store::Foresight;
use treering_store::tree::{Keeper, Now, Tree};
use treering_tree::Watches;

use crate::Config;
use crate::ports::Host;
use crate::stats::Stats;
pub(crate) use bytes::ByteQueue;
pub(crate) use connection::{Connection, Phase};
pub(crate) use door::{Door, PATIENCE};
use downlink::Downlink;
pub(crate) use downlink::Forwarded;
pub(crate) use pressure::{Footprint, Pressure, STALL, SWEEP_INTERVAL};
pub(crate) use read::MAX_MULTI_REPLY;
pub(crate) use service::Service;
pub(crate) use transport::{End, Readiness, Security, Socket, Transport};
use uplink::Uplink;

pub(crate) struct Clients {
    pub config: Config,
    pub stats: Stats,
    pub started: Instant,
    service: Service,
    /// What a member knows of itself, for the operator.
    pub is_voter: bool,
    pub has_diverged: bool,
    /// How many voters and observers follow it.
    pub in_touch: (usize, usize),
    /// The last transaction that has been applied, and the last that did not follow on.
    last_zxid: u64,
    last_leap: u64,
    uplink: Uplink,
    downlink: Downlink,
    door: Door,
    pub connections: Slab<Connection>,
    by_session: HashMap<u64, usize>,
    pub watches: Watches,
    pressure: Pressure,
    /// A connection's number can be reused while these queues still have it, which costs a needless
    /// look and nothing else. This one has the replies that wait, in the order of their zxids.
    awaiting: VecDeque<(u64, usize)>,
    /// Connections that may have requests to take.
    readable: VecDeque<usize>,
    /// Connections that may have something to send.
    sendable: VecDeque<usize>,
    /// Connections without a session, in the order in which patience ends.
    sessionless: VecDeque<(Instant, usize)>,
    inbox: Box<[u8]>,
    foresight: Foresight,
}

impl Clients {
    pub fn new(config: Config, service: Service, tree: &Tree) -> Self {
        let mut pressure = Pressure::default();
        pressure.is_electing = service == Service::Electing;
        Self {
            service,
            is_voter: false,
            has_diverged: false,
            in_touch: (0, 0),
            last_zxid: tree.zxid(),
            last_leap: tree.zxid(),
            uplink: Uplink::default(),
            downlink: Downlink::default(),
            door: Door::new(&config),
            config,
            stats: Stats::default(),
            started: Instant::now(),
            connections: Slab::new(),
            pressure,
            by_session: HashMap::new(),
            watches: Watches::default(),
            awaiting: VecDeque::new(),
            readable: VecDeque::new(),
            sendable: VecDeque::new(),
            sessionless: VecDeque::new(),
            foresight: Foresight::default(),
            inbox: vec![0; Transport::room_for(intake::TURN_BYTES)].into(),
        }
    }

    /// The memory in the connections' buffers, beyond what each is always allowed.
    pub fn buffered_bytes(&self) -> usize {
        self.pressure.bytes()
    }

    /// Sends what each connection has ready, as far as its socket takes it.
    pub fn send_all(&mut self, keeper: &mut Keeper, now: Now) {
        for _ in 0..self.sendable.len() {
            let Some(id) = self.sendable.pop_front() else { break };
            self.send(id, keeper, now);
        }
    }

    /// Closes the connections that have run out of patience, and says when to come back.
    pub fn deadline(&mut self, keeper: &mut Keeper, now: Now) -> Option<Instant> {
        while let Some(&(due, id)) = self.sessionless.front() {
            let is_current = self
                .connections
                .get(id)
                .is_some_and(|connection| connection.phase.deadline() == Some(due));
            match is_current {
                true if now.instant < due => break,
                true => self.disconnect(id),
                false => _ = self.sessionless.pop_front(),
            }
        }
        let sweep = self.relieve(keeper, now);
        let work = (!self.readable.is_empty() || !self.sendable.is_empty()).then_some(now.instant);
        [work, sweep, self.sessionless.front().map(|&(due, _)| due)].into_iter().flatten().min()
    }

    pub fn note_expired(&mut self, session: u64, now: Instant) {
        if self.door.may_complain(now) {
            tracing::warn!(session, "a session has expired");
        }
        self.stats.expired_sessions += 1;
        self.drop_session(session);
    }

    /// Closes the connection of a session that has ended or moved, if it has one.
    fn drop_session(&mut self, session: u64) {
        if let Some(&id) = self.by_session.get(&session) {
            self.disconnect(id);
        }
    }

    pub fn complain(&mut self, now: Instant, complaint: fmt::Arguments<'_>) {
        self.door.complain(now, complaint);
    }

    fn queue_for_reading(&mut self, id: usize) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        if connection.can_take_requests()
            && !std::mem::replace(&mut connection.is_queued_for_reading, true)
        {
            self.readable.push_back(id);
        }
    }

    #[inline]
    fn queue_for_sending(&mut self, id: usize) {
        if !std::mem::replace(&mut self.connections[id].is_queued_for_sending, true) {
            self.sendable.push_back(id);
        }
    }

    fn send(&mut self, id: usize, keeper: &mut Keeper, now: Now) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        connection.is_queued_for_sending = false;
        // While we take no requests we hear no pings, so a client that reads is alive.
        let was_congested = connection.is_congested();
        let sent = connection.send(keeper.tree().zxid(), now);
        self.pressure.settle(connection);
        match (sent, &connection.phase) {
            (Err(_), _) => return self.disconnect(id),
            (Ok(_), Phase::Closing(_)) if connection.is_drained() => return self.disconnect(id),
            (Ok(1..), Phase::Serving(session)) if was_congested => keeper.touch(session, now),
            _ => {}
        }
        if self.connections[id].has_paused_read() {
            self.release_held(id, keeper.tree(), now.instant);
        }
        self.queue_for_reading(id);
    }

    /// Takes no more requests, and closes the connection once its replies have gone.
    fn finish(&mut self, id: usize, now: Instant) {
        if let Phase::Serving(session) =
            std::mem::replace(&mut self.connections[id].phase, Phase::Closing(now + PATIENCE))
        {
            self.by_session.remove(&session.id);
        }
        self.sessionless.push_back((now + PATIENCE, id));
    }

    fn disconnect(&mut self, id: usize) {
        let mut connection = self.connections.remove(id);
        if let Phase::Serving(session) = &connection.phase {
            self.by_session.remove(&session.id);
        }
        self.pressure.recount(&mut connection.footprint, 0, 0);
        self.watches.forget(id as u32);
        self.door.note_left(connection.peer.ip());
    }
}

impl Host for Clients {
    fn next_token(&self) -> usize {
        self.connections.vacant_key()
    }

    fn admit(&mut self, socket: Box<dyn Socket>, peer: SocketAddr, is_secure_port: bool, now: Now) {
        match self.door.admit(&mut self.config, socket, peer, is_secure_port, now) {
            Some(connection) => {
                let id = self.connections.insert(connection);
                self.sessionless.push_back((now.instant + PATIENCE, id));
            }
            None => self.stats.rejected += 1,
        }
    }

    fn note_ready(&mut self, id: usize, ready: Readiness) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        connection.transport.note_ready(ready);
        if connection.has_unsent() {
            self.queue_for_sending(id);
        }
        self.queue_for_reading(id);
    }

    fn door(&mut self) -> &mut Door {
        &mut self.door
    }
}
