//! The keys for authentication, and for protection that treering lacks. What they ask for is either
//! given or refused: a server that went on without it would look right, and be unprotected.

use aws_lc_rs::hmac;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::settings::{Setting, Settings, assign};
use super::{ConfigError, Remark};
use crate::auth::{Hash, Policy, hash, jaas};

const JAAS: &str = "java.security.auth.login.config";
const PROVIDERS: &str = "org.apache.zookeeper.server.auth.";
const SCHEMES: &[(&str, &str)] =
    &[("sasl", "sasl"), ("x509", "x509"), ("digest", "digest"), ("ip", "ip")];
const HASHES: &[(&str, Hash)] = &[
    ("SHA1", hash::<sha1::Sha1>),
    ("SHA-1", hash::<sha1::Sha1>),
    ("SHA256", hash::<sha2::Sha256>),
    ("SHA-256", hash::<sha2::Sha256>),
    ("SHA-512", hash::<sha2::Sha512>),
    ("SHA3-256", hash::<sha3::Sha3_256>),
];

impl Settings {
    pub(super) fn refuse_missing_protection(&mut self) {
        let switches = [
            ("ssl.crl", "revocation lists"),
            ("ssl.ocsp", "OCSP"),
            ("ssl.clientHostnameVerification", "a check of clients' host names"),
            ("audit.enable", "an audit log"),
        ];
        for (key, feature) in switches {
            let asked = self.if_on(key);
            self.errors.extend(asked.map(|setting| setting.unsupported(feature)));
        }
        let kerberos = self.take_family("kerberos").into_iter();
        let kerberos = kerberos.filter(|setting| !setting.value.eq_ignore_ascii_case("false"));
        self.errors.extend(kerberos.map(|setting| setting.unsupported("Kerberos")));

        let provider = self.take("ssl.authProvider").filter(|setting| setting.value != "x509");
        let classes = [provider, self.take("ssl.context.supplier.class")].into_iter().flatten();
        self.errors.extend(classes.map(|setting| setting.unsupported("a Java plug-in")));
    }

    /// `asks_for_certificates` is whether a client can come by an x509 identity.
    pub(super) fn auth_policy(&mut self, asks_for_certificates: bool) -> Policy {
        let mut policy = Policy::default();
        let has_jaas = self.peek(JAAS).is_some();
        for provider in self.take_family("authProvider") {
            let class = provider.value.strip_prefix(PROVIDERS);
            match class.and_then(|class| class.strip_suffix("AuthenticationProvider")) {
                Some("SASL") if !has_jaas => self.errors.push(provider.needs(JAAS)),
                Some("SASL" | "X509" | "Digest" | "IP" | "Ensemble") => {}
                _ => self.errors.push(provider.unsupported("a Java plug-in")),
            }
        }
        self.read_digest(&mut policy);
        self.read_sasl(&mut policy);
        let subject = self.take("X509AuthenticationProvider.superUser");
        policy.super_users.extend(subject.map(|subject| ("x509", subject.value)));
        // ZooKeeper goes on checking for any other value, even `true`.
        if let Some(setting) = self.peek("skipACL").filter(|setting| setting.value == "yes") {
            policy.skips_acls = self.take("skipACL").is_some();
            self.remarks.push(Remark::AclsSkipped(setting.line));
        }
        assign(&mut policy.guards_exists, self.switch("acl.guardExists"));
        let names = self.take("ensembleAuthName");
        policy.ensemble_names = names.iter().flat_map(Setting::items).map(Into::into).collect();

        if let Some((asker, schemes)) = self.required_schemes() {
            let lacking = |scheme: &&str| match *scheme {
                "sasl" if !has_jaas => Some(JAAS),
                "x509" if !asks_for_certificates => Some("secureClientPort, with a trust store,"),
                "digest" if policy.digest.is_none() => Some("DigestAuthenticationProvider.enabled"),
                _ => None,
            };
            self.errors.extend(schemes.iter().find_map(lacking).map(|key| asker.needs(key)));
            policy.required_schemes = schemes;
        }
        policy
    }

    /// The key with which a router proves what it says of a client.
    pub(super) fn route_key(&mut self) -> Option<hmac::Key> {
        let secret = self.secret("route.secret", "route.secretFile")?.long_secret();
        self.check(secret).map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()))
    }

    /// With the setting that asks for them.
    fn required_schemes(&mut self) -> Option<(Setting, Vec<&'static str>)> {
        if let Some(asker) = self.if_on("sessionRequireClientSASLAuth") {
            return Some((asker, vec!["sasl"]));
        }
        let key = match self.if_on("enforce.auth.enabled") {
            Some(asker) if self.peek("enforce.auth.schemes").is_none() => {
                return self.check(Err(asker.needs("enforce.auth.schemes")));
            }
            Some(_) => "enforce.auth.schemes",
            None => "requireClientAuthScheme",
        };
        self.peek(key).zip(self.choices(key, SCHEMES))
    }

    fn read_digest(&mut self, policy: &mut Policy) {
        if self.switch("DigestAuthenticationProvider.enabled") == Some(false) {
            return policy.digest = None;
        }
        policy.digest =
            self.choice("DigestAuthenticationProvider.digestAlg", HASHES).or(policy.digest);
        let Some(Setting { line, key, value }) =
            self.take("DigestAuthenticationProvider.superDigest")
        else {
            return;
        };
        let given = value.split_once(':').and_then(|(_, hash)| BASE64_STANDARD.decode(hash).ok());
        if given.map(|hash| hash.len()) != policy.digest.map(|hash| hash(b"").len()) {
            let expected = "a user, a colon, and the hash of `user:password` in base64";
            self.errors.push(ConfigError::Secret { line, key, expected });
        }
        policy.super_users.push(("digest", value));
    }

    fn read_sasl(&mut self, policy: &mut Policy) {
        let Some(file) = self.name(JAAS) else { return };
        let section = self.name("sasl.serverconfig").map_or("Server".into(), |name| name.value);
        let users = match std::fs::read(file.value.trim_start_matches("file:")) {
            Ok(bytes) => jaas::users(&String::from_utf8_lossy(&bytes), &section)
                .map_err(|error| file.bad_file(error)),
            Err(error) => Err(file.unreadable(error)),
        };
        let users = policy.sasl_users.insert(self.check(users).unwrap_or_default());
        if let Some(password) = self.take("SASLAuthenticationProvider.superPassword") {
            users.insert("super".into(), password.value);
        }
        let supers = self.take_family("superUser").into_iter();
        policy.super_users.extend(supers.map(|user| ("sasl", user.value)));
        assign(
            &mut policy.keeps_failed_sasl,
            self.choice("allowSaslFailedClients", &[("true", true), ("false", false)]),
        );
    }
}
