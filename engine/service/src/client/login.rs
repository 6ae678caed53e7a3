//! The requests by which a connection proves who it is.

use treering_format::wire::{Code, Reply};
use treering_store::tree::Now;

use super::Clients;
use crate::auth::sasl::Challenge;
use crate::tls;

impl Clients {
    /// Gives a connection what it has before its first request.
    pub(super) fn identify(&mut self, id: usize) {
        let (connection, policy) = (&mut self.connections[id], &self.config.auth);
        connection.credentials.is_super = policy.skips_acls;
        let subject = connection.transport.certificate().and_then(tls::subject);
        if let Some(subject) = subject.filter(|subject| !subject.is_empty()) {
            policy.grant(&mut connection.credentials, "x509", subject.into());
        }
    }

    pub(super) fn add_auth(&mut self, id: usize, xid: i32, scheme: &[u8], secret: &[u8], now: Now) {
        match self.config.auth.add(&mut self.connections[id].credentials, scheme, secret) {
            Ok(()) => self.reply_in_turn(id, xid, 0, Ok(()), now),
            Err(code) => self.turn_away(id, xid, code, "its addAuth is not accepted", now),
        }
    }

    pub(super) fn step_sasl(&mut self, id: usize, xid: i32, token: &[u8], now: Now) {
        let (connection, policy) = (&mut self.connections[id], &self.config.auth);
        let answer = match (&policy.sasl_users, connection.challenge.take()) {
            // So ZooKeeper answers when it has no SASL, and its clients then go on without.
            (None, _) => Ok(None),
            (Some(_), None) if token.is_empty() => {
                let challenge = Challenge::new(self.config.store.log.platform.random_u128());
                Ok(Some(connection.challenge.insert(challenge).token()))
            }
            (Some(_), None) => Err("it tries a SASL mechanism other than DIGEST-MD5"),
            (Some(users), Some(challenge)) => challenge
                .verify(token, users)
                .map(|proof| {
                    policy.grant(&mut connection.credentials, "sasl", proof.user.into());
                    Some(proof.answer)
                })
                .ok_or("its SASL user or password is wrong"),
        };
        let code = match answer {
            Err(_) if policy.required_schemes.contains(&"sasl") => Some(Code::AuthRequired),
            Err(_) if !policy.keeps_failed_sasl => Some(Code::AuthFailed),
            _ => None,
        };
        // The Java client reads a token even from a refusal, and takes a null one for failure.
        let token =
            answer.inspect_err(|why| self.note_failed_login(id, why, now)).unwrap_or_default();
        self.reply_with(id, now, |out| {
            let mut reply = Reply::new(out, xid, 0);
            code.inspect(|&code| reply.fail(code));
            reply.data(token.as_deref().map(str::as_bytes));
        });
        if code.is_some() {
            self.finish(id, now.instant);
        }
    }

    fn note_failed_login(&mut self, id: usize, why: &str, now: Now) {
        let peer = self.connections[id].peer;
        self.complain(now.instant, format_args!("{peer} is refused: {why}"));
        self.stats.failed_logins += 1;
    }

    /// Answers with `code`, and closes the connection.
    pub(super) fn turn_away(&mut self, id: usize, xid: i32, code: Code, why: &str, now: Now) {
        self.note_failed_login(id, why, now);
        self.reply_in_turn(id, xid, 0, Err(code), now);
        self.finish(id, now.instant);
    }
}
