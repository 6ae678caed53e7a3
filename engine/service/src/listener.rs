//! A socket that others connect to.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

use socket2::{Domain, Socket, Type};

use crate::{Error, Listen, Result};

const BACKLOG: i32 = 4096;

/// Where a client on this machine finds what listens on `address`. A socket for every interface takes
/// IPv4 too.
pub fn reachable(address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        (Ipv4Addr::LOCALHOST, address.port()).into()
    } else {
        address
    }
}

/// A port that is ours, and refuses connections until there is a state to serve.
pub(crate) struct Bound(Socket, Listen);

impl Bound {
    /// If `listen` asks for any port, it is told which it got.
    pub fn new(listen: &mut Listen) -> Result<Self> {
        let bound = Self::bind(listen).and_then(|socket| Ok((socket.local_addr()?, socket)));
        let (address, socket) =
            bound.map_err(|cause| Error::Listen { address: listen.clone(), cause })?;
        listen.port = address.as_socket().map_or(listen.port, |address| address.port());
        Ok(Self(socket, listen.clone()))
    }

    fn bind(listen: &Listen) -> io::Result<Socket> {
        let mut addresses: Vec<SocketAddr> = match &listen.host {
            Some(host) => (host.as_str(), listen.port).to_socket_addrs()?.collect(),
            None => vec![
                (Ipv6Addr::UNSPECIFIED, listen.port).into(),
                (Ipv4Addr::UNSPECIFIED, listen.port).into(),
            ],
        };
        // Java prefers IPv4 for a name, so that is where its clients look.
        addresses.sort_by_key(|address| address.is_ipv6() && listen.host.is_some());
        let mut bound = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in addresses {
            bound = Self::to(address);
            if !bound.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::AddrInUse) {
                break;
            }
        }
        bound
    }

    fn to(address: SocketAddr) -> io::Result<Socket> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.set_reuse_address(true)?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        Ok(socket)
    }

    pub fn listen(self) -> Result<TcpListener> {
        self.0.listen(BACKLOG).map_err(|cause| Error::Listen { address: self.1, cause })?;
        Ok(self.0.into())
    }
}
