//! The requests by which a connection proves who it is.

use std::net::IpAddr;

use aws_lc_rs::hmac;
use treering_format::wire::{Code, Introduction, Listener, Reply};
use treering_store::tree::Now;

use super::{Clients, Connection};
use crate::Config;
use crate::auth::sasl::Challenge;

/// What came of one SASL request.
pub(crate) struct SaslStep {
    /// The token to answer with, or why the login has failed.
    pub answer: Result<Option<String>, &'static str>,
    /// Whom it has just proved the connection to be.
    pub user: Option<String>,
    /// With this, the connection is to be closed.
    pub code: Option<Code>,
}

impl SaslStep {
    pub fn reply(&self, xid: i32, out: &mut Vec<u8>) {
        let mut reply = Reply::new(out, xid, 0);
        self.code.inspect(|&code| reply.fail(code));
        // The Java client reads a token even from a refusal, and takes a null one for failure.
        reply.data(self.answer.as_ref().ok().and_then(Option::as_deref).map(str::as_bytes));
    }
}

impl Connection {
    pub fn step_sasl(&mut self, config: &Config, token: &[u8]) -> SaslStep {
        let (policy, mut user) = (&config.auth, None);
        let answer = match (&policy.sasl_users, self.challenge.take()) {
            // So ZooKeeper answers when it has no SASL, and its clients then go on without.
            (None, _) => Ok(None),
            (Some(_), None) if token.is_empty() => {
                let challenge = Challenge::new(config.store.log.platform.random_u128());
                Ok(Some(self.challenge.insert(challenge).token()))
            }
            (Some(_), None) => Err("it tries a SASL mechanism other than DIGEST-MD5"),
            (Some(users), Some(challenge)) => challenge
                .verify(token, users)
                .map(|proof| {
                    policy.grant(&mut self.credentials, "sasl", proof.user.clone().into());
                    user = Some(proof.user);
                    Some(proof.answer)
                })
                .ok_or("its SASL user or password is wrong"),
        };
        let code = match answer {
            Err(_) if policy.required_schemes.contains(&"sasl") => Some(Code::AuthRequired),
            Err(_) if !policy.keeps_failed_sasl => Some(Code::AuthFailed),
            _ => None,
        };
        SaslStep { answer, user, code }
    }
}

impl Clients {
    /// A router's address is never its client's. What it says of the client needs proof, since
    /// anybody can say it. `false` if the connection is refused.
    pub(super) fn take_introduction(&mut self, id: usize, first_frame: &[u8], now: Now) -> bool {
        let connection = &mut self.connections[id];
        let Some(said) = Introduction::decode(first_frame) else { return true };
        if std::mem::replace(&mut connection.is_routed, true) {
            return true;
        }
        Listener::Store.encode(connection.output.tail());
        let (who, peer) = (&mut connection.credentials, connection.peer);
        who.address = who.address.filter(|_| said.address.is_empty());
        let key = self.config.route_key.as_ref();
        if key.is_none_or(|key| hmac::verify(key, &said.claim(), said.proof).is_err()) {
            if key.is_some() || !said.proof.is_empty() {
                let why = "the two do not have the same route.secret";
                self.complain(now.instant, format_args!("router {peer} is not believed: {why}"));
            }
            return true;
        }
        if !said.subject.is_empty() {
            self.config.auth.grant(who, "x509", said.subject.into());
        }
        if let Ok(address) = String::from_utf8_lossy(said.address).parse::<IpAddr>() {
            // The router would soon be over the limit itself.
            self.door.note_left(peer.ip());
            let from_there = self.door.open_from(address);
            self.door.note_entered(address);
            connection.peer.set_ip(address);
            who.address = Some(address);
            if from_there >= self.config.max_connections_per_address {
                let why = format!("it has {from_there} connections (maxClientCnxns)");
                self.complain(now.instant, format_args!("{address} is refused: {why}"));
                self.stats.rejected += 1;
                self.finish(id, now.instant);
                return false;
            }
        }
        true
    }

    pub(super) fn add_auth(&mut self, id: usize, xid: i32, scheme: &[u8], secret: &[u8], now: Now) {
        match self.config.auth.add(&mut self.connections[id].credentials, scheme, secret) {
            Ok(()) => self.reply_in_turn(id, xid, 0, Ok(()), now),
            Err(code) => self.turn_away(id, xid, code, "its addAuth is not accepted", now),
        }
    }

    pub(super) fn step_sasl(&mut self, id: usize, xid: i32, token: &[u8], now: Now) {
        let step = self.connections[id].step_sasl(&self.config, token);
        if let Err(why) = step.answer {
            self.note_failed_login(id, why, now);
        }
        self.reply_with(id, now, |out| step.reply(xid, out));
        if step.code.is_some() {
            self.finish(id, now.instant);
        }
    }

    fn note_failed_login(&mut self, id: usize, why: &str, now: Now) {
        let peer = self.connections[id].peer;
        self.door.complain_of(peer, now.instant, format_args!("is refused: {why}"));
        self.stats.failed_logins += 1;
    }

    /// Answers with `code`, and closes the connection.
    pub(super) fn turn_away(&mut self, id: usize, xid: i32, code: Code, why: &str, now: Now) {
        self.note_failed_login(id, why, now);
        self.reply_in_turn(id, xid, 0, Err(code), now);
        self.finish(id, now.instant);
    }
}
