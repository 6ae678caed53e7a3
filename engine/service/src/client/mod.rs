//! The clients' connections.
//!
//! Invariant: a connection's replies go out in the order of its requests. A write's reply is made
//! when the write is decided, and held until it is applied. A read that comes behind it is held too,
//! and runs at that very moment: it sees that write and none of the connection's later ones, though
//! those have been decided and may share its commit.

mod bytes;
mod connection;
mod downlink;
mod handshake;
mod intake;
mod login;
mod pressure;
mod read;
mod release;
mod service;
mod transport;
mod uplink;
mod weight;
mod write;

use std::collections::VecDeque;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use slab::Slab;
use treering_store::tree::{Keeper, Now, Tree};
use treering_tree::Watches;

use crate::Config;
use crate::stats::Stats;
pub(crate) use connection::{Connection, Phase};
use downlink::Downlink;
pub(crate) use downlink::Forwarded;
pub(crate) use intake::EARLY_FLUSH_BYTES;
use pressure::Pressure;
pub(crate) use service::Service;
pub(crate) use transport::{Readiness, Socket};
use transport::{Security, Transport};
use uplink::Uplink;

/// How long a connection without a session may take to get one, or to read its last reply.
const PATIENCE: Duration = Duration::from_secs(10);
/// Clients cannot make the log grow faster than one line in this long.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(1);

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
    next_serial: u64,
    pub connections: Slab<Connection>,
    by_session: HashMap<u64, usize>,
    per_address: HashMap<IpAddr, usize>,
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
    next_complaint: Option<Instant>,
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
            // The leader may still remember those of our last run.
            next_serial: (config.store.log.platform.random)() >> 1,
            config,
            stats: Stats::default(),
            started: Instant::now(),
            connections: Slab::new(),
            pressure,
            by_session: HashMap::new(),
            per_address: HashMap::new(),
            watches: Watches::default(),
            awaiting: VecDeque::new(),
            readable: VecDeque::new(),
            sendable: VecDeque::new(),
            sessionless: VecDeque::new(),
            inbox: vec![0; Transport::room_for(intake::TURN_BYTES)].into(),
            next_complaint: None,
        }
    }

    /// The memory in the connections' buffers, beyond what each is always allowed.
    pub fn buffered_bytes(&self) -> usize {
        self.pressure.bytes()
    }

    /// If the connection is taken, its number is the next that was vacant.
    pub fn admit(
        &mut self,
        socket: Box<dyn Socket>,
        peer: SocketAddr,
        is_secure_port: bool,
        now: Now,
    ) {
        let (address, open) = (peer.ip().to_canonical(), self.connections.len());
        let from_there = self.per_address.get(&address).copied().unwrap_or(0);
        let is_crowded = from_there >= self.config.max_connections_per_address;
        if is_crowded || open >= self.config.max_connections {
            let why = match is_crowded {
                true => format!("it has {from_there} connections (maxClientCnxns)"),
                false => format!("{open} connections are open (maxCnxns, ulimit -n)"),
            };
            self.stats.rejected += 1;
            return self.complain(now.instant, format_args!("{address} is refused: {why}"));
        }
        let security = match &mut self.config.tls {
            Some(tls) if is_secure_port => Security::Tls(tls.current()),
            Some(tls) if self.config.unifies_ports => Security::Either(tls.current()),
            _ => Security::Plain,
        };
        let (transport, deadline) = (Transport::new(socket, security), now.instant + PATIENCE);
        let peer = SocketAddr::new(address, peer.port());
        self.next_serial += 1;
        let id = self.connections.insert(Connection::new(
            transport,
            self.next_serial,
            peer,
            deadline,
            now,
        ));
        self.per_address.insert(address, from_there + 1);
        self.sessionless.push_back((deadline, id));
    }

    pub fn note_ready(&mut self, id: usize, ready: Readiness) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        connection.transport.note_ready(ready);
        if connection.has_unsent() {
            self.queue_for_sending(id);
        }
        self.queue_for_reading(id);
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
        self.complain(now, format_args!("session {session:#x} has expired"));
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
        if self.next_complaint.is_none_or(|at| at <= now) {
            self.next_complaint = Some(now + COMPLAINT_INTERVAL);
            tracing::warn!("{complaint}");
        }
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
        let connection = self.connections.remove(id);
        if let Phase::Serving(session) = &connection.phase {
            self.by_session.remove(&session.id);
        }
        self.pressure.forget(&connection);
        self.watches.forget(id as u32);
        self.per_address
            .entry(connection.peer.ip())
            .and_replace_entry_with(|_, count| (count > 1).then(|| count - 1));
    }
}
