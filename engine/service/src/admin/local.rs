//! The admin port of a server on this machine, as its data directory tells of it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use axum::body::Body;
use axum::http::Method;
use serde_json::Value;
use treering_format::names::FileName;

use super::{CallError, Client, Target, Token};
use crate::{Config, Error, Result};

const PATIENCE: Duration = Duration::from_secs(15);

/// The admin port of a server on this machine.
pub struct LocalAdmin {
    dir: PathBuf,
    address: SocketAddr,
    token: Token,
    client: Client,
}

impl LocalAdmin {
    /// That of the server which runs with `config`. Unless `token` is given, it is found too.
    pub fn find(config: &Config, token: Option<Token>) -> Result<Self> {
        let dir = config.store.log.platform.directory(&config.data_dir);
        let address = dir.read(FileName::AdminAddress)?;
        let address = address.and_then(|text| str::from_utf8(&text).ok()?.trim().parse().ok());
        let address: SocketAddr = address.ok_or_else(|| Error::NoAdminPort(dir.path().into()))?;
        let token = token.or_else(|| config.admin.as_ref()?.token.clone());
        let token = token.map_or_else(|| Token::read(&dir.path_of(FileName::Token)), Ok)?;
        // The port may be someone else's by now, and TLS shows them nothing.
        let (host, port) = (address.ip().to_string(), address.port());
        let client =
            Client::new(Target::Port { host, port, is_secure: true, token: token.clone() });
        Ok(Self { dir: dir.path().into(), address, token, client })
    }

    /// The address of its status page, with the token in it.
    pub fn page(&self) -> Result<String> {
        self.command(None)?;
        Ok(format!("http://{}/#token={}", self.address, encode(self.token.expose())))
    }

    /// What it answers to one of its `/commands`, or with `None` the list of them.
    pub fn command(&self, name: Option<&str>) -> Result<Value> {
        let path = name.map_or("/commands".into(), |name| format!("/commands/{}", encode(name)));
        let answer =
            self.client.call((Method::GET, &path), PATIENCE, Body::empty).and_then(|body| {
                serde_json::from_slice(&body).map_err(|error| CallError::Unreachable(error.into()))
            });
        answer.map_err(|cause| Error::Admin { dir: self.dir.clone(), cause })
    }
}

fn encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
