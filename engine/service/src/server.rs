//! Starting, running and stopping.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use treering_store::log::disk::Bell;
use treering_store::offline::{State, backup, zookeeper};
use treering_store::tree::Tree;

use crate::excuse::excuse;
use crate::ports::Ports;
use crate::standby::Duty;
use crate::station::Station;
use crate::{Config, Error, Place, Result, quorum, threads};

/// A standalone server, a standby, or one member of a cluster.
pub struct Server {
    ports: Ports,
    stopper: Stopper,
    role: Role,
}

enum Role {
    /// Or a standby.
    Standalone(Box<Duty>),
    Member(Box<quorum::Membership>),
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
        let (bound, stopper) = (Ports::bind(&mut config)?, Stopper::new()?);
        if config.ensemble.is_some() && config.standby.of.is_some() {
            return Err(Error::MemberAsStandby);
        }
        backup::refuse(&config.data_dir, &config.store.log.platform)?;
        take_over_zookeeper_files(&config)?;
        let role = match config.ensemble.clone() {
            Some(ensemble) => {
                Role::Member(quorum::Membership::new(config, ensemble, &stopper)?.into())
            }
            None => Role::Standalone(Duty::start(config, stopper.bell.clone())?.into()),
        };
        let ports = Ports::open(bound)?;
        ports.hear(&stopper.bell)?;
        Ok(Self { ports, stopper, role })
    }

    /// Where it listens, with the port for TLS last. Each comes with whether it is that one.
    pub fn addresses(&self) -> Result<Vec<(SocketAddr, bool)>> {
        Ok(self.ports.addresses()?)
    }

    /// The committed state of a standalone server, or of a standby that has one.
    pub fn tree(&self) -> Option<&Tree> {
        Some(self.duty()?.seat.station.as_ref()?.keeper.tree())
    }

    /// Where it copies from, if it starts as a standby.
    pub fn source(&self) -> Option<&Place> {
        self.duty()?.source()
    }

    /// Where its admin port is, if it has one.
    pub fn admin_address(&self) -> Option<SocketAddr> {
        match &self.role {
            Role::Standalone(duty) => duty.admin.address,
            Role::Member(membership) => membership.admin.address,
        }
    }

    fn duty(&self) -> Option<&Duty> {
        if let Role::Standalone(duty) = &self.role { Some(duty) } else { None }
    }

    /// A way to stop it.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Serves until it is stopped, or the log fails. Sessions outlive a stop.
    pub fn run(self) -> Result<()> {
        match self.role {
            Role::Standalone(duty) => run_alone(*duty, self.ports, &self.stopper),
            Role::Member(membership) => membership.run(self.ports, &self.stopper),
        }
    }
}

fn run_alone(mut duty: Duty, mut ports: Ports, stopper: &Stopper) -> Result<()> {
    let mut deadline = Some(Instant::now());
    while !stopper.is_stopped() {
        if let Some(bell) = duty.seat.new_bell.take() {
            ports.hear(&bell)?;
            (deadline, ports.accept_at) = (Some(Instant::now()), Some(Instant::now()));
        }
        let Some(station) = &duty.seat.station else {
            await_store(&mut duty, &mut ports, stopper)?;
            continue;
        };
        if ports.await_turn(&station.pace, deadline)? {
            deadline = duty.turn(|station| {
                let now = station.now();
                let ready = ports.dispatch(&mut station.clients, now);
                let deadline = station.turn(now)?.into_iter().chain(ports.accept_at).min();
                station.pace.note_turn(ready, now.instant, Instant::now());
                Ok(deadline)
            })?;
        }
    }
    duty.seat.station.as_mut().map_or(Ok(()), Station::drain)
}

/// Returns once a new standby has its source's snapshot, or is stopped.
fn await_store(duty: &mut Duty, ports: &mut Ports, stopper: &Stopper) -> Result<()> {
    let (runtime, mut turned) = (threads::new_runtime()?, Ok(None));
    runtime.block_on(async {
        let ready = ports.readiness()?;
        let is_over = || {
            turned = duty.turn(|_| Ok(None));
            turned.is_err() || duty.seat.station.is_some() || stopper.is_stopped()
        };
        excuse(ports, &ready, is_over).await
    })?;
    turned.map(drop)
}

/// Takes over from a ZooKeeper that has run in the same directories.
fn take_over_zookeeper_files(config: &Config) -> Result<()> {
    let dir = &config.data_dir;
    let adopted = match config.ensemble.is_some() || config.standby.of.is_some() {
        // Its own files may be behind another server's, so only the operator can import.
        true => zookeeper::require_imported(dir, &config.store).map(|()| None),
        false => zookeeper::adopt(dir, &config.store),
    };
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
