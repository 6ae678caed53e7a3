//! TLS for clients, set up from the stores that ZooKeeper would use.

mod keystore;
mod link;
mod subject;
mod trust;

use std::sync::Arc;
use std::time::SystemTime;

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::server::NoServerSessionStorage;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{InconsistentKeys, ServerConfig, SupportedCipherSuite, SupportedProtocolVersion};

pub(crate) use keystore::KeyStore;
pub(crate) use link::LinkTls;
pub(crate) use subject::subject;
use trust::Trust;

/// What is wrong with a store.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("it cannot be read: {0}")]
    Io(#[from] std::io::Error),
    #[error("its password is wrong or missing")]
    Password,
    #[error("a JKS password must be within Latin-1; convert the store to PKCS12")]
    JksPassword,
    #[error("it is not a sound JKS file: {0}")]
    Jks(jks::KeyStoreError),
    #[error("it is not a sound PKCS12 file: {0}")]
    Pkcs12(p12_keystore::error::Error),
    #[error("it is not a sound PEM file")]
    Pem,
    #[error(
        "its key is encrypted in an old way; convert it with `openssl pkcs8 -topk8 -v2 aes256`"
    )]
    LegacyKey,
    #[error("its key cannot be decrypted with this password")]
    EncryptedKey,
    #[error(
        "it must be a PEM, PKCS12 or JKS file with a certificate, and a key that this password opens"
    )]
    NoKey,
    #[error("its key must be RSA of 2048 to 8192 bits, ECDSA or Ed25519")]
    KeyType,
    #[error("its first certificate is not its key's")]
    Mismatch,
    #[error("it must be a PEM, PKCS12 or JKS file with a trusted certificate")]
    NothingTrusted,
    #[error("none of the enabled cipher suites goes with an enabled protocol")]
    NoSuite,
}

/// An error, and which store it is about.
pub(crate) enum Fault {
    Keys(Error),
    Trust(Error),
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub keys: KeyStore,
    /// `None` if clients are not asked for a certificate.
    pub trust: Option<KeyStore>,
    pub needs_certificate: bool,
    pub versions: Vec<&'static SupportedProtocolVersion>,
    pub suites: Vec<SupportedCipherSuite>,
    /// Whether a store is read again when it changes.
    pub reloads: bool,
}

/// The settings, and what was last loaded from them.
#[derive(Clone)]
pub(crate) struct Acceptor {
    settings: Settings,
    loaded: Arc<ServerConfig>,
    modified: [Option<SystemTime>; 2],
}

impl Acceptor {
    pub fn new(settings: Settings) -> Result<Self, Fault> {
        Ok(Self { modified: settings.modified(), loaded: settings.load()?, settings })
    }

    /// What a new connection goes by. A store that has changed for the worse is reported once.
    pub fn current(&mut self) -> Arc<ServerConfig> {
        let modified = if self.settings.reloads { self.settings.modified() } else { self.modified };
        if std::mem::replace(&mut self.modified, modified) != modified {
            let keep = |store, error| tracing::warn!("the new {store} is not used: {error}");
            match self.settings.load() {
                Ok(loaded) => self.loaded = loaded,
                Err(Fault::Keys(error)) => keep("key store", error),
                Err(Fault::Trust(error)) => keep("trust store", error),
            }
        }
        self.loaded.clone()
    }
}

impl Settings {
    fn modified(&self) -> [Option<SystemTime>; 2] {
        [self.keys.modified(), self.trust.as_ref().and_then(KeyStore::modified)]
    }

    fn provider(&self) -> Arc<CryptoProvider> {
        CryptoProvider { cipher_suites: self.suites.clone(), ..aws_lc_rs::default_provider() }
            .into()
    }

    fn load(&self) -> Result<Arc<ServerConfig>, Fault> {
        let provider = self.provider();
        let identity = SingleCertAndKey::from(self.identity(&provider).map_err(Fault::Keys)?);
        let trust = self.trust.as_ref().map(|store| {
            Trust::new(store.read()?.trusted, self.needs_certificate, provider.clone())
                .map(Arc::new)
        });
        server_config(
            identity.into(),
            trust.transpose().map_err(Fault::Trust)?,
            provider,
            &self.versions,
        )
    }

    fn identity(&self, provider: &CryptoProvider) -> Result<CertifiedKey, Error> {
        let keystore::Contents { key, chain, .. } = self.keys.read()?;
        let key = key.filter(|_| !chain.is_empty()).ok_or(Error::NoKey)?;
        let key = provider.key_provider.load_private_key(key).map_err(|_| Error::KeyType)?;
        let identity = CertifiedKey::new(chain, key);
        // Whatever else may be wrong with the certificate is for the clients to judge.
        match identity.keys_match() {
            Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
                Err(Error::Mismatch)
            }
            _ => Ok(identity),
        }
    }
}

fn server_config(
    identity: Arc<SingleCertAndKey>,
    trust: Option<Arc<Trust>>,
    provider: Arc<CryptoProvider>,
    versions: &[&'static SupportedProtocolVersion],
) -> Result<Arc<ServerConfig>, Fault> {
    let builder = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(versions)
        .map_err(|_| Fault::Keys(Error::NoSuite))?;
    let builder = match trust {
        Some(trust) => builder.with_client_cert_verifier(trust),
        None => builder.with_no_client_auth(),
    };
    let mut config = builder.with_cert_resolver(identity);
    // Without resumption, a certificate is checked anew for every connection.
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    Ok(config.into())
}
