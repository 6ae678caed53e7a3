//! The keys that make a server one member of a cluster.

use std::collections::BTreeMap;
use std::path::Path;

use treering_format::quorum::Member;

use super::settings::{Setting, Settings};
use super::{ConfigError, Listen, is_loopback};
use crate::tls::LinkTls;

/// A member's settings. Once its cluster has formed, the stored roster says who the members are.
#[derive(Clone)]
pub(crate) struct Ensemble {
    pub my_id: u64,
    /// It has `my_id`.
    pub members: BTreeMap<u64, Member>,
    /// `None` only if all the members are on loopback.
    pub tls: Option<LinkTls>,
    pub listens_everywhere: bool,
    pub allows_reconfig: bool,
    pub allows_read_only: bool,
    /// In ticks: how long a new member may take to catch up, and how far a follower may fall behind.
    pub init_limit: u32,
    pub sync_limit: u32,
}

impl Ensemble {
    /// Where it takes the other members' links.
    pub fn listen(&self) -> Listen {
        let Member { host, port, .. } = &self.members[&self.my_id];
        let is_everywhere = self.listens_everywhere && self.tls.is_some();
        Listen { host: (!is_everywhere).then(|| host.clone()), port: *port }
    }
}

pub(crate) fn is_on_loopback(member: &Member) -> bool {
    is_loopback(&member.host)
}

impl Settings {
    /// The cluster, if there is one, and the client address on this server's own `server.N` line.
    pub(super) fn ensemble(&mut self, data_dir: &Path) -> (Option<Ensemble>, Option<Listen>) {
        self.include_dynamic_file();
        let lines = self.take_family("server");
        let Some(first) = lines.first().cloned() else { return (None, None) };
        let members: BTreeMap<_, _> =
            lines.into_iter().filter_map(|line| self.check(member(line))).collect();
        let client = |own: &Member| own.client.as_ref()?.parse().ok();
        if members.len() <= 1 && self.switch("standaloneEnabled") != Some(false) {
            return (None, members.values().next().and_then(client));
        }
        if members.values().all(|member| member.is_observer) {
            self.errors.push(first.clone().needs("a member that is not an observer"));
        }
        let weighted = ["group", "weight"].map(|family| self.take_family(family)).concat();
        self.errors
            .extend(weighted.into_iter().take(1).map(|line| line.unsupported("weighted quorums")));

        let tls = self.link_tls(members.values().all(is_on_loopback), first.line);
        let mut ticks =
            |key, usual| self.number(key, 1..=100_000).map_or(usual, |ticks| ticks as u32);
        let (init_limit, sync_limit) = (ticks("initLimit", 10), ticks("syncLimit", 5));
        let mut is_on = |key| self.switch(key) == Some(true);
        let (listens_everywhere, allows_reconfig, allows_read_only) = (
            is_on("quorumListenOnAllIPs"),
            is_on("reconfigEnabled"),
            is_on("readonlymode.enabled"),
        );
        let Some(my_id) = self.check(my_id(data_dir, &members)) else { return (None, None) };
        let client = client(&members[&my_id]);
        let ensemble = Ensemble {
            my_id,
            members,
            tls,
            listens_everywhere,
            allows_reconfig,
            allows_read_only,
            init_limit,
            sync_limit,
        };
        (Some(ensemble), client)
    }

    /// A mistake in that file is given the line that names it.
    fn include_dynamic_file(&mut self) {
        let Some(file) = self.name("dynamicConfigFile") else { return };
        let contents = std::fs::read(&file.value).map_err(|error| file.clone().unreadable(error));
        let mut dynamic = Self::parse(&self.check(contents).unwrap_or_default());
        self.errors.extend(
            dynamic.errors.iter().map(|error| file.clone().bad_file(format_args!("its {error}"))),
        );
        for Setting { key, value, .. } in
            ["server", "group", "weight"].map(|family| dynamic.take_family(family)).concat()
        {
            self.add(file.line, &key, &value);
        }
    }

    fn link_tls(&mut self, is_all_loopback: bool, line: usize) -> Option<LinkTls> {
        if let Some(asker) = self.if_on("sslQuorum") {
            return self.quorum_tls(&asker);
        }
        let secret = self.secret("quorum.secret", "quorum.secretFile");
        let asks_for_sasl = self.if_on("quorum.auth.enableSasl");
        match secret {
            Some(secret) => self.check(secret.long_secret()).as_deref().map(LinkTls::from_secret),
            None if is_all_loopback && asks_for_sasl.is_none() => None,
            None => self
                .check(Err(ConfigError::OpenLinks(asks_for_sasl.map_or(line, |asker| asker.line)))),
        }
    }
}

fn member(line: Setting) -> Result<(u64, Member), ConfigError> {
    let number = line.key.split_once('.').and_then(|(_, number)| number.parse().ok());
    match (number, line.value.parse()) {
        (Some(number), Ok(member)) => Ok((number, member)),
        (None, _) => Err(line.must_be("under a key with the member's number, such as server.1")),
        (_, Err(form)) => Err(line.must_be(form.to_string())),
    }
}

fn my_id(data_dir: &Path, members: &BTreeMap<u64, Member>) -> Result<u64, ConfigError> {
    let path = data_dir.join("myid");
    let fault = |cause: String| ConfigError::MyId { path: path.clone(), cause };
    let text = std::fs::read_to_string(&path)
        .map_err(|error| fault(format!("it cannot be read: {error}")))?;
    let number = text.trim_start_matches('\u{feff}').trim().parse();
    match number.map_err(|_| fault("it holds something else".into()))? {
        listed if members.contains_key(&listed) => Ok(listed),
        other => Err(fault(format!("there is no server.{other}"))),
    }
}
