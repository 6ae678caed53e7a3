//! The words about the server.

use std::fmt::{self, Display, Write};
use std::path::Path;
use std::sync::LazyLock;
use std::time::Instant;

use jiff::Timestamp;
use rustix::process::{Resource, getrlimit};

use super::Answer;
use crate::client::Service;

/// Clients choose features by the first number. Monitors look for the date, which is the program file's.
pub(crate) static VERSION: LazyLock<String> = LazyLock::new(|| {
    let modified = std::env::current_exe().and_then(|program| program.metadata()?.modified());
    let built = modified.ok().and_then(|time| Timestamp::try_from(time).ok()).unwrap_or_default();
    let built = built.strftime("%Y-%m-%d %H:%M");
    format!("3.8.0-treering-{}, built on {built} UTC", env!("CARGO_PKG_VERSION"))
});

impl Answer<'_> {
    pub(super) fn status(&mut self, lists_clients: bool) -> fmt::Result {
        writeln!(self.out, "Zookeeper version: {}", *VERSION)?;
        if lists_clients {
            writeln!(self.out, "Clients:")?;
            self.connections(false)?;
        }
        let (traffic, tree) = (&self.clients.stats.traffic, self.keeper.tree());
        let (least, mean, most) = traffic.latencies_ms();
        writeln!(self.out, "Latency min/avg/max: {least}/{mean:.4}/{most}")?;
        writeln!(self.out, "Received: {}", traffic.received)?;
        writeln!(self.out, "Sent: {}", traffic.sent())?;
        writeln!(self.out, "Connections: {}", self.clients.connections.len())?;
        writeln!(self.out, "Outstanding: {}", self.outstanding())?;
        writeln!(self.out, "Zxid: {:#x}", tree.zxid())?;
        writeln!(self.out, "Mode: {}", self.clients.mode().unwrap_or_default())?;
        writeln!(self.out, "Node count: {}", tree.node_count())
    }

    /// Some collectors refuse a line that does not start with `zk_`, so our own figures do too.
    pub(super) fn mntr(&mut self) -> fmt::Result {
        let (clients, stats, tree) = (self.clients, &self.clients.stats, self.keeper.tree());
        let (least, mean, most) = stats.traffic.latencies_ms();
        let checkpoint = self.keeper.engine.checkpoint();
        let open_files = std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
        let figures: &[(&str, &dyn Display)] = &[
            ("version", &*VERSION),
            ("server_state", &clients.mode().unwrap_or_default()),
            ("uptime", &clients.started.elapsed().as_millis()),
            ("avg_latency", &format!("{mean:.4}")),
            ("max_latency", &most),
            ("min_latency", &least),
            ("packets_received", &stats.traffic.received),
            ("packets_sent", &stats.traffic.sent()),
            ("num_alive_connections", &clients.connections.len()),
            ("outstanding_requests", &self.outstanding()),
            ("znode_count", &tree.node_count()),
            ("watch_count", &clients.watches.len()),
            ("ephemerals_count", &tree.ephemeral_count()),
            ("global_sessions", &tree.sessions().len()),
            ("approximate_data_size", &tree.node_bytes()),
            ("open_file_descriptor_count", &open_files),
            ("max_file_descriptor_count", &getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)),
            ("connection_rejected", &stats.rejected),
            ("connection_drop_count", &stats.dropped),
            ("auth_failed_count", &stats.failed_logins),
            ("unsuccessful_handshake", &stats.failed_handshakes),
            ("stale_sessions_expired", &stats.expired_sessions),
            ("digest_mismatches_count", &u8::from(clients.has_diverged)),
            ("treering_buffered_bytes", &clients.buffered_bytes()),
            ("treering_checkpoint_age_ms", &checkpoint.since.elapsed().as_millis()),
            ("treering_leases", &tree.leases().stored_count()),
            ("treering_lease_holders", &tree.leases().holders().len()),
            ("treering_unmerged_log_bytes", &checkpoint.unmerged_bytes),
        ];
        figures.iter().try_for_each(|(name, figure)| writeln!(self.out, "zk_{name}\t{figure}"))?;
        if let Some(lag) = stats.lag {
            let now = Instant::now();
            writeln!(self.out, "zk_treering_standby_lag_ms\t{}", lag.duration(now).as_millis())?;
            writeln!(self.out, "zk_treering_standby_in_touch\t{}", u8::from(lag.is_in_touch(now)))?;
        } else if clients.service() == Service::Standalone {
            let behind = stats.standbys.iter().map(|&(entries, _)| entries).max().unwrap_or(0);
            let checkpointing = stats.standbys.iter().filter(|(_, report)| report.is_checkpointing);
            writeln!(self.out, "zk_treering_standbys\t{}", stats.standbys.len())?;
            writeln!(self.out, "zk_treering_standbys_checkpointing\t{}", checkpointing.count())?;
            writeln!(self.out, "zk_treering_standbys_most_entries_behind\t{behind}")?;
        }
        if let Service::Leading { .. } = clients.service() {
            let (voters, observers) = clients.in_touch;
            writeln!(self.out, "zk_learners\t{}", voters + observers)?;
            writeln!(self.out, "zk_synced_followers\t{voters}\nzk_synced_observers\t{observers}")?;
        }
        Ok(())
    }

    pub(super) fn conf(&mut self) -> fmt::Result {
        let config = &self.clients.config;
        let (snapshots, log) = self.directory_sizes();
        writeln!(self.out, "{config}dataDirSize={snapshots}\ndataLogSize={log}")
    }

    pub(super) fn dirs(&mut self) -> fmt::Result {
        let (snapshots, log) = self.directory_sizes();
        writeln!(self.out, "datadir_size: {snapshots}\nlogdir_size: {log}")
    }

    pub(super) fn envi(&mut self) -> fmt::Result {
        let system = rustix::system::uname();
        writeln!(self.out, "Environment:\nzookeeper.version={}", *VERSION)?;
        writeln!(self.out, "host.name={}", system.nodename().to_string_lossy())?;
        writeln!(self.out, "os.name={}", system.sysname().to_string_lossy())?;
        writeln!(self.out, "os.arch={}", system.machine().to_string_lossy())?;
        writeln!(self.out, "os.version={}", system.release().to_string_lossy())?;
        writeln!(self.out, "user.dir={}", std::env::current_dir().unwrap_or_default().display())
    }

    fn outstanding(&self) -> usize {
        self.clients.connections.iter().map(|(_, connection)| connection.outstanding()).sum()
    }

    fn directory_sizes(&self) -> (u64, u64) {
        let size = |dir: &Path| {
            let files = std::fs::read_dir(dir).into_iter().flatten().flatten();
            files.filter_map(|file| Some(file.metadata().ok()?.len())).sum()
        };
        let dirs = self.clients.config.store.dirs(&self.clients.config.data_dir);
        (size(dirs.snapshots.path()), size(dirs.log.path()))
    }
}
