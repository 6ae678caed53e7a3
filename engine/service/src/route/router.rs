//! Starting a router, and giving each client its turns.

use std::collections::{BTreeSet, VecDeque};
use std::net::SocketAddr;
use std::time::Instant;

use slab::Slab;
use treering_store::tree::Now;

use super::relay::Relay;
use super::{Context, Members, TURN_BYTES, Table, whose};
use crate::client::{Door, Pressure, Readiness, STALL, SWEEP_INTERVAL, Socket, Transport};
use crate::pace::Pace;
use crate::ports::{Host, Ports};
use crate::stats::Stats;
use crate::{Config, Result, Stopper};

/// Serves ZooKeeper's clients from the stores in a mount table.
pub struct Router {
    config: Config,
    table: Table,
    members: Members,
    ports: Ports,
    stopper: Stopper,
}

impl Router {
    /// Listens, unless the table leads to a router. Of `config`, it uses the ports, the limits, TLS
    /// and authentication. The stores need not be running.
    pub fn start(mut config: Config, table: Table) -> Result<Self> {
        let (members, bound) = (Members::look_up(&table)?, Ports::bind(&mut config)?);
        // The ports refuse connections until they are opened, so this does not find itself.
        members.refuse_routers(&table)?;
        let (ports, stopper) = (Ports::open(bound)?, Stopper::new()?);
        let own: Vec<_> = ports.addresses()?.into_iter().map(|(address, _)| address).collect();
        members.refuse_loops(&table, &own)?;
        ports.hear(stopper.bell())?;
        Ok(Self { config, table, members, ports, stopper })
    }

    /// Where it listens, with the port for TLS last. Each comes with whether it is that one.
    pub fn addresses(&self) -> Result<Vec<(SocketAddr, bool)>> {
        Ok(self.ports.addresses()?)
    }

    /// Its table.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// A way to stop it.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Serves until it is stopped. Sessions outlive that.
    pub fn run(self) -> Result<()> {
        let Self { mut config, table, members, mut ports, stopper } = self;
        let cx = Context {
            table: &table,
            members: &members,
            door: Door::new(&config),
            config: &mut config,
            registry: ports.registry()?,
            pressure: Pressure::default(),
            stats: Stats::default(),
            inbox: vec![0; Transport::room_for(TURN_BYTES)].into(),
            now: Now::read(),
        };
        let (mut pace, mut deadline) = (Pace::new(cx.now.instant), None);
        let (relays, ready, alarms) = (Slab::new(), VecDeque::new(), BTreeSet::new());
        let mut clients = Relays { cx, relays, ready, alarms, was_short: false };
        while !stopper.is_stopped() {
            if ports.await_turn(&pace, deadline)? {
                let now = Now::read();
                let ready = ports.dispatch(&mut clients, now);
                deadline = clients.turn(now).into_iter().chain(ports.accept_at).min();
                pace.note_turn(ready, now.instant, Instant::now());
            }
        }
        Ok(())
    }
}

struct Relays<'t> {
    cx: Context<'t>,
    relays: Slab<Relay<'t>>,
    /// Those that may have work. A number may have been reused, which costs a needless look.
    ready: VecDeque<usize>,
    alarms: BTreeSet<(Instant, usize)>,
    /// Whether memory has been short since the last sweep.
    was_short: bool,
}

impl Relays<'_> {
    /// Gives each client that is ready one turn, and returns when there will be more to do.
    fn turn(&mut self, now: Now) -> Option<Instant> {
        self.cx.now = now;
        while let Some(&(_, id)) = self.alarms.first().filter(|(due, _)| *due <= now.instant) {
            self.alarms.pop_first();
            self.relays[id].alarm = None;
            self.queue(id);
        }
        if self.cx.pressure.take_sweep(now.instant) {
            self.sweep(now.instant);
        }
        for _ in 0..self.ready.len() {
            let Some(id) = self.ready.pop_front() else { break };
            self.serve(id, now.instant);
            if self.cx.pressure.is_short_for_requests() || self.cx.pressure.is_short_for_replies() {
                self.was_short = true;
                self.cx.pressure.sweep_by(now.instant + SWEEP_INTERVAL);
            }
        }
        let work = (!self.ready.is_empty()).then_some(now.instant);
        [work, self.cx.pressure.next_sweep(now.instant), self.alarms.first().map(|&(due, _)| due)]
            .into_iter()
            .flatten()
            .min()
    }

    fn serve(&mut self, id: usize, now: Instant) {
        let Some(relay) = self.relays.get_mut(id) else { return };
        relay.connection.is_queued_for_reading = false;
        // The second look mostly finds nothing, and then spares a round through the kernel.
        let has_more = relay.turn(&mut self.cx) && relay.turn(&mut self.cx);
        if relay.is_over(now) {
            return self.remove(id);
        }
        let due = relay.deadline();
        if relay.alarm.is_none_or(|set| due < set) {
            relay.alarm.replace(due).inspect(|&set| _ = self.alarms.remove(&(set, id)));
            self.alarms.insert((due, id));
        }
        if has_more {
            self.queue(id);
        }
    }

    fn queue(&mut self, id: usize) {
        if !std::mem::replace(&mut self.relays[id].connection.is_queued_for_reading, true) {
            self.ready.push_back(id);
        }
    }

    /// Frees the buffers that are not in use, drops those who hold memory that is short and make no
    /// progress, and lets the rest try again.
    fn sweep(&mut self, now: Instant) {
        for (_, relay) in &mut self.relays {
            relay.free_empty_buffers();
            relay.settle(&mut self.cx);
        }
        if !std::mem::take(&mut self.was_short) {
            return;
        }
        let mut all: Vec<_> =
            self.relays.iter().map(|(id, it)| (it.connection.progressed, id)).collect();
        all.sort_unstable();
        for (progressed, id) in all {
            let Relay { connection, footprint, .. } = &self.relays[id];
            let wanted =
                [connection.footprint, *footprint].map(|it| self.cx.pressure.wants_back(it));
            if progressed + STALL <= now && wanted.contains(&true) {
                let why = "memory is short, and it holds some and is stalled";
                self.cx.complain_of(connection.peer, format_args!("is dropped: {why}"));
                self.cx.stats.dropped += 1;
                self.remove(id);
            } else {
                self.queue(id);
            }
        }
    }

    fn remove(&mut self, id: usize) {
        let mut relay = self.relays.remove(id);
        relay.alarm.inspect(|&set| _ = self.alarms.remove(&(set, id)));
        self.cx.pressure.recount(&mut relay.connection.footprint, 0, 0);
        self.cx.pressure.recount(&mut relay.footprint, 0, 0);
        self.cx.door.note_left(relay.connection.peer.ip());
    }
}

impl Host for Relays<'_> {
    fn next_token(&self) -> usize {
        self.relays.vacant_key()
    }

    fn admit(&mut self, socket: Box<dyn Socket>, peer: SocketAddr, is_secure_port: bool, now: Now) {
        match self.cx.door.admit(self.cx.config, socket, peer, is_secure_port, now) {
            Some(connection) => {
                let id = self.relays.insert(Relay::new(self.next_token(), connection, now.instant));
                self.queue(id);
            }
            None => self.cx.stats.rejected += 1,
        }
    }

    fn note_ready(&mut self, token: usize, ready: Readiness) {
        let (id, store) = whose(token);
        let Some(Relay { connection, links, .. }) = self.relays.get_mut(id) else { return };
        let transport = match store {
            Some(store) => links
                .iter_mut()
                .find(|link| link.store == store)
                .and_then(|it| it.transport.as_mut()),
            None => Some(&mut connection.transport),
        };
        if let Some(transport) = transport {
            transport.note_ready(ready);
            self.queue(id);
        }
    }

    fn door(&mut self) -> &mut Door {
        &mut self.cx.door
    }
}
