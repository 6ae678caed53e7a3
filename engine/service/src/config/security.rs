//! The keys for TLS and authentication. What they ask for is either given or refused: a server that
//! went on without it would look right, and be unprotected.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use rustls::crypto::aws_lc_rs::DEFAULT_CIPHER_SUITES;
use rustls::version::{TLS12, TLS13};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion};

use super::settings::{Setting, Settings, assign, choose};
use super::{ConfigError, Remark};
use crate::auth::{Hash, Policy, hash, jaas};
use crate::tls::{self, Acceptor, Fault, KeyStore, LinkTls};

const JAAS: &str = "java.security.auth.login.config";
const PROVIDERS: &str = "org.apache.zookeeper.server.auth.";
const SCHEMES: &[(&str, &str)] =
    &[("sasl", "sasl"), ("x509", "x509"), ("digest", "digest"), ("ip", "ip")];
const VERSIONS: &[(&str, &SupportedProtocolVersion)] = &[("TLSv1.3", &TLS13), ("TLSv1.2", &TLS12)];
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
            Err(error) => Err(file.bad_file(format_args!("it cannot be read: {error}"))),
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

    /// Sets up the TLS that `asker` asks for, and says whether that wants clients' certificates.
    pub(super) fn tls(&mut self, asker: &Setting) -> (Option<Acceptor>, bool) {
        let modes = [("need", Some(true)), ("want", Some(false)), ("none", None)];
        let needs_certificate = self.choice("ssl.clientAuth", &modes).unwrap_or(Some(true));
        let keys = self.store("ssl.keyStore", asker, "ssl.keyStore.location");
        let trust = needs_certificate.map(|_| {
            self.store("ssl.trustStore", asker, "ssl.trustStore.location, or ssl.clientAuth=none,")
        });
        let (versions, suites) = (self.versions("ssl"), self.suites("ssl"));
        let reloads = self.switch("client.certReload") == Some(true);

        let acceptor = match (keys, trust) {
            (None, _) | (_, Some(None)) => None,
            (Some((keys_at, keys)), trust) => {
                let (trust_at, trust) = trust.flatten().unzip();
                let needs_certificate = needs_certificate == Some(true);
                let settings =
                    tls::Settings { keys, trust, needs_certificate, versions, suites, reloads };
                self.check(Acceptor::new(settings).map_err(|fault| match (fault, trust_at) {
                    (Fault::Trust(error), Some(trust_at)) => trust_at.bad_file(error),
                    (Fault::Keys(error) | Fault::Trust(error), _) => keys_at.bad_file(error),
                }))
            }
        };
        (acceptor, needs_certificate.is_some())
    }

    /// Sets up the TLS between members that `asker` asks for.
    pub(super) fn quorum_tls(&mut self, asker: &Setting) -> Option<LinkTls> {
        for key in ["ssl.quorum.crl", "ssl.quorum.ocsp"] {
            let asked = self.if_on(key);
            self.errors.extend(asked.map(|setting| setting.unsupported("revocation checks")));
        }
        let keys = self.store("ssl.quorum.keyStore", asker, "ssl.quorum.keyStore.location");
        let trust = self.store("ssl.quorum.trustStore", asker, "ssl.quorum.trustStore.location");
        let (versions, suites) = (self.versions("ssl.quorum"), self.suites("ssl.quorum"));
        let checks_names = self.switch("ssl.quorum.hostnameVerification") != Some(false);
        let ((keys_at, keys), (trust_at, trust)) = keys.zip(trust)?;
        let settings = tls::Settings {
            keys,
            trust: None,
            needs_certificate: true,
            versions,
            suites,
            reloads: false,
        };
        self.check(LinkTls::from_stores(&settings, &trust, checks_names).map_err(
            |fault| match fault {
                Fault::Keys(error) => keys_at.bad_file(error),
                Fault::Trust(error) => trust_at.bad_file(error),
            },
        ))
    }

    /// The setting, with the file's contents in place of its name.
    pub(super) fn secret_in(&mut self, file: Setting) -> Option<Setting> {
        let text = std::fs::read_to_string(&file.value);
        let text =
            text.map_err(|error| file.clone().bad_file(format_args!("it cannot be read: {error}")));
        Some(Setting {
            value: self.check(text)?.trim_matches(['\u{feff}', '\r', '\n']).into(),
            ..file
        })
    }

    /// With the setting that names it.
    fn store(
        &mut self,
        name: &str,
        asker: &Setting,
        needed: &'static str,
    ) -> Option<(Setting, KeyStore)> {
        let key = |part| format!("{name}.{part}");
        let types = ["PEM", "PKCS12", "P12", "JKS"].map(|name| (name, ()));
        self.choice(&key("type"), &types);
        let given = self.take(&key("password"));
        let password =
            self.name(&key("passwordPath")).and_then(|file| self.secret_in(file)).or(given);
        let password = password.map(|password| password.value);
        self.check(self.peek(&key("location")).ok_or_else(|| asker.clone().needs(needed)))?;
        let location = self.name(&key("location"))?;
        let store = KeyStore {
            path: location.value.clone().into(),
            password: password.unwrap_or_default(),
        };
        Some((location, store))
    }

    fn versions(&mut self, family: &str) -> Vec<&'static SupportedProtocolVersion> {
        let named = |name: &str| choose(name, VERSIONS);
        let protocol =
            self.take(&format!("{family}.protocol")).and_then(|setting| named(&setting.value));
        let enabled = self.among(
            &format!("{family}.enabledProtocols"),
            named,
            "a list with TLSv1.2 or TLSv1.3",
        );
        enabled.unwrap_or(if protocol == Some(&TLS13) {
            vec![&TLS13]
        } else {
            vec![&TLS13, &TLS12]
        })
    }

    fn suites(&mut self, family: &str) -> Vec<SupportedCipherSuite> {
        let named = |name: &str| {
            let standard_name = |suite: &SupportedCipherSuite| {
                Some(suite.suite().as_str()?.replace("TLS13", "TLS"))
            };
            let mut all = DEFAULT_CIPHER_SUITES.iter().copied();
            all.find(|suite| {
                standard_name(suite).is_some_and(|known| known.eq_ignore_ascii_case(name))
            })
        };
        let expected = "a list with a suite of TLS 1.3, or one with ECDHE and GCM or ChaCha20";
        self.among(&format!("{family}.ciphersuites"), named, expected)
            .unwrap_or(DEFAULT_CIPHER_SUITES.into())
    }

    /// Those of a list that we have. Leaving the others out can only make a connection safer.
    fn among<T>(
        &mut self,
        key: &str,
        named: impl Fn(&str) -> Option<T>,
        expected: &str,
    ) -> Option<Vec<T>> {
        let setting = self.take(key)?;
        let known: Vec<T> = setting.items().filter_map(named).collect();
        self.check(if known.is_empty() { Err(setting.must_be(expected)) } else { Ok(known) })
    }
}
