//! The event loop.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use mio::net::TcpListener;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use treering_store::log::disk::Bell;
use treering_store::offline::{State, zookeeper};
use treering_store::tree::{Keeper, Now, Tree};

use crate::client::{Clients, EARLY_FLUSH_BYTES};
use crate::listener::Bound;
use crate::pace::Pace;
use crate::{Config, Error, Result};

const BELL: Token = Token(usize::MAX);
const LISTENERS: Token = Token(usize::MAX - 1);
const ACCEPTS_PER_TURN: usize = 64;
/// How long accepting rests after a failure, such as running out of descriptors.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// A standalone server.
pub struct Server {
    poll: Poll,
    /// Each with whether it is the port for TLS.
    listeners: Vec<(TcpListener, bool)>,
    /// When to accept without being prompted, because connections may be queued.
    accept_at: Option<Instant>,
    pace: Pace,
    keeper: Keeper,
    clients: Clients,
    stopper: Stopper,
}

/// Stops a [`Server`] from another thread.
#[derive(Clone)]
pub struct Stopper {
    stopped: Arc<AtomicBool>,
    bell: Bell,
}

impl Stopper {
    /// Makes [`Server::run`] finish what it has begun, and return.
    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
        self.bell.ring();
    }
}

impl Server {
    /// Recovers the store, and listens.
    pub fn start(mut config: Config) -> Result<Self> {
        let ports = [(&mut config.listen, false), (&mut config.secure_listen, true)].into_iter();
        let ports = ports.filter_map(|(listen, is_secure)| Some((listen.as_mut()?, is_secure)));
        let bound = ports.map(|(listen, is_secure)| Ok((Bound::new(listen)?, is_secure)));
        let bound = bound.collect::<Result<Vec<_>>>()?;
        import_zookeeper_files(&config)?;
        let keeper = Keeper::open(&config.data_dir, config.store.clone(), config.timing.clone())?;

        let (poll, bell, mut listeners) = (Poll::new()?, keeper.engine.bell().clone(), Vec::new());
        for (port, is_secure) in bound {
            let mut listener = port.listen()?;
            poll.registry().register(&mut listener, LISTENERS, Interest::READABLE)?;
            listeners.push((listener, is_secure));
        }
        // Each ring is an edge, so the bell never has to be read.
        poll.registry().register(
            &mut SourceFd(&bell.as_fd().as_raw_fd()),
            BELL,
            Interest::READABLE,
        )?;
        let stopper = Stopper { stopped: Arc::default(), bell };
        let (clients, pace) = (Clients::new(config), Pace::new(Instant::now()));
        Ok(Self { poll, listeners, accept_at: None, pace, keeper, clients, stopper })
    }

    /// Where it listens, with the port for TLS last. Each comes with whether it is that one.
    pub fn addresses(&self) -> Result<Vec<(SocketAddr, bool)>> {
        self.listeners
            .iter()
            .map(|(listener, is_secure)| Ok((listener.local_addr()?, *is_secure)))
            .collect()
    }

    /// The committed state.
    pub fn tree(&self) -> &Tree {
        self.keeper.tree()
    }

    /// A way to stop it.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Serves until it is stopped, or the log fails. Sessions outlive a stop.
    pub fn run(mut self) -> Result<()> {
        let (mut events, mut deadline) = (Events::with_capacity(1024), Some(Instant::now()));
        while !self.stopper.stopped.load(SeqCst) {
            let now = Instant::now();
            let mut timeout = deadline.map(|deadline| deadline.saturating_duration_since(now));
            if self.pace.is_lingering(now) {
                // The client may be waiting for this very core.
                std::thread::yield_now();
                timeout = Some(Duration::ZERO);
            }
            match self.poll.poll(&mut events, timeout) {
                // A write that finishes on the ring interrupts the wait, and has rung the bell.
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                polled => polled?,
            }
            if !events.is_empty() || deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                deadline = self.turn(&events)?;
            }
        }
        let Self { keeper, clients, .. } = &mut self;
        let now = Instant::now();
        keeper.engine.drain(now, |tree, ()| clients.release(tree, now))?;
        clients.send_all(keeper, Now::read());
        Ok(())
    }

    /// Does all that there is to do, and returns when there will be more.
    fn turn(&mut self, events: &Events) -> Result<Option<Instant>> {
        let (now, mut ready) = (Now::read(), 0);
        for event in events {
            match event.token() {
                BELL => {}
                LISTENERS => self.accept_at = self.accept_at.or(Some(now.instant)),
                Token(id) => {
                    self.clients.note_ready(id, event);
                    ready += 1;
                }
            }
        }
        if self.accept_at.is_some_and(|at| at <= now.instant) {
            self.accept_at = self.accept(now);
        }
        self.clients.serve_ready(&mut self.keeper, now)?;
        self.commit_inline_if_quicker(now.instant)?;
        let Self { keeper, clients, .. } = self;
        let chores = keeper.do_chores(now, |session| clients.note_expired(session, now.instant))?;
        let stepped_at = Instant::now();
        let work = keeper.engine.step(stepped_at, |tree, ()| clients.release(tree, stepped_at))?;
        clients.send_all(keeper, now);
        let sockets = clients.deadline(keeper, now);
        self.pace.note_turn(ready, now.instant, Instant::now());
        Ok([chores, work, sockets, self.accept_at].into_iter().flatten().min())
    }

    fn commit_inline_if_quicker(&mut self, now: Instant) -> Result<()> {
        let is_small = (1..EARLY_FLUSH_BYTES).contains(&self.keeper.engine.unflushed_bytes());
        if is_small && self.pace.may_block(self.clients.stats.last_read, now) {
            let began = Instant::now();
            self.keeper.engine.flush_and_wait(now)?;
            self.pace.note_blocked(began, Instant::now());
        }
        Ok(())
    }

    /// Returns when to accept again without being prompted.
    fn accept(&mut self, now: Now) -> Option<Instant> {
        let Self { listeners, clients, poll, .. } = self;
        let drain = |(listener, is_secure): &(TcpListener, bool)| {
            for _ in 0..ACCEPTS_PER_TURN {
                match listener.accept() {
                    Ok(accepted) => clients.admit(accepted, *is_secure, poll.registry(), now),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
                    Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        clients.complain(
                            now.instant,
                            format_args!("cannot accept a connection: {error}"),
                        );
                        return Some(now.instant + ACCEPT_RETRY);
                    }
                }
            }
            Some(now.instant)
        };
        listeners.iter().filter_map(drain).min()
    }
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
