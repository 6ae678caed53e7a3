//! A server's settings.

mod admin;
mod ensemble;
mod finding;
mod keys;
mod security;
mod settings;
mod standby;
mod tls;
mod zoo_cfg;

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use treering_format::wire::DEFAULT_MAX_FRAME;
use treering_store::Options;
use treering_store::tree::Timing;
use treering_tree::Rules;

use crate::auth::Policy;
use crate::tls::Acceptor;
pub use admin::AdminPort;
pub(crate) use ensemble::{Ensemble, is_on_loopback};
pub use finding::{ConfigError, Remark};
pub use standby::{Place, Standby};

/// How a server runs. [`Config::from_zoo_cfg`] reads one from ZooKeeper's file, and is the way to
/// set up TLS, authentication and a cluster. It displays as that file's main keys.
#[derive(Clone)]
pub struct Config {
    /// Where the data is kept. The default is `data`.
    pub data_dir: PathBuf,
    /// Where clients connect without TLS. The default is 127.0.0.1:2181.
    pub listen: Option<Listen>,
    pub(crate) secure_listen: Option<Listen>,
    /// Whether `listen` takes TLS too.
    pub(crate) unifies_ports: bool,
    pub(crate) tls: Option<Acceptor>,
    pub(crate) auth: Policy,
    /// What a router and its stores know each other by.
    pub(crate) route_key: Option<aws_lc_rs::hmac::Key>,
    pub(crate) ensemble: Option<Ensemble>,
    /// The admin port, if there is to be one.
    pub admin: Option<AdminPort>,
    /// What makes it a standby.
    pub standby: Standby,
    /// The log's and the snapshots' settings.
    pub store: Options,
    /// Session timeouts and reaping.
    pub timing: Timing,
    /// The largest request, in bytes.
    pub max_frame: usize,
    /// The most connections in all. Keep it below the limit on open files, which the log needs too.
    pub max_connections: usize,
    /// The most connections from one address. The default is 60.
    pub max_connections_per_address: usize,
    /// By default, nodes with a TTL are refused and quotas are not checked.
    pub rules: Rules,
    /// The four-letter words that are answered besides `srvr`; `*` stands for all.
    pub words: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            data_dir: "data".into(),
            listen: Some(Listen { host: Some("127.0.0.1".into()), port: 2181 }),
            secure_listen: None,
            unifies_ports: false,
            tls: None,
            auth: Policy::default(),
            route_key: None,
            ensemble: None,
            admin: Some(AdminPort::default()),
            standby: Standby::default(),
            store: Options::default(),
            timing: Timing::default(),
            max_frame: DEFAULT_MAX_FRAME,
            max_connections: usize::MAX,
            max_connections_per_address: 60,
            rules: Rules { forbids_ttl: true, enforces_quotas: false },
            words: vec!["ruok".into(), "isro".into()],
        }
    }
}

impl Config {
    /// The `myid` of a cluster's member.
    pub fn member_number(&self) -> Option<u64> {
        self.ensemble.as_ref().map(|ensemble| ensemble.my_id)
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (key, listen) in
            [("clientPort", &self.listen), ("secureClientPort", &self.secure_listen)]
        {
            writeln!(f, "{key}={}", listen.as_ref().map_or(-1, |listen| listen.port.into()))?;
            if let Some(Listen { host: Some(host), .. }) = listen {
                writeln!(f, "{key}Address={}", host.escape_debug())?;
            }
        }
        let log_home = self.store.log_home.as_ref().unwrap_or(&self.data_dir);
        let per_address = Some(self.max_connections_per_address).filter(|&most| most < usize::MAX);
        writeln!(f, "dataDir={}\ndataLogDir={}", self.data_dir.display(), log_home.display())?;
        writeln!(f, "tickTime={}", self.timing.tick.as_millis())?;
        writeln!(f, "maxClientCnxns={}", per_address.unwrap_or(0))?;
        writeln!(f, "minSessionTimeout={}", self.timing.session_timeout.start().as_millis())?;
        writeln!(f, "maxSessionTimeout={}", self.timing.session_timeout.end().as_millis())?;
        writeln!(f, "serverId={}", self.member_number().unwrap_or(0))?;
        self.standby.of.iter().try_for_each(|place| writeln!(f, "standby.of={place}"))?;
        let mut members = self.ensemble.iter().flat_map(|ensemble| &ensemble.members);
        members.try_for_each(|(number, member)| writeln!(f, "server.{number}={member}"))
    }
}

/// An address to listen on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listen {
    /// A name or an IP address, or `None` for every interface.
    pub host: Option<String>,
    /// The port; 0 takes any that is free.
    pub port: u16,
}

impl FromStr for Listen {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) =
            text.trim().rsplit_once(':').ok_or("expected HOST:PORT, such as 127.0.0.1:2181")?;
        let port = port.parse().map_err(|_| "the port must be a number up to 65535")?;
        Ok(Self { host: Some(unbracket(host).to_owned()).filter(|host| !host.is_empty()), port })
    }
}

fn unbracket(host: &str) -> &str {
    host.trim_start_matches('[').trim_end_matches(']')
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Some(host) if host.contains(':') => write!(f, "[{host}]:{}", self.port),
            Some(host) => write!(f, "{host}:{}", self.port),
            None => write!(f, "port {}", self.port),
        }
    }
}
