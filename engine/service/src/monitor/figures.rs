//! The one list of a server's figures, behind `mntr`, `/commands/monitor` and `/metrics`.

use std::path::Path;
use std::time::Instant;

use rustix::process::{Resource, getrlimit};
use treering_store::tree::Keeper;

use crate::Config;
use crate::client::{Clients, Service};

pub(crate) struct Figure {
    /// ZooKeeper's name for it, without `zk_`. Ours start with `treering_`.
    pub name: &'static str,
    /// Prometheus's, without `treering_`. One that ends in `_total` only rises, and one that ends
    /// in `_seconds` has a `value` in milliseconds.
    pub metric: &'static str,
    pub help: &'static str,
    pub value: u64,
}

macro_rules! figures {
    ($($name:literal, $metric:literal, $help:literal: $value:expr;)*) => {
        [$(Figure { name: $name, metric: $metric, help: $help, value: $value as u64 }),*]
    };
}

pub(crate) fn figures(clients: &Clients, keeper: &Keeper) -> Vec<Figure> {
    let (stats, tree, engine) = (&clients.stats, keeper.tree(), &keeper.engine);
    let (now, checkpoint) = (Instant::now(), engine.checkpoint());

    let mut figures = Vec::from(figures! {
        "uptime", "uptime_seconds", "Time since the store was opened": clients.started.elapsed().as_millis();
        "packets_received", "requests_total", "Requests from clients": stats.traffic.received;
        "packets_sent", "replies_total", "Replies and watch events": stats.traffic.sent();
        "num_alive_connections", "connections", "Clients' connections": clients.connections.len();
        "outstanding_requests", "outstanding_requests", "Requests that wait for their replies": clients.outstanding();
        "znode_count", "nodes", "Nodes": tree.node_count();
        "watch_count", "watches", "Watches": clients.watches.len();
        "ephemerals_count", "ephemeral_nodes", "Ephemeral nodes": tree.ephemeral_count();
        "global_sessions", "sessions", "Sessions": tree.sessions().len();
        "approximate_data_size", "node_bytes", "The size of the nodes": tree.node_bytes();
        "connection_rejected", "connections_rejected_total", "Connections that were over a limit on their number": stats.rejected;
        "connection_drop_count", "connections_dropped_total", "Connections that cost too much": stats.dropped;
        "auth_failed_count", "failed_logins_total", "Logins that failed": stats.failed_logins;
        "unsuccessful_handshake", "failed_handshakes_total", "TLS handshakes that failed": stats.failed_handshakes;
        "stale_sessions_expired", "sessions_expired_total", "Sessions that expired": stats.expired_sessions;
        "digest_mismatches_count", "diverged", "1 if the members' trees have differed": clients.has_diverged;
        "treering_buffered_bytes", "buffered_bytes", "The shared memory that requests and replies are using": clients.buffered_bytes();
        "treering_checkpoint_age_ms", "checkpoint_age_seconds", "Time since the last snapshot, or the start": checkpoint.since.elapsed().as_millis();
        "treering_snapshot_failing", "snapshot_failing", "1 if the last snapshot failed": engine.is_failing_to_snapshot();
        "treering_unmerged_log_bytes", "unmerged_log_bytes", "What a restart would replay": checkpoint.unmerged_bytes;
        "treering_disk_full", "disk_full", "1 while writes are refused for want of room": engine.check_room().is_err();
        "treering_applied_entries", "applied_entries", "The index of the last entry that has been applied": engine.applied().index;
        "treering_leases", "leases", "Leases": tree.leases().stored_count();
        "treering_lease_holders", "lease_holders", "Holders of leases": tree.leases().holders().len();
    });
    match (stats.lag, clients.service()) {
        (Some(lag), _) => figures.extend(figures! {
            "treering_standby_lag_ms", "standby_lag_seconds", "Time since this standby was level with its source": lag.duration(now).as_millis();
            "treering_standby_in_touch", "standby_in_touch", "1 if this standby hears from its source": lag.is_in_touch(now);
        }),
        (_, Service::Standalone) => figures.extend(figures! {
            "treering_standbys", "standbys", "Standbys that report": stats.standbys.len();
            "treering_standbys_checkpointing", "standbys_checkpointing", "Standbys that make the checkpoints":
                stats.standbys.iter().filter(|(_, report)| report.is_checkpointing).count();
            "treering_standbys_most_entries_behind", "standbys_most_entries_behind", "How far behind the slowest standby was at its last report":
                stats.standbys.iter().map(|&(entries, _)| entries).max().unwrap_or(0);
        }),
        (_, Service::Leading { .. }) => figures.extend(figures! {
            "learners", "followers", "Voters and observers that follow": clients.in_touch.0 + clients.in_touch.1;
            "synced_followers", "following_voters", "Voters that follow": clients.in_touch.0;
            "synced_observers", "following_observers", "Observers that follow": clients.in_touch.1;
            "treering_members_most_entries_behind", "members_most_entries_behind", "How far behind the slowest member is":
                stats.members().iter().filter_map(|member| member.entries_behind).max().unwrap_or(0);
        }),
        _ => {}
    }
    figures
}

/// What takes a look at many files, and so is better learned away from the loop.
#[derive(Clone, Copy)]
pub(crate) struct Files {
    pub log_bytes: u64,
    pub snapshot_bytes: u64,
    open: u64,
}

impl Files {
    pub fn measure(config: &Config) -> Self {
        let list = |dir: &Path| std::fs::read_dir(dir).into_iter().flatten().flatten();
        let size = |dir| list(dir).filter_map(|file| Some(file.metadata().ok()?.len())).sum();
        let dirs = config.store.dirs(&config.data_dir);
        let open = list(Path::new("/proc/self/fd")).count() as u64;
        Self { log_bytes: size(dirs.log.path()), snapshot_bytes: size(dirs.snapshots.path()), open }
    }

    pub fn figures(self) -> [Figure; 4] {
        figures! {
            "open_file_descriptor_count", "open_files", "Open descriptors": self.open;
            "max_file_descriptor_count", "max_open_files", "The limit on open descriptors":
                getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
            "treering_log_bytes", "log_bytes", "The size of the log's files": self.log_bytes;
            "treering_snapshot_bytes", "snapshot_bytes", "The size of the snapshots": self.snapshot_bytes;
        }
    }
}
