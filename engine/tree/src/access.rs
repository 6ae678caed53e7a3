//! Who a caller is, and what an ACL lets it do.

use std::net::IpAddr;

use hashbrown::HashSet;
use ipnet::IpNet;
use treering_format::tree::{Acl, Grant, Holder, Owner, Permissions};
use treering_format::wire::Code;

/// The largest ACL. Expanding `auth` could otherwise make a huge one from a small request.
const MAX_BYTES: usize = 1 << 20;

/// What is known of a caller.
#[derive(Clone, Debug, Default)]
pub struct Credentials {
    /// Whether ACLs do not apply to it, as for a program that embeds the tree and owns its files.
    pub is_super: bool,
    /// Where it connects from.
    pub address: Option<IpAddr>,
    /// The identities that it has proved, each with its scheme.
    pub identities: Vec<(&'static str, Vec<u8>)>,
}

impl Credentials {
    /// A caller that may do anything.
    pub const SUPER: &Self = &Self { is_super: true, address: None, identities: Vec::new() };

    /// Whether `acl` gives this caller any of `wanted`.
    #[inline]
    pub fn may(&self, wanted: Permissions, acl: Acl<'_>) -> bool {
        acl.is_open()
            || self.is_super
            || acl.grants().any(|grant| grant.permissions.0 & wanted.0 != 0 && self.is(&grant))
    }

    /// Like [`may`](Self::may), as a result.
    #[inline]
    pub fn require(&self, wanted: Permissions, acl: Acl<'_>) -> Result<(), Code> {
        if self.may(wanted, acl) { Ok(()) } else { Err(Code::NoAuth) }
    }

    /// Whether it has proved to be `id`.
    pub fn has(&self, scheme: &str, id: &[u8]) -> bool {
        self.identities.iter().any(|known| (known.0, &known.1[..]) == (scheme, id))
    }

    /// Whether its requests in `session` count as `holder`'s. Being a super user is not enough.
    pub(crate) fn are_of(&self, holder: &Holder<'_>, session: u64) -> bool {
        match holder.owner {
            Owner::Session(id) => id == session,
            Owner::Digest(hash) => self.hashes_for(holder.name).any(|known| known == hash),
        }
    }

    /// The hashes of the passwords with which it has logged in as the digest user `name`.
    pub(crate) fn hashes_for<'a>(&'a self, name: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let digests = self.identities.iter().filter(|(scheme, _)| *scheme == "digest");
        digests.filter_map(move |(_, id)| id.strip_prefix(name)?.strip_prefix(b":"))
    }

    fn is(&self, grant: &Grant<'_>) -> bool {
        match grant.scheme {
            b"world" => grant.id == b"anyone",
            b"ip" => network(grant.id).zip(self.address).is_some_and(|(net, ip)| net.contains(&ip)),
            // ZooKeeper lets the SASL user of this name stand for every other.
            b"sasl" if self.has("sasl", b"super") => true,
            scheme => str::from_utf8(scheme).is_ok_and(|scheme| self.has(scheme, grant.id)),
        }
    }

    /// The ACL to store when this caller asks for `acl`: checked, without repeats, and with the
    /// scheme `auth` replaced by the caller's identities.
    #[inline]
    pub(crate) fn resolve<'a>(
        &self,
        acl: Acl<'a>,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Acl<'a>, Code> {
        if acl.is_open() {
            return Ok(acl);
        }
        let (mut seen, mut grants, mut bytes) = (HashSet::new(), Vec::<Grant<'_>>::new(), 0);
        for grant in acl.grants().filter(|&grant| seen.insert(grant)) {
            let first_new = grants.len();
            if grant.scheme == b"auth" && !self.identities.is_empty() {
                let ids = self.identities.iter();
                grants.extend(ids.map(|(scheme, id)| Grant {
                    scheme: scheme.as_bytes(),
                    id,
                    ..grant
                }));
            } else if is_well_formed(&grant) {
                grants.push(grant);
            } else {
                return Err(Code::InvalidAcl);
            }
            bytes += grants[first_new..]
                .iter()
                .map(|new| 12 + new.scheme.len() + new.id.len())
                .sum::<usize>();
            if bytes > MAX_BYTES {
                return Err(Code::InvalidAcl);
            }
        }
        if grants.is_empty() { Err(Code::InvalidAcl) } else { Ok(Acl::encode(&grants, buffer)) }
    }
}

fn is_well_formed(grant: &Grant<'_>) -> bool {
    match grant.scheme {
        b"world" => grant.id == b"anyone",
        b"ip" => network(grant.id).is_some(),
        b"digest" => {
            matches!(grant.id.split(|&byte| byte == b':').collect::<Vec<_>>()[..], [_, [_, ..]])
        }
        b"sasl" | b"x509" => !grant.id.is_empty(),
        _ => false,
    }
}

fn network(id: &[u8]) -> Option<IpNet> {
    let text = str::from_utf8(id).ok()?;
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}
