//! Who the members are.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use bincode::{Decode, Encode};

use crate::log::LogId;
use crate::{Malformed, codec};

/// A member that has lost its files has forgotten its votes, so it comes back as someone else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct MemberId {
    /// Its `myid`.
    pub number: u64,
    /// Drawn at random whenever it starts with nothing.
    pub incarnation: u64,
}

impl MemberId {
    /// As a [`Vote`](crate::log::Vote) names it.
    pub fn to_bits(self) -> u128 {
        u128::from(self.number) << 64 | u128::from(self.incarnation)
    }

    /// Undoes [`to_bits`](Self::to_bits).
    pub fn from_bits(bits: u128) -> Self {
        Self { number: (bits >> 64) as u64, incarnation: bits as u64 }
    }
}

impl From<u64> for MemberId {
    fn from(number: u64) -> Self {
        Self { number, incarnation: 0 }
    }
}

impl fmt::Display for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}

/// The value of a `server.N` line: `host:port:port[:observer][;[host:]clientPort]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Member {
    /// A name or an address, without brackets.
    pub host: String,
    /// Where it takes the other members' links.
    pub port: u16,
    /// ZooKeeper's second port. It is kept only to be shown.
    pub election_port: u16,
    /// Whether it is never to vote.
    pub is_observer: bool,
    /// Where it takes clients, as `host:port`.
    pub client: Option<String>,
}

impl FromStr for Member {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        parse(text).ok_or(Malformed::Invalid("host:port:port[:observer][;[host:]clientPort]"))
    }
}

fn parse(text: &str) -> Option<Member> {
    let is_host = |host: &str| {
        (1..=255).contains(&host.len())
            && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:%[]".contains(c))
    };
    let (link, client) = text.split_once(';').map_or((text, None), |(a, b)| (a, Some(b.trim())));
    let (addresses, role) = match link.trim().rsplit_once(':')? {
        (addresses, role) if role.trim().parse::<u16>().is_err() => (addresses, role.trim()),
        _ => (link, "participant"),
    };
    // Of several addresses, the first is used.
    let mut parts = addresses.split('|').next()?.rsplitn(3, ':').map(str::trim);
    let (election_port, port) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    let host = parts.next()?.trim_matches(['[', ']']);
    let client = match client.map(|client| client.rsplit_once(':').unwrap_or(("0.0.0.0", client))) {
        Some((host, port)) if is_host(host) => {
            Some(format!("{host}:{}", port.parse::<u16>().ok()?))
        }
        Some(_) => return None,
        None => None,
    };
    let is_observer = role.eq_ignore_ascii_case("observer");
    (is_host(host) && port != 0 && (is_observer || role.eq_ignore_ascii_case("participant")))
        .then(|| Member { host: host.into(), port, election_port, is_observer, client })
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, election_port, .. } = self;
        let (open, close) = if host.contains(':') { ("[", "]") } else { ("", "") };
        let role = if self.is_observer { "observer" } else { "participant" };
        write!(f, "{open}{host}{close}:{port}:{election_port}:{role}")?;
        self.client.iter().try_for_each(|client| write!(f, ";{client}"))
    }
}

/// The members, as one entry of the log made them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Roster {
    /// That entry.
    pub at: LogId,
    /// A quorum is a majority of each of these. There are several only during a change.
    pub voters: Vec<BTreeSet<MemberId>>,
    /// The voters, the observers, and those that are catching up.
    pub members: BTreeMap<MemberId, Member>,
}

impl Roster {
    /// Whether any quorum counts this member.
    pub fn has_voter(&self, id: MemberId) -> bool {
        self.voters.iter().any(|voters| voters.contains(&id))
    }

    /// The data of its entry, which a snapshot's manifest repeats.
    pub fn encode(&self) -> Vec<u8> {
        codec::to_vec(self)
    }

    /// Undoes [`encode`](Self::encode).
    pub fn decode(mut bytes: &[u8]) -> Result<Self, Malformed> {
        codec::take(&mut bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_reads_in_each_of_zookeepers_forms() {
        for (written, meant) in [
            ("zk1:2888:3888", "zk1:2888:3888:participant"),
            ("zk1:2888:3888:Observer;2181", "zk1:2888:3888:observer;0.0.0.0:2181"),
            ("[::1]:2888:3888 ; [::1]:2181", "[::1]:2888:3888:participant;[::1]:2181"),
            ("a:1:2|b:3:4:participant", "a:1:2:participant"),
        ] {
            assert_eq!(written.parse::<Member>().unwrap().to_string(), meant);
        }
        for wrong in ["zk1", "zk1:2888", "zk1:2888:3888:leader", "zk\n1:1:2", "a:1:2;b:c", ":1:2"] {
            assert!(wrong.parse::<Member>().is_err(), "{wrong}");
        }
    }
}
