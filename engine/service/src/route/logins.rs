//! What a client has proved itself by, so that it can be proved again on each store.

use treering_format::wire::{Code, Request, Response};

use super::Context;
use super::link::{Chore, Link};
use crate::auth::sasl;

/// For all of one connection's `addAuth` requests, which are kept.
const MAX_BYTES: usize = 1 << 20;
const MAX_COUNT: usize = 1000;

#[derive(Default)]
pub(super) struct Logins {
    /// Each with its scheme.
    secrets: Vec<(Vec<u8>, Vec<u8>)>,
    /// Whom the router's own JAAS file has shown the client to be.
    pub sasl_user: Option<String>,
}

impl Logins {
    pub fn add(&mut self, scheme: &[u8], secret: &[u8]) -> Result<(), Code> {
        if !self.secrets.iter().any(|known| (&known.0[..], &known.1[..]) == (scheme, secret)) {
            self.secrets.push((scheme.into(), secret.into()));
        }
        let bytes: usize = self.secrets.iter().map(|known| known.0.len() + known.1.len()).sum();
        (bytes <= MAX_BYTES && self.secrets.len() <= MAX_COUNT)
            .then_some(())
            .ok_or(Code::AuthFailed)
    }

    /// For a link that has just opened.
    pub fn repeat(&self, link: &mut Link) {
        for (scheme, credentials) in &self.secrets {
            link.do_chore(Chore::Login, &Request::Auth { scheme, credentials });
        }
        self.begin_sasl(link);
    }

    /// A SASL response is good for one challenge, so the router answers each store's itself, with
    /// the password that the client has shown that it knows.
    pub fn begin_sasl(&self, link: &mut Link) {
        if self.sasl_user.is_some() {
            link.do_chore(Chore::Challenge, &Request::Sasl(b""));
        }
    }

    /// A store without SASL sends no challenge, and the client has no such identity there.
    pub fn meet_challenge(&self, link: &mut Link, reply: &Response<'_>, cx: &Context<'_>) {
        let respond = || {
            let (user, mut fields) = (self.sasl_user.as_ref()?, reply.fields);
            let password = cx.config.auth.sasl_users.as_ref()?.get(user)?;
            sasl::respond(
                fields.text().ok()?,
                user,
                password,
                cx.config.store.log.platform.random_u128(),
            )
        };
        if let Some(response) = respond() {
            link.do_chore(Chore::Login, &Request::Sasl(response.as_bytes()));
        }
    }
}
