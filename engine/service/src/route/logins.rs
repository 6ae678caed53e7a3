//! What a client has proved itself by, so that it can be proved again on each store.

use treering_format::wire::{Code, Reply, Request, Response};

use super::Context;
use super::link::{Chore, Link};
use super::relay::Relay;
use crate::Config;
use crate::auth::sasl;

/// For all of one connection's `addAuth` requests, which are kept.
const MAX_BYTES: usize = 1 << 20;
const MAX_COUNT: usize = 1000;

#[derive(Default)]
pub(super) struct Logins {
    /// Each with its scheme.
    secrets: Vec<(Vec<u8>, Vec<u8>)>,
    /// Whom the router's own JAAS file has shown the client to be.
    sasl_user: Option<String>,
}

impl Logins {
    fn add(&mut self, scheme: &[u8], secret: &[u8]) -> Result<(), Code> {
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
    fn begin_sasl(&self, link: &mut Link) {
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

impl Relay<'_> {
    /// Does the router's own part of a login, and replies. `None` if the stores have to be asked too.
    pub fn log_in(
        &mut self,
        xid: i32,
        request: &Request<'_>,
        config: &Config,
    ) -> Option<Result<(), Code>> {
        let (policy, connection) = (&config.auth, &mut self.connection);
        Some(match *request {
            // The certificate ends here, so no store could check this.
            Request::Auth { scheme: scheme @ b"x509", credentials } => {
                let result = policy.add(&mut connection.credentials, scheme, credentials);
                let mut reply = Reply::new(connection.output.tail(), xid, 0);
                result.inspect_err(|&code| reply.fail(code))
            }
            Request::Auth { scheme, credentials } => {
                self.made.clear();
                let known = match scheme {
                    b"digest" => policy.add(&mut connection.credentials, scheme, credentials),
                    _ => Ok(()),
                };
                let code = known.and_then(|()| self.logins.add(scheme, credentials)).err()?;
                Reply::new(connection.output.tail(), xid, 0).fail(code);
                Err(code)
            }
            Request::Sasl(token) if policy.sasl_users.is_some() => {
                let step = connection.step_sasl(config, token);
                step.reply(xid, connection.output.tail());
                if let Some(user) = step.user {
                    self.logins.sasl_user = Some(user);
                    self.links.iter_mut().for_each(|link| self.logins.begin_sasl(link));
                }
                step.code.map_or(Ok(()), Err)
            }
            _ => return None,
        })
    }
}
