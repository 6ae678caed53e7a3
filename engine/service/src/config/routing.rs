//! The keys that a router and its stores share.

use aws_lc_rs::hmac;

use super::ConfigError;
use super::ensemble::MIN_SECRET_LEN;
use super::settings::{Setting, Settings};

impl Settings {
    /// The key with which a router proves what it says of a client.
    pub(super) fn route_key(&mut self) -> Option<hmac::Key> {
        let given = self.take("route.secret");
        let in_file = self.name("route.secretFile").and_then(|file| self.secret_in(file));
        let Setting { line, key, value } = in_file.or(given)?;
        self.check(match value.len() {
            MIN_SECRET_LEN.. => Ok(hmac::Key::new(hmac::HMAC_SHA256, value.as_bytes())),
            _ => {
                let expected = "a secret of 16 characters or more";
                Err(ConfigError::Secret { line, key, expected })
            }
        })
    }
}
