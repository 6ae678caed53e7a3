//! The keys for TLS, with clients and between members.

use rustls::crypto::aws_lc_rs::DEFAULT_CIPHER_SUITES;
use rustls::version::{TLS12, TLS13};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion};

use super::settings::{Setting, Settings, choose};
use crate::tls::{self, Acceptor, Fault, KeyStore, LinkTls};

const VERSIONS: &[(&str, &SupportedProtocolVersion)] = &[("TLSv1.3", &TLS13), ("TLSv1.2", &TLS12)];

impl Settings {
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
        let password = self.secret(&key("password"), &key("passwordPath"));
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
