//! The words about the server.

use std::fmt::{self, Write};
use std::sync::LazyLock;

use jiff::Timestamp;

use super::Answer;
use crate::monitor::{Files, figures};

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
        writeln!(self.out, "Outstanding: {}", self.clients.outstanding())?;
        writeln!(self.out, "Zxid: {:#x}", tree.zxid())?;
        writeln!(self.out, "Mode: {}", self.clients.mode().unwrap_or_default())?;
        writeln!(self.out, "Node count: {}", tree.node_count())
    }

    /// Some collectors refuse a line that does not start with `zk_`, so our own figures do too.
    pub(super) fn mntr(&mut self) -> fmt::Result {
        let (least, mean, most) = self.clients.stats.traffic.latencies_ms();
        writeln!(self.out, "zk_version\t{}", *VERSION)?;
        writeln!(self.out, "zk_server_state\t{}", self.clients.mode().unwrap_or_default())?;
        writeln!(
            self.out,
            "zk_avg_latency\t{mean:.4}\nzk_max_latency\t{most}\nzk_min_latency\t{least}"
        )?;
        let files = Files::measure(&self.clients.config).figures();
        let mut figures = figures(self.clients, self.keeper).into_iter().chain(files);
        figures.try_for_each(|figure| writeln!(self.out, "zk_{}\t{}", figure.name, figure.value))
    }

    pub(super) fn conf(&mut self) -> fmt::Result {
        let config = &self.clients.config;
        let Files { snapshot_bytes: snapshots, log_bytes: log, .. } =
            Files::measure(&self.clients.config);
        writeln!(self.out, "{config}dataDirSize={snapshots}\ndataLogSize={log}")
    }

    pub(super) fn dirs(&mut self) -> fmt::Result {
        let Files { snapshot_bytes: snapshots, log_bytes: log, .. } =
            Files::measure(&self.clients.config);
        writeln!(self.out, "datadir_size: {snapshots}\nlogdir_size: {log}")
    }

    pub(super) fn envi(&mut self) -> fmt::Result {
        writeln!(self.out, "Environment:")?;
        environment().iter().try_for_each(|(name, value)| writeln!(self.out, "{name}={value}"))
    }
}

pub(crate) fn environment() -> [(&'static str, String); 6] {
    let system = rustix::system::uname();
    [
        ("zookeeper.version", VERSION.clone()),
        ("host.name", system.nodename().to_string_lossy().into()),
        ("os.name", system.sysname().to_string_lossy().into()),
        ("os.arch", system.machine().to_string_lossy().into()),
        ("os.version", system.release().to_string_lossy().into()),
        ("user.dir", std::env::current_dir().unwrap_or_default().display().to_string()),
    ]
}
