//! The settings that make a server a standby.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use axum::http::Uri;

use super::settings::{Settings, assign};
use super::{Config, Listen, is_loopback, unbracket};
use crate::Token;

/// How a server follows another.
#[derive(Clone, Default)]
pub struct Standby {
    /// The other. With `None` the server is no standby, and the rest has no effect.
    pub of: Option<Place>,
    /// The other's `dataLogDir`, if it has one and is given by its directory.
    pub log_home: Option<PathBuf>,
    /// The other's token, if it is given by its URL.
    pub token: Option<Token>,
    /// Whether a client that does not ask for a read-only server is sent on to its next host.
    pub turns_away_writers: bool,
}

/// Where a store is to be had. It is parsed from a path or a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// Its data directory.
    Directory(PathBuf),
    /// Its server's admin port.
    #[expect(missing_docs)]
    Url { host: String, port: u16, is_secure: bool },
}

impl FromStr for Place {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const URL: &str = "a URL such as https://HOST:8080, with nothing after the port";
        let text = text.trim();
        if !text.contains("://") {
            return match std::path::absolute(text) {
                Ok(_) if !text.contains('/') && text.parse::<Listen>().is_ok() => Err(URL),
                Ok(path) => Ok(Self::Directory(path.components().collect())),
                Err(_) => Err("a directory or a URL"),
            };
        }
        let url =
            text.to_lowercase().parse::<Uri>().ok().filter(|url| url.path() == "/").ok_or(URL)?;
        let (host, port) = url.host().zip(url.port_u16()).ok_or(URL)?;
        let is_secure = match url.scheme_str() {
            Some("https") => true,
            Some("http") if is_loopback(unbracket(host)) => false,
            Some("http") => {
                return Err(
                    "https://, since http:// would show the network the token and all the data",
                );
            }
            _ => return Err(URL),
        };
        Ok(Self::Url { host: host.into(), port, is_secure })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(path) => write!(f, "{}", path.display()),
            Self::Url { host, port, is_secure: true } => write!(f, "https://{host}:{port}"),
            Self::Url { host, port, is_secure: false } => write!(f, "http://{host}:{port}"),
        }
    }
}

impl Config {
    pub(super) fn read_standby(&mut self, settings: &mut Settings) {
        let standby = &mut self.standby;
        standby.of = settings.name("standby.of").and_then(|of| {
            settings.check(of.value.parse::<Place>().map_err(|expected| of.must_be(expected)))
        });
        standby.log_home = settings.name("standby.dataLogDir").map(|dir| dir.value.into());
        standby.token = settings.token("standby.tokenFile");
        assign(&mut standby.turns_away_writers, settings.switch("standby.turnAwayWriters"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(text: &str) -> Result<String, &'static str> {
        text.parse::<Place>().map(|place| place.to_string())
    }

    #[test]
    fn a_place_is_the_same_however_it_is_typed() {
        assert_eq!(place(" HTTPS://Oak:8080/ "), place("https://oak:8080"));
        assert_eq!(place("/srv/./oak/"), Ok("/srv/oak".into()));
        assert_eq!(place("http://[::1]:8080"), Ok("http://[::1]:8080".into()));
    }

    #[test]
    fn an_address_is_not_taken_for_a_directory_and_the_token_never_travels_in_the_clear() {
        assert!(place("oak:8080").unwrap_err().starts_with("a URL"));
        assert!(place("https://oak").unwrap_err().starts_with("a URL"));
        assert!(place("http://oak:8080").unwrap_err().starts_with("https://"));
    }
}
