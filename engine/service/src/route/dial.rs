//! Opens a link: tries a store's servers in turn, and says whose connection it is.
//!
//! Invariant: no link opens on which the store would take the router's address for the client's.
//! Either it is the client's too, or the store has been told that it is not, or the operator has
//! said that it gives no rights.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use aws_lc_rs::hmac;
use mio::{Interest, Token};
use treering_format::wire::{Code, Connect, Introduction, Listener, Request, Response};

use super::link::{Link, State, unchanged};
use super::{Context, members, token};
use crate::client::{ByteQueue, Connection, Security, Transport};

/// All of a store's servers together get half of the session's timeout, within these bounds.
const PATIENCE: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(10);

pub(super) struct Dial {
    pub is_resuming: bool,
    token: Token,
    first_frame: Vec<u8>,
    /// The client's address, if that is one of this machine's.
    local_client: Option<IpAddr>,
    untried: Vec<SocketAddr>,
    patience: Duration,
    pub deadline: Instant,
    /// Whether this server has answered the introduction.
    is_treering: bool,
}

impl Dial {
    pub fn new(
        (id, client): (usize, &Connection),
        store: usize,
        connect: &Connect<'_>,
        cx: &Context<'_>,
    ) -> Self {
        let local_client = Some(client.peer.ip()).filter(|&address| members::is_local(address));
        let address = local_client.map_or(client.peer.ip().to_string(), |_| String::new());
        let certified = client.credentials.identities.iter().find(|(scheme, _)| *scheme == "x509");
        let key = cx.config.route_key.as_ref();
        let subject = certified.filter(|_| key.is_some()).map_or(&[][..], |(_, subject)| subject);
        let said = Introduction { address: address.as_bytes(), subject, proof: b"" };
        let (proof, mut first_frame) = (key.map(|key| hmac::sign(key, &said.claim())), Vec::new());
        Introduction { proof: proof.as_ref().map_or(b"", AsRef::as_ref), ..said }
            .encode(connect, &mut first_frame);

        let members = &cx.table.first_mount_of(store).members;
        let mut untried: Vec<_> = members.iter().flat_map(|it| cx.members.addresses(it)).collect();
        let count = untried.len().max(1);
        untried.rotate_left((cx.config.store.log.platform.random)() as usize % count);
        Self {
            is_resuming: connect.session != 0,
            token: token(id, store),
            first_frame,
            local_client,
            untried,
            patience: (connect.timeout() / 2).clamp(*PATIENCE.start(), *PATIENCE.end())
                / count as u32,
            deadline: cx.now.instant,
            is_treering: false,
        }
    }
}

impl Link {
    pub fn call_next(&mut self, cx: &mut Context<'_>) {
        let State::Dialing(dial) = &mut self.state else { return };
        (self.input, self.output) = Default::default();
        let mut why =
            "none of its servers takes the connection (down, or at maxClientCnxns?)".into();
        while let Some(server) = dial.untried.pop() {
            let called = members::call(server, dial.local_client).and_then(|mut socket| {
                let interest = Interest::READABLE | Interest::WRITABLE;
                cx.registry.register(&mut socket, dial.token, interest).map(|()| socket)
            });
            match called {
                Ok(socket) => {
                    self.transport = Some(Transport::new(Box::new(socket), Security::Plain));
                    self.output.tail().extend_from_slice(&dial.first_frame);
                    (dial.deadline, dial.is_treering) = (cx.now.instant + dial.patience, false);
                    return;
                }
                Err(error) => why = error.to_string(),
            }
        }
        self.refuse(Code::ConnectionLoss, &why, cx);
    }

    /// Takes the server's first frames, or goes on to the next server. Says whether it did either.
    pub fn go_on_dialing(&mut self, cx: &mut Context<'_>) -> bool {
        let State::Dialing(dial) = &mut self.state else { return false };
        let is_lost = self.transport.is_none() || dial.deadline <= cx.now.instant;
        let Some(frame) = self.input.next_frame() else {
            if is_lost {
                self.call_next(cx);
            }
            return is_lost;
        };
        let is_safe = dial.is_treering
            || dial.local_client.is_some()
            || cx.table.stores[self.store].has_no_ip_acls;
        let (listener, connected) = (Listener::decode(frame), Response::connected(frame));
        self.input.consume(4 + frame.len());
        match (listener, connected) {
            (Some(Listener::Store), _) => dial.is_treering = true,
            (Some(Listener::Router), _) => {
                self.refuse(Code::ConnectionLoss, "it is a router, and that could make a loop", cx)
            }
            (None, Ok((Some(_), _))) if !is_safe => {
                if !dial.is_resuming {
                    self.output = ByteQueue::default();
                    Request::CloseSession.encode(0, self.output.tail(), unchanged);
                    self.send();
                }
                let why = "it would take clients on other machines to have this router's address. \
                           If no ip ACL there covers that address, say so with --no-ip-acls";
                self.refuse(Code::NoAuth, why, cx);
            }
            (None, Ok((Some(session), is_read_only))) => {
                (self.state, self.session, self.is_read_only) =
                    (State::Open, session, is_read_only);
            }
            (None, Ok((None, _))) if dial.is_resuming => {
                (self.state, self.transport) = (State::Expired, None);
            }
            (None, _) => self.call_next(cx),
        }
        true
    }

    fn refuse(&mut self, code: Code, why: &str, cx: &mut Context<'_>) {
        let hosts = cx.table.first_mount_of(self.store).hosts();
        cx.complain(format_args!("the store {hosts} cannot be used: {why}"));
        (self.state, self.transport) = (State::Refused(code), None);
    }
}
