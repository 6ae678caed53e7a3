//! A router: one namespace over many stores.
//!
//! Each client has a connection of its own to each store that it uses, so the stores keep its
//! sessions, watches and identities, and the router keeps nothing that must outlive a connection.
//! Follow a request through `intake`, `plan` and `link`, and its reply through `relay` and `replies`.

mod compose;
mod dial;
mod intake;
mod junction;
mod link;
mod logins;
mod members;
mod mount;
mod plan;
mod record;
mod relay;
mod replies;
mod router;
mod session;
mod table;
mod watches;
mod words;

use std::fmt;
use std::net::SocketAddr;

use mio::{Registry, Token};
use treering_store::tree::Now;

use crate::Config;
use crate::client::{Door, Pressure};
use crate::stats::Stats;
use members::Members;
pub use mount::{Flaw, Mount, MountError};
pub use router::Router;
pub use table::Table;

/// The most that is read from one socket in one turn.
const TURN_BYTES: usize = 64 << 10;

/// What all clients share.
struct Context<'t> {
    table: &'t Table,
    members: &'t Members,
    config: &'t mut Config,
    registry: Registry,
    door: Door,
    pressure: Pressure,
    stats: Stats,
    inbox: Box<[u8]>,
    now: Now,
}

impl Context<'_> {
    fn complain(&mut self, complaint: fmt::Arguments<'_>) {
        self.door.complain(self.now.instant, complaint);
    }

    fn complain_of(&mut self, peer: SocketAddr, complaint: fmt::Arguments<'_>) {
        self.door.complain_of(peer, self.now.instant, complaint);
    }
}

/// A client's own socket is known by its number alone.
fn token(client: usize, store: usize) -> Token {
    Token((store + 1) << 32 | client)
}

/// The client, and the store if the socket is a link.
fn whose(token: usize) -> (usize, Option<usize>) {
    (token & u32::MAX as usize, (token >> 32).checked_sub(1))
}
