//! The addresses of the stores' servers, and which of ours to call them from.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs, UdpSocket};
use std::sync::{Arc, PoisonError, RwLock, Weak};
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use socket2::{Domain, Socket, Type};

use super::mount::{Flaw, MountError};
use super::table::Table;
use crate::Listen;
use crate::threads::spawn;

const LOOKUP_INTERVAL: Duration = Duration::from_secs(10);
/// How long the start waits to hear which servers are routers. Later ones say so when they are used.
const PROBE_PATIENCE: Duration = Duration::from_millis(500);
const PROBE_THREADS: usize = 32;

/// Each server's addresses. Names are looked up on a thread of their own, since that can block.
pub(super) struct Members(Arc<Known>);

type Known = HashMap<String, RwLock<Vec<SocketAddr>>>;

impl Members {
    pub fn look_up(table: &Table) -> io::Result<Self> {
        let members = table.mounts.iter().flat_map(|mount| &mount.members);
        let known = Arc::new(members.map(|it| (it.to_string(), RwLock::default())).collect());
        for (name, error) in refresh(&known) {
            tracing::warn!("cannot look up {name}, and will keep trying: {error}");
        }
        if known.keys().any(|name| name.parse::<SocketAddr>().is_err()) {
            let known = Arc::downgrade(&known);
            spawn("names", || keep_fresh(known))?;
        }
        Ok(Self(known))
    }

    pub fn addresses(&self, member: &Listen) -> Vec<SocketAddr> {
        self.0[&member.to_string()].read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Refuses a mount that leads to one of the ports in `own`.
    pub fn refuse_loops(&self, table: &Table, own: &[SocketAddr]) -> Result<(), MountError> {
        let is_own = |address: SocketAddr| {
            let mut ports = own.iter().filter(|own| own.port() == address.port());
            ports.any(|own| match own.ip() {
                any if any.is_unspecified() => {
                    (any.is_ipv6() || address.is_ipv4()) && is_local(address.ip())
                }
                one => one.to_canonical() == address.ip(),
            })
        };
        self.refuse(table, is_own, Flaw::Loop)
    }

    /// Refuses a mount of another router, as far as those are running.
    pub fn refuse_routers(&self, table: &Table) -> Result<(), MountError> {
        let members = table.mounts.iter().flat_map(|mount| &mount.members);
        let mut all: Vec<_> = members.flat_map(|member| self.addresses(member)).collect();
        all.sort_unstable();
        all.dedup();
        let deadline = Instant::now() + PROBE_PATIENCE;
        let routers: Vec<_> = std::thread::scope(|scope| {
            let probe = |some: &[SocketAddr]| -> Vec<_> {
                some.iter()
                    .copied()
                    .filter(|&it| is_router(it, deadline).unwrap_or(false))
                    .collect()
            };
            let shares = all.chunks(all.len().div_ceil(PROBE_THREADS).max(1));
            let threads: Vec<_> = shares.map(|share| scope.spawn(move || probe(share))).collect();
            threads.into_iter().flat_map(|thread| thread.join().unwrap_or_default()).collect()
        });
        self.refuse(table, |address| routers.contains(&address), Flaw::Router)
    }

    fn refuse(
        &self,
        table: &Table,
        is_bad: impl Fn(SocketAddr) -> bool,
        flaw: fn(Listen) -> Flaw,
    ) -> Result<(), MountError> {
        table.mounts.iter().try_for_each(|mount| {
            let mut members = mount.members.iter();
            let bad = members.find(|member| self.addresses(member).into_iter().any(&is_bad));
            bad.map_or(Ok(()), |member| Err(mount.refuse(flaw(member.clone()))))
        })
    }
}

fn keep_fresh(known: Weak<Known>) {
    loop {
        std::thread::sleep(LOOKUP_INTERVAL);
        let Some(known) = known.upgrade() else { return };
        refresh(&known);
    }
}

/// A name that cannot be looked up keeps the addresses that it had.
fn refresh(known: &Known) -> Vec<(&str, io::Error)> {
    let failures = known.iter().filter_map(|(name, addresses)| {
        let found = name.to_socket_addrs().map(|found| found.map(as_reached).collect());
        let kept =
            found.map(|found| *addresses.write().unwrap_or_else(PoisonError::into_inner) = found);
        Some((name.as_str(), kept.err()?))
    });
    failures.collect()
}

/// Where a connection to `address` arrives.
fn as_reached(mut address: SocketAddr) -> SocketAddr {
    address.set_ip(match address.ip().to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        other => other,
    });
    address
}

fn is_router(address: SocketAddr, deadline: Instant) -> io::Result<bool> {
    let left = || deadline.saturating_duration_since(Instant::now());
    let (mut socket, mut answer) = (TcpStream::connect_timeout(&address, left())?, String::new());
    socket.set_read_timeout(Some(left()))?;
    socket.write_all(b"srvr")?;
    socket.take(4096).read_to_string(&mut answer)?;
    Ok(answer.lines().any(|line| line == "Mode: router"))
}

/// The address that the kernel would call `target` from. No packet is sent.
fn source_for(target: IpAddr) -> Option<IpAddr> {
    let any: IpAddr =
        if target.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect((target, 1)).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

/// Whether it is this machine's. Binding to it would not tell, where `ip_nonlocal_bind` is set.
pub(super) fn is_local(address: IpAddr) -> bool {
    address.is_loopback() || source_for(address) == Some(address)
}

/// Starts to connect. A client on this machine has every address of it, and the call comes from
/// the one that the client used, if that can reach the server.
pub(super) fn call(
    server: SocketAddr,
    local_client: Option<IpAddr>,
) -> io::Result<mio::net::TcpStream> {
    let socket = Socket::new(Domain::for_address(server), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    if let Some(client) = local_client
        && client.is_ipv4() == server.is_ipv4()
        && (!client.is_loopback() || is_local(server.ip()))
        && source_for(server.ip()) != Some(client)
    {
        socket.bind(&SocketAddr::new(client, 0).into())?;
    }
    match socket.connect(&server.into()) {
        Err(error)
            if rustix::io::Errno::from_io_error(&error) != Some(rustix::io::Errno::INPROGRESS) =>
        {
            Err(error)
        }
        _ => Ok(mio::net::TcpStream::from_std(socket.into())),
    }
}
