//! The fields of nodes, sessions and leases. Passwords and digest hashes are left out unless asked for.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use treering_format::tree::{Acl, Holder, Lease, Lifetime, Owner};
use treering_store::offline::NodeView;
use treering_store::tree;

use super::lines::Value::*;
use super::lines::{Field, Lines};

#[derive(Clone, Copy, clap::Args)]
pub struct Secrets {
    /// Print session passwords and the password hashes in digest ACLs too
    #[arg(long)]
    show_secrets: bool,
}

impl Secrets {
    /// An ACL as ZooKeeper's shell takes it.
    #[inline]
    pub fn acl<'a>(self, acl: Acl<'_>, text: &'a mut Vec<u8>) -> Field<'a> {
        if acl.is_open() {
            return ("acl", Text(b"world:anyone:cdrwa"));
        }
        text.clear();
        acl.spell(self.show_secrets, text);
        ("acl", Text(text))
    }

    /// Adds a session's timeout to a line, and its password in base64.
    pub fn session<'a>(self, session: &tree::Session, line: &'a mut Lines) -> &'a mut Lines {
        line.field("timeoutMs", Number(session.timeout_ms.into()));
        if self.show_secrets {
            line.field("passwordBase64", Text(BASE64_STANDARD.encode(session.password).as_bytes()));
        }
        line
    }

    /// All that a holder has but its name.
    pub fn holder<'a>(self, holder: &Holder<'a>) -> [Field<'a>; 3] {
        let owner = match holder.owner {
            Owner::Session(id) => ("ownerSession", Session(id)),
            Owner::Digest(hash) => {
                ("ownerDigest", Text(if self.show_secrets { hash } else { b"x" }))
            }
        };
        let (soft, hard) = (holder.limits.soft_ms.into(), holder.limits.hard_ms.into());
        [("softMs", Number(soft)), ("hardMs", Number(hard)), owner]
    }

    /// All that a node has but its path. The first two tell when its data was last set.
    pub fn node<'a>(self, node: &NodeView<'a>, acl_text: &'a mut Vec<u8>) -> [Field<'a>; 12] {
        let stat = node.stat();
        [
            ("mzxid", Zxid(stat.mzxid)),
            ("mtime", Time(stat.mtime)),
            lifetime(node.meta.lifetime),
            ("czxid", Zxid(stat.czxid)),
            ("ctime", Time(stat.ctime)),
            ("pzxid", Zxid(stat.pzxid)),
            ("version", Signed(stat.version.into())),
            ("cversion", Signed(stat.cversion.into())),
            ("aversion", Signed(stat.aversion.into())),
            ("numChildren", Number(stat.num_children.into())),
            self.acl(node.acl, acl_text),
            ("data", Bytes(node.data)),
        ]
    }
}

/// All that a lease has but its path. A token is decimal, as it is for clients.
pub fn lease<'a>(lease: &Lease<'a>) -> [Field<'a>; 2] {
    [("holder", Text(lease.holder)), ("token", Number(lease.token))]
}

#[inline]
pub fn lifetime(lifetime: Lifetime) -> Field<'static> {
    match lifetime {
        Lifetime::Persistent => ("persistent", Flag(true)),
        Lifetime::Container => ("container", Flag(true)),
        Lifetime::Ephemeral(owner) => ("ephemeralOwner", Session(owner)),
        Lifetime::Ttl(millis) => ("ttlMs", Number(millis)),
    }
}
