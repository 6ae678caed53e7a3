//! TLS for clients, set up from the stores that ZooKeeper would use.

mod keystore;
mod subject;
mod trust;

use std::sync::Arc;
use std::time::SystemTime;

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::server::NoServerSessionStorage;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{InconsistentKeys, ServerConfig, SupportedCipherSuite, SupportedProtocolVersion};

pub(crate) use keystore::KeyStore;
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

    fn load(&self) -> Result<Arc<ServerConfig>, Fault> {
        let cipher_suites = self.suites.clone();
        let provider = Arc::new(CryptoProvider { cipher_suites, ..aws_lc_rs::default_provider() });
        let identity = SingleCertAndKey::from(self.identity(&provider).map_err(Fault::Keys)?);
        let builder = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&self.versions)
            .map_err(|_| Fault::Keys(Error::NoSuite))?;
        let trust = self
            .trust
            .as_ref()
            .map(|store| Trust::new(store.read()?.trusted, self.needs_certificate, provider));
        let builder = match trust.transpose().map_err(Fault::Trust)? {
            Some(trust) => builder.with_client_cert_verifier(Arc::new(trust)),
            None => builder.with_no_client_auth(),
        };
        let mut config = builder.with_cert_resolver(Arc::new(identity));
        // Without resumption, a certificate is checked anew for every connection.
        (config.session_storage, config.send_tls13_tickets) =
            (Arc::new(NoServerSessionStorage {}), 0);
        Ok(config.into())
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
