//! The leader decides what its followers forward.

use hashbrown::HashMap;
use treering_format::Malformed;
use treering_format::quorum::{Answer, Ask, MemberId, Then};
use treering_format::tree::Session;
use treering_format::wire::{Code, Connect, Request};
use treering_store::tree::{Keeper, Now};
use treering_tree::{Caller, Credentials};

use super::Clients;
use super::write::{decide_close, decide_greeting, decide_write, refuse};
use crate::Result;

/// A connection at a follower.
type Place = (MemberId, u64);

#[derive(Default)]
pub(super) struct Downlink {
    /// Where each session that is not here has last been seen to arrive.
    places: HashMap<u64, Place>,
}

impl Downlink {
    pub fn forget(&mut self, session: u64) {
        self.places.remove(&session);
    }
}

#[derive(Default)]
struct Speaker {
    place: Place,
    session: u64,
    credentials: Credentials,
}

/// One batch from a follower, as far as it has been decided.
pub(crate) struct Forwarded<'a> {
    follower: MemberId,
    pub undecided: &'a [u8],
    speaker: Speaker,
    pub answers: Vec<u8>,
}

impl<'a> Forwarded<'a> {
    pub fn new(follower: MemberId, asks: &'a [u8]) -> Self {
        Self { follower, undecided: asks, speaker: Speaker::default(), answers: Vec::new() }
    }
}

impl Clients {
    /// Stops early if the engine gets backlogged, since a short request can make a long transaction.
    /// The inner error is the follower's, and the outer one ends the server.
    pub fn decide_for(
        &mut self,
        Forwarded { follower, undecided, speaker, answers }: &mut Forwarded<'_>,
        keeper: &mut Keeper,
        now: Now,
    ) -> Result<Result<(), Malformed>> {
        let (mut asks, mut reply) = (Ask::decode_all(undecided), Vec::new());
        while !keeper.engine.is_backlogged()
            && let Some(ask) = asks.next()
        {
            reply.clear();
            let (awaited, then) = match ask {
                Err(malformed) => return Ok(Err(malformed)),
                Ok(Ask::From { serial, session, address, is_super, identities }) => {
                    let known = |(scheme, id): (&str, &[u8])| {
                        Some((
                            ["digest", "sasl", "x509"].into_iter().find(|&one| one == scheme)?,
                            id.into(),
                        ))
                    };
                    let identities = identities.into_iter().filter_map(known).collect();
                    let credentials = Credentials { is_super, address, identities };
                    *speaker = Speaker { place: (*follower, serial), session, credentials };
                    continue;
                }
                Ok(Ask::Heard { session, timeout_ms }) => {
                    if let Some(&live) = keeper.tree().session(session) {
                        keeper.touch(&Session { timeout_ms, ..live }, now);
                    }
                    continue;
                }
                Ok(Ask::Greeting(body)) => {
                    self.greet_for(speaker.place, body, keeper, now, &mut reply)?
                }
                Ok(Ask::Request(body)) => {
                    self.request_for(speaker, body, keeper, now, &mut reply)?
                }
            };
            Answer { reply: &reply, awaited, then }.encode(answers);
        }
        *undecided = asks.rest();
        Ok(Ok(()))
    }

    fn greet_for(
        &mut self,
        place: Place,
        body: &[u8],
        keeper: &mut Keeper,
        now: Now,
        reply: &mut Vec<u8>,
    ) -> Result<(u64, Then)> {
        let then = match Connect::decode(body) {
            Ok(connect) if connect.last_zxid <= keeper.tree().decided_zxid() => {
                decide_greeting(keeper, &connect, now, reply)?
            }
            _ => {
                let complaint =
                    format_args!("a client of member {} has seen a zxid from the future", place.0);
                self.complain(now.instant, complaint);
                Then::Close
            }
        };
        if let Then::Serve(session) = then {
            self.downlink.places.insert(session.id, place);
            if let Some(&id) = self.by_session.get(&session.id) {
                self.connections[id].has_moved = true;
            }
        }
        Ok((keeper.tree().decided_zxid(), then))
    }

    #[inline]
    fn request_for(
        &self,
        Speaker { place, session, credentials }: &Speaker,
        body: &[u8],
        keeper: &mut Keeper,
        now: Now,
        reply: &mut Vec<u8>,
    ) -> Result<(u64, Then)> {
        let Some((header, Ok(request))) = Request::decode(body) else {
            return Ok((0, Then::Close));
        };
        let caller = Caller { session: *session, credentials, rules: self.config.rules };
        let code = match request {
            _ if keeper.tree().session(*session).is_none() => Code::SessionExpired,
            _ if self.downlink.places.get(session) != Some(place) => Code::SessionMoved,
            Request::Write(op) => {
                return Ok((decide_write(keeper, &caller, header, &[op], now, reply)?, Then::GoOn));
            }
            Request::Multi(ops) => {
                return Ok((decide_write(keeper, &caller, header, &ops, now, reply)?, Then::GoOn));
            }
            Request::CloseSession => {
                return Ok((decide_close(keeper, *session, header.xid, now, reply)?, Then::Close));
            }
            _ => Code::Unimplemented,
        };
        refuse(header.xid, code, reply);
        // The end of a session is not final until it is committed.
        Ok((keeper.tree().decided_zxid(), Then::Close))
    }
}
