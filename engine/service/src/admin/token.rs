//! The secret that opens the admin port.

use std::path::Path;
use std::str::FromStr;

use subtle::ConstantTimeEq;
use treering_format::names::FileName;
use treering_store::log::Error as LogError;

use crate::tls::LinkTls;
use crate::{Config, Error, Result};

/// The secret that opens a server's admin port. It is 16 to 256 printable ASCII characters.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// The one in a file.
    pub fn read(path: &Path) -> Result<Self> {
        Self::in_file(path, &std::fs::read(path).map_err(LogError::io("read", path))?)
    }

    /// The one in the data directory, which is made if there is none.
    pub(crate) fn of_server(config: &Config) -> Result<Self> {
        let platform = &config.store.log.platform;
        let dir = platform.directory(&config.data_dir);
        if let Some(bytes) = dir.read(FileName::Token)? {
            return Self::in_file(&dir.path_of(FileName::Token), &bytes);
        }
        let token = format!("{:032x}", platform.random_u128());
        dir.write(FileName::Token, format!("{token}\n").as_bytes())?;
        Ok(Self(token))
    }

    fn in_file(path: &Path, bytes: &[u8]) -> Result<Self> {
        let token = encoding_rs::UTF_8.decode(bytes).0.parse();
        token.map_err(|cause| Error::Token { path: path.into(), cause })
    }

    pub(super) fn expose(&self) -> &str {
        &self.0
    }

    pub(super) fn is_in(&self, header: &str) -> bool {
        header.split_once(' ').is_some_and(|(scheme, shown)| {
            scheme.eq_ignore_ascii_case("bearer")
                && shown.trim().as_bytes().ct_eq(self.0.as_bytes()).into()
        })
    }

    /// TLS that only those with the token can speak, so that it needs no certificates.
    pub(super) fn tls(&self) -> LinkTls {
        LinkTls::from_secret(&self.0)
    }
}

impl FromStr for Token {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        match (16..=256).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic()) {
            true => Ok(Self(text.into())),
            false => Err("a token is one word of 16 to 256 ASCII characters"),
        }
    }
}
