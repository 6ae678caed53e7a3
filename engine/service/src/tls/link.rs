//! TLS between the members of a cluster. It is always mutual.

use std::sync::Arc;

use rustls::client::verify_server_name;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ServerConfig, SupportedProtocolVersion};
use sha2::{Digest, Sha256};

use super::trust::Trust;
use super::{Error, Fault, KeyStore, Settings, server_config};

/// What stands before an Ed25519 seed in PKCS #8 (RFC 8410).
const ED25519_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

#[derive(Clone)]
pub(crate) struct LinkTls {
    pub server: Arc<ServerConfig>,
    pub client: Arc<ClientConfig>,
    /// `None` if a certificate need not name a member's host.
    naming: Option<Arc<Trust>>,
}

impl LinkTls {
    /// The secret gives every member the same key, and that key is all that they trust.
    pub fn from_secret(secret: &str) -> Self {
        let seed =
            Sha256::new_with_prefix("treering quorum secret:").chain_update(secret).finalize();
        let key = PrivatePkcs8KeyDer::from([ED25519_PREFIX, &seed[..]].concat());
        let provider = Arc::new(aws_lc_rs::default_provider());
        let set_up = || {
            let signer = rcgen::KeyPair::try_from(&key).ok()?;
            let own = rcgen::CertificateParams::default().self_signed(&signer).ok()?.der().clone();
            let trust =
                Trust::with_authorities(vec![own.clone()], |_| true, true, provider.clone());
            let identity = CertifiedKey::from_der(vec![own], key.into(), &provider).ok()?;
            Self::new(identity, trust.ok()?, false, provider, &[&rustls::version::TLS13]).ok()
        };
        set_up().expect("any 32 bytes are an Ed25519 key")
    }

    pub fn from_stores(
        settings: &Settings,
        trust: &KeyStore,
        checks_names: bool,
    ) -> Result<Self, Fault> {
        let provider = settings.provider();
        let identity = settings.identity(&provider).map_err(Fault::Keys)?;
        let trust =
            trust.read().and_then(|store| Trust::new(store.trusted, true, provider.clone()));
        Self::new(
            identity,
            trust.map_err(Fault::Trust)?,
            checks_names,
            provider,
            &settings.versions,
        )
    }

    fn new(
        identity: CertifiedKey,
        trust: Trust,
        checks_names: bool,
        provider: Arc<CryptoProvider>,
        versions: &[&'static SupportedProtocolVersion],
    ) -> Result<Self, Fault> {
        let (identity, trust) = (Arc::new(SingleCertAndKey::from(identity)), Arc::new(trust));
        let client = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(versions)
            .map_err(|_| Fault::Keys(Error::NoSuite))?
            .dangerous()
            .with_custom_certificate_verifier(trust.clone())
            .with_client_cert_resolver(identity.clone());
        let server = server_config(identity, Some(trust.clone()), provider, versions)?;
        Ok(Self { server, client: client.into(), naming: checks_names.then_some(trust) })
    }

    /// Whether a verified certificate may stand for `host`. An authority vouches for many machines
    /// that are not members, but one that is itself in the trust store was put there as a member's.
    pub fn is_for(&self, certificate: &CertificateDer<'_>, host: &str) -> bool {
        let names_it = || {
            let parsed = ParsedCertificate::try_from(certificate).ok()?;
            verify_server_name(&parsed, &ServerName::try_from(host).ok()?).ok()
        };
        self.naming.as_ref().is_none_or(|trust| trust.lists(certificate) || names_it().is_some())
    }
}
