//! How a connection proves who it is, and whether it has to.

pub(crate) mod jaas;
pub(crate) mod sasl;

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use sha1::Digest;
use subtle::ConstantTimeEq;
use treering_format::wire::Code;
use treering_tree::Credentials;

const MAX_IDENTITIES: usize = 1000;
const MAX_USER_LEN: usize = 1024;

/// The hash in a digest identity, which is `user:base64(hash(user:password))`.
pub(crate) type Hash = fn(&[u8]) -> Vec<u8>;

pub(crate) fn hash<D: Digest>(secret: &[u8]) -> Vec<u8> {
    D::digest(secret).to_vec()
}

/// The settings for authentication.
#[derive(Clone)]
pub(crate) struct Policy {
    /// `None` if the digest scheme is turned off.
    pub digest: Option<Hash>,
    /// The passwords for SASL by user, if that is set up.
    pub sasl_users: Option<BTreeMap<String, String>>,
    pub keeps_failed_sasl: bool,
    /// The identities that ACLs do not apply to, each with its scheme.
    pub super_users: Vec<(&'static str, String)>,
    pub skips_acls: bool,
    /// Whether `exists` needs READ, as it does from ZooKeeper 3.9.2 on.
    pub guards_exists: bool,
    /// If there are any, a connection is served only once it has an identity of one of these.
    pub required_schemes: Vec<&'static str>,
    /// If there are any, a client that names the ensemble it wants must name one of these.
    pub ensemble_names: Vec<String>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            digest: Some(hash::<sha1::Sha1>),
            sasl_users: None,
            keeps_failed_sasl: false,
            super_users: Vec::new(),
            skips_acls: false,
            guards_exists: false,
            required_schemes: Vec::new(),
            ensemble_names: Vec::new(),
        }
    }
}

impl Policy {
    /// Whether a connection with these credentials may make requests.
    #[inline]
    pub fn admits(&self, who: &Credentials) -> bool {
        let has = |&wanted: &&str| {
            wanted == "ip" || who.identities.iter().any(|&(scheme, _)| scheme == wanted)
        };
        self.required_schemes.is_empty() || self.required_schemes.iter().any(has)
    }

    /// Takes an `addAuth` request. Any digest password is accepted: a wrong one matches no ACL.
    pub fn add(&self, who: &mut Credentials, scheme: &[u8], secret: &[u8]) -> Result<(), Code> {
        let is_accepted = match (scheme, self.digest) {
            (b"digest", Some(hash)) if user(secret).len() <= MAX_USER_LEN => {
                let hash = BASE64_STANDARD.encode(hash(secret));
                self.grant(who, "digest", [user(secret), b":", hash.as_bytes()].concat());
                who.identities.len() <= MAX_IDENTITIES
            }
            // These two are known from the connection itself.
            (b"ip", _) => true,
            (b"x509", _) => who.identities.iter().any(|&(scheme, _)| scheme == "x509"),
            (b"ensemble", _) => {
                self.ensemble_names.is_empty()
                    || secret.is_empty()
                    || self.ensemble_names.iter().any(|name| name.as_bytes() == secret)
            }
            _ => false,
        };
        if is_accepted { Ok(()) } else { Err(Code::AuthFailed) }
    }

    /// Gives a connection an identity that it has proved.
    pub fn grant(&self, who: &mut Credentials, scheme: &'static str, id: Vec<u8>) {
        let mut supers = self.super_users.iter();
        who.is_super |=
            supers.any(|known| known.0 == scheme && known.1.as_bytes().ct_eq(&id).into());
        if !who.has(scheme, &id) {
            who.identities.push((scheme, id));
        }
    }
}

/// What stands before the colon in a digest secret or identity.
pub(crate) fn user(text: &[u8]) -> &[u8] {
    text.split(|&byte| byte == b':').next().unwrap_or_default()
}
