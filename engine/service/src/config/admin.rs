//! The settings of the admin port.

use super::settings::Settings;
use super::{Config, Listen, unbracket};
use crate::Token;

/// The port for metrics, the status page, standbys and backups.
#[derive(Clone)]
pub struct AdminPort {
    /// The default is 127.0.0.1:8080.
    pub listen: Listen,
    /// Whether the server refuses to start without it. By default it goes on.
    pub is_required: bool,
    /// By default it is the one in the data directory, which is made at the first start.
    pub token: Option<Token>,
}

impl Default for AdminPort {
    fn default() -> Self {
        let listen = Listen { host: Some("127.0.0.1".into()), port: 8080 };
        Self { listen, is_required: false, token: None }
    }
}

impl Config {
    pub(super) fn read_admin(&mut self, settings: &mut Settings) {
        if settings.switch("admin.enableServer") == Some(false) {
            return self.admin = None;
        }
        let host = settings.name("admin.serverAddress").map(|host| unbracket(&host.value).into());
        let port = settings.number("admin.serverPort", 0..=65_535).map(|port| port as u16);
        let (is_required, usual) = (host.is_some() || port.is_some(), AdminPort::default().listen);
        let listen = Listen { host: host.or(usual.host), port: port.unwrap_or(usual.port) };
        self.admin =
            Some(AdminPort { listen, is_required, token: settings.token("admin.tokenFile") });
    }
}

impl Settings {
    pub(super) fn token(&mut self, key: &str) -> Option<Token> {
        let file = self.name(key)?;
        self.check(Token::read(file.value.as_ref()).map_err(|error| file.bad_file(error)))
    }
}
