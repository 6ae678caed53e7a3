//! Who is let in, and with what security. A server and a router go by the same rules.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use treering_store::tree::Now;

use super::connection::{Connection, Phase};
use super::transport::{Security, Socket, Transport};
use crate::Config;

/// How long a connection without a session may take to get one, or to read its last reply.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
/// Clients cannot make the log grow faster than one line in this long.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Door {
    open: usize,
    per_address: HashMap<IpAddr, usize>,
    next_serial: u64,
    next_complaint: Option<Instant>,
}

impl Door {
    pub fn new(config: &Config) -> Self {
        // A leader may still remember those of our last run.
        let next_serial = (config.store.log.platform.random)() >> 1;
        Self { open: 0, per_address: HashMap::new(), next_serial, next_complaint: None }
    }

    /// `None` if it is over a limit. Otherwise it counts until it [leaves](Self::note_left).
    pub fn admit(
        &mut self,
        config: &mut Config,
        socket: Box<dyn Socket>,
        peer: SocketAddr,
        is_secure_port: bool,
        now: Now,
    ) -> Option<Connection> {
        let (address, open) = (peer.ip().to_canonical(), self.open);
        let from_there = self.open_from(address);
        let is_crowded = from_there >= config.max_connections_per_address;
        if is_crowded || open >= config.max_connections {
            let why = match is_crowded {
                true => format!("it has {from_there} connections (maxClientCnxns)"),
                false => format!("{open} connections are open (maxCnxns, ulimit -n)"),
            };
            self.complain_of(peer, now.instant, format_args!("is refused: {why}"));
            return None;
        }
        let security = match &mut config.tls {
            Some(tls) if is_secure_port => Security::Tls(tls.current()),
            Some(tls) if config.unifies_ports => Security::Either(tls.current()),
            _ => Security::Plain,
        };
        let (transport, peer) =
            (Transport::new(socket, security), SocketAddr::new(address, peer.port()));
        self.next_serial += 1;
        self.note_entered(address);
        Some(Connection::new(transport, self.next_serial, peer, now.instant + PATIENCE, now))
    }

    pub fn open(&self) -> usize {
        self.open
    }

    pub fn open_from(&self, address: IpAddr) -> usize {
        self.per_address.get(&address).copied().unwrap_or(0)
    }

    pub fn note_entered(&mut self, address: IpAddr) {
        self.open += 1;
        *self.per_address.entry(address).or_default() += 1;
    }

    pub fn note_left(&mut self, address: IpAddr) {
        self.open -= 1;
        let count = self.per_address.entry(address);
        count.and_replace_entry_with(|_, count| (count > 1).then(|| count - 1));
    }

    /// For a frame that starts with a length that is over the limit.
    pub fn complain_of_frame(
        &mut self,
        from: &Connection,
        prefix: [u8; 4],
        config: &Config,
        now: Instant,
    ) {
        let (peer, len, limit) = (from.peer, u32::from_be_bytes(prefix), config.max_frame);
        if matches!(from.phase, Phase::Greeting(_)) && prefix.starts_with(b"\x16\x03") {
            return self.complain_of(peer, now, format_args!("tries TLS on the plain port"));
        }
        self.complain_of(
            peer,
            now,
            format_args!("sent a frame of {len} bytes, over jute.maxbuffer ({limit})"),
        );
    }

    pub fn complain(&mut self, now: Instant, complaint: fmt::Arguments<'_>) {
        if self.may_complain(now) {
            tracing::warn!("{complaint}");
        }
    }

    /// The complaint goes on from "a client".
    pub fn complain_of(&mut self, peer: SocketAddr, now: Instant, complaint: fmt::Arguments<'_>) {
        if self.may_complain(now) {
            tracing::warn!(%peer, "a client {complaint}");
        }
    }

    /// Takes the turn, if it has come.
    pub fn may_complain(&mut self, now: Instant) -> bool {
        let is_due = self.next_complaint.is_none_or(|at| at <= now);
        if is_due {
            self.next_complaint = Some(now + COMPLAINT_INTERVAL);
        }
        is_due
    }
}
