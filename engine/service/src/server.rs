//! Starting, running and stopping.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use treering_store::log::disk::Bell;
use treering_store::offline::{State, zookeeper};
use treering_store::tree::{Keeper, Tree};

use crate::client::Service;
use crate::config::Ensemble;
use crate::listener::Bound;
use crate::ports::Ports;
use crate::station::Station;
use crate::{Config, Error, Result, quorum};

/// A standalone server, or one member of a cluster.
pub struct Server {
    ports: Ports,
    stopper: Stopper,
    role: Role,
}

enum Role {
    Standalone(Box<Station>),
    /// With the port for the other members.
    Member(Box<(Config, Ensemble)>, TcpListener),
}

/// Stops a [`Server`] from another thread.
#[derive(Clone)]
pub struct Stopper {
    stopped: Arc<AtomicBool>,
    bell: Bell,
}

impl Stopper {
    /// Makes [`Server::run`] finish what it has begun, and return. A leader hands over first.
    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
        self.bell.ring();
    }

    pub(crate) fn new() -> Result<Self> {
        Ok(Self { stopped: Arc::default(), bell: Bell::new()? })
    }

    pub(crate) fn bell(&self) -> &Bell {
        &self.bell
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.load(SeqCst)
    }
}

impl Server {
    /// Listens. A standalone server recovers its store first; a member does so when it runs.
    pub fn start(mut config: Config) -> Result<Self> {
        let bound = Ports::bind(&mut config)?;
        let role = match config.ensemble.clone() {
            Some(ensemble) => {
                // Its own files may be behind the other members', so only the operator can import.
                let dir = &config.data_dir;
                let imported = zookeeper::require_imported(dir, &config.store);
                imported.map_err(|cause| Error::ZooKeeperFiles { dir: dir.clone(), cause })?;
                let links = Bound::new(&mut ensemble.listen())?.listen()?;
                Role::Member((config, ensemble).into(), links)
            }
            None => {
                import_zookeeper_files(&config)?;
                let keeper =
                    Keeper::open(&config.data_dir, config.store.clone(), config.timing.clone())?;
                Role::Standalone(Station::new(config, keeper, Service::Standalone).into())
            }
        };
        let (ports, stopper) = (Ports::open(bound)?, Stopper::new()?);
        ports.hear(&stopper.bell)?;
        Ok(Self { ports, stopper, role })
    }

    /// Where it listens, with the port for TLS last. Each comes with whether it is that one.
    pub fn addresses(&self) -> Result<Vec<(SocketAddr, bool)>> {
        Ok(self.ports.addresses()?)
    }

    /// The committed state of a standalone server.
    pub fn tree(&self) -> Option<&Tree> {
        if let Role::Standalone(station) = &self.role { Some(station.keeper.tree()) } else { None }
    }

    /// A way to stop it.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Serves until it is stopped, or the log fails. Sessions outlive a stop.
    pub fn run(self) -> Result<()> {
        match self.role {
            Role::Standalone(station) => run_alone(*station, self.ports, &self.stopper),
            Role::Member(own, links) => {
                quorum::run((&own.0, &own.1), self.ports, &links, &self.stopper)
            }
        }
    }
}

fn run_alone(mut station: Station, mut ports: Ports, stopper: &Stopper) -> Result<()> {
    ports.hear(station.keeper.engine.bell())?;
    let mut deadline = Some(Instant::now());
    while !stopper.is_stopped() {
        let now = Instant::now();
        let mut timeout = deadline.map(|deadline| deadline.saturating_duration_since(now));
        if station.pace.is_lingering(now) {
            // The client may be waiting for this very core.
            std::thread::yield_now();
            timeout = Some(Duration::ZERO);
        }
        if ports.wait(timeout)? || deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            let now = station.now();
            let ready = ports.dispatch(&mut station.clients, now);
            deadline = station.turn(now)?.into_iter().chain(ports.accept_at).min();
            station.pace.note_turn(ready, now.instant, Instant::now());
        }
    }
    station.drain()
}

/// Takes over from a ZooKeeper that has run in the same directories.
fn import_zookeeper_files(config: &Config) -> Result<()> {
    let dir = &config.data_dir;
    let adopted = zookeeper::adopt(dir, &config.store);
    let adopted = adopted.map_err(|cause| Error::ZooKeeperFiles { dir: dir.clone(), cause })?;
    if let Some(State { tree, faults, notes, .. }) = adopted {
        faults.iter().for_each(|fault| tracing::warn!("went on despite {fault}"));
        notes.iter().for_each(|note| tracing::warn!("{note}"));
        let (nodes, sessions, zxid) = (tree.node_count(), tree.sessions().len(), tree.zxid());
        tracing::info!(
            "imported ZooKeeper's files in {}, and left them as they are: \
             {nodes} nodes, {sessions} sessions, zxid {zxid:#x}",
            dir.display()
        );
    }
    Ok(())
}
