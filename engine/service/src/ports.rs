//! The clients' ports, and the readiness of their sockets.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use mio::net::TcpListener;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};
use tokio::io::unix::AsyncFd;
use treering_store::log::disk::Bell;
use treering_store::tree::Now;

use crate::client::{Door, Readiness, Socket};
use crate::listener::Bound;
use crate::pace::Pace;
use crate::{Config, Result};

const BELLS: Token = Token(usize::MAX);
const LISTENERS: Token = Token(usize::MAX - 1);
const ACCEPTS_PER_TURN: usize = 64;
/// How long accepting rests after a failure, such as running out of descriptors.
pub(crate) const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Whoever has the connections: a server or a router.
pub(crate) trait Host {
    /// What the next connection that is admitted will be known by.
    fn next_token(&self) -> usize;
    fn admit(&mut self, socket: Box<dyn Socket>, peer: SocketAddr, is_secure_port: bool, now: Now);
    fn note_ready(&mut self, token: usize, ready: Readiness);
    fn door(&mut self) -> &mut Door;
}

pub(crate) struct Ports {
    poll: Poll,
    events: Events,
    /// Each with whether it is the port for TLS.
    pub listeners: Vec<(TcpListener, bool)>,
    /// When to accept without being prompted, because connections may be queued.
    pub accept_at: Option<Instant>,
}

impl Ports {
    /// Takes the ports in `config`, which is told which they are if it asks for any.
    pub fn bind(config: &mut Config) -> Result<Vec<(Bound, bool)>> {
        let ports = [(&mut config.listen, false), (&mut config.secure_listen, true)].into_iter();
        let ports = ports.filter_map(|(listen, is_secure)| Some((listen.as_mut()?, is_secure)));
        ports.map(|(listen, is_secure)| Ok((Bound::new(listen)?, is_secure))).collect()
    }

    pub fn open(bound: Vec<(Bound, bool)>) -> Result<Self> {
        let (poll, mut listeners) = (Poll::new()?, Vec::new());
        for (port, is_secure) in bound {
            let mut listener = TcpListener::from_std(port.listen()?);
            poll.registry().register(&mut listener, LISTENERS, Interest::READABLE)?;
            listeners.push((listener, is_secure));
        }
        Ok(Self { poll, events: Events::with_capacity(1024), listeners, accept_at: None })
    }

    pub fn addresses(&self) -> io::Result<Vec<(SocketAddr, bool)>> {
        let all = self.listeners.iter();
        all.map(|(listener, is_secure)| Ok((listener.local_addr()?, *is_secure))).collect()
    }

    /// Has `bell` end a wait. Each ring is an edge, so it never has to be read.
    pub fn hear(&self, bell: &Bell) -> io::Result<()> {
        let bell = bell.as_fd().as_raw_fd();
        self.poll.registry().register(&mut SourceFd(&bell), BELLS, Interest::READABLE)
    }

    /// For adding sockets of the host's own.
    pub fn registry(&self) -> io::Result<Registry> {
        self.poll.registry().try_clone()
    }

    /// Lets a task of the current runtime wait until there are events.
    #[expect(unsafe_code)]
    pub fn readiness(&self) -> io::Result<AsyncFd<Registry>> {
        let epoll = self.registry()?;
        // SAFETY: the clone owns its descriptor, and keeps that one open until it is dropped.
        Ok(unsafe { AsyncFd::register_with_interest(epoll, tokio::io::Interest::READABLE) }?)
    }

    /// Waits for events, and says whether there are any.
    pub fn wait(&mut self, timeout: Option<Duration>) -> io::Result<bool> {
        match self.poll.poll(&mut self.events, timeout) {
            // A write that finishes on the ring interrupts the wait, and has rung the bell.
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(false),
            polled => polled.map(|()| !self.events.is_empty()),
        }
    }

    /// Waits for events or for `deadline`, and says whether a turn is due.
    pub fn await_turn(&mut self, pace: &Pace, deadline: Option<Instant>) -> io::Result<bool> {
        let now = Instant::now();
        let mut timeout = deadline.map(|deadline| deadline.saturating_duration_since(now));
        if pace.is_lingering(now) {
            // The other end may be waiting for this very core.
            std::thread::yield_now();
            timeout = Some(Duration::ZERO);
        }
        Ok(self.wait(timeout)? || deadline.is_some_and(|deadline| deadline <= Instant::now()))
    }

    /// Whether the last wait may have left events behind.
    pub fn may_have_more(&self) -> bool {
        self.events.iter().count() == self.events.capacity()
    }

    /// Tells `clients` of the events and of new connections. Returns how many of theirs were ready.
    pub fn dispatch(&mut self, clients: &mut impl Host, now: Now) -> usize {
        let mut ready = 0;
        for event in &self.events {
            match event.token() {
                BELLS => {}
                LISTENERS => self.accept_at = self.accept_at.or(Some(now.instant)),
                Token(id) => {
                    let is_hung_up = event.is_read_closed() || event.is_error();
                    let (is_readable, is_writable) = (event.is_readable(), event.is_writable());
                    clients.note_ready(id, Readiness { is_readable, is_writable, is_hung_up });
                    ready += 1;
                }
            }
        }
        self.events.clear();
        if self.accept_at.is_some_and(|at| at <= now.instant) {
            let listeners = self.listeners.iter();
            self.accept_at = listeners.filter_map(|port| self.accept(port, clients, now)).min();
        }
        ready
    }

    /// Returns when to accept again without being prompted.
    fn accept(
        &self,
        (listener, is_secure): &(TcpListener, bool),
        clients: &mut impl Host,
        now: Now,
    ) -> Option<Instant> {
        for _ in 0..ACCEPTS_PER_TURN {
            let admitted = listener.accept().and_then(|(mut socket, peer)| {
                let (id, interest) =
                    (clients.next_token(), Interest::READABLE | Interest::WRITABLE);
                socket.set_nodelay(true)?;
                self.poll.registry().register(&mut socket, Token(id), interest)?;
                clients.admit(Box::new(socket), peer, *is_secure, now);
                Ok(())
            });
            match admitted {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    clients
                        .door()
                        .complain(now.instant, format_args!("cannot accept a connection: {error}"));
                    return Some(now.instant + ACCEPT_RETRY);
                }
            }
        }
        Some(now.instant)
    }
}
