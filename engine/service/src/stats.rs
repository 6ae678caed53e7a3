//! Counters for operators.

use std::time::{Duration, Instant};

use treering_format::standby::Report;
use treering_format::wire::Header;
use treering_store::log::Histogram;

use crate::client::Connection;
use crate::quorum::{KnownMember, Overview};
use crate::standby::Lag;

/// The server's.
#[derive(Default)]
pub(crate) struct Stats {
    pub traffic: Traffic,
    /// Connections that were over a limit on their number.
    pub rejected: u64,
    /// Connections that cost too much.
    pub dropped: u64,
    pub failed_logins: u64,
    pub failed_handshakes: u64,
    pub expired_sessions: u64,
    /// When a read that did not have to wait was last answered.
    pub last_read: Option<Instant>,
    /// How long the replies to writes waited.
    pub commit_micros: Histogram,
    /// `None` unless it is a member of a cluster.
    pub cluster: Option<Overview>,
    /// `None` unless it is a standby.
    pub lag: Option<Lag>,
    /// What its own standbys last reported, each with how many entries it then lacked.
    pub standbys: Vec<(u64, Report)>,
}

impl Stats {
    /// Its cluster's, if it has one.
    pub fn members(&self) -> Vec<KnownMember> {
        self.cluster.as_ref().map(Overview::members).unwrap_or_default()
    }

    #[inline]
    pub fn note_answered(&mut self, connection: &mut Connection, waited: Duration) {
        let micros = waited.as_micros() as u64;
        self.traffic.note_answered(micros);
        connection.traffic.note_answered(micros);
    }

    pub fn note_event(&mut self, connection: &mut Connection) {
        self.traffic.events += 1;
        connection.traffic.events += 1;
    }
}

/// What has passed since the last reset. A latency is how long a reply waited for the disk, in
/// microseconds; one that did not wait counts as no time.
#[derive(Default)]
pub(crate) struct Traffic {
    pub received: u64,
    events: u64,
    answered: u64,
    waited: u64,
    shortest: u64,
    longest: u64,
    latest: u64,
}

impl Traffic {
    #[inline]
    fn note_answered(&mut self, micros: u64) {
        self.shortest = if self.answered == 0 { micros } else { self.shortest.min(micros) };
        self.longest = self.longest.max(micros);
        self.latest = micros;
        self.waited += micros;
        self.answered += 1;
    }

    pub fn sent(&self) -> u64 {
        self.answered + self.events
    }

    /// The least, the mean and the greatest latency, in milliseconds.
    pub fn latencies_ms(&self) -> (u64, f64, u64) {
        let mean = self.waited as f64 / self.answered.max(1) as f64;
        (self.shortest / 1000, mean / 1000.0, self.longest / 1000)
    }

    pub fn latest_latency_ms(&self) -> u64 {
        self.latest / 1000
    }
}

/// What a connection did last. Times are milliseconds since 1970.
#[derive(Default)]
pub(crate) struct Activity {
    pub established_ms: u64,
    pub opcode: Option<i32>,
    pub xid: i32,
    pub replied_ms: u64,
    /// The server's, at that reply.
    pub zxid: u64,
}

impl Activity {
    /// Pings and the like have fixed, negative xids.
    #[inline]
    pub fn note(&mut self, Header { xid, opcode }: Header) {
        (self.opcode, self.xid) = (Some(opcode), if xid < 0 { self.xid } else { xid });
    }
}
