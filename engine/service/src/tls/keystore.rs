//! Reads keys and certificates from the stores that Java programs use: PEM, PKCS12 and JKS.

use std::path::PathBuf;
use std::time::SystemTime;

use cbc::cipher::{BlockModeDecrypt, KeyIvInit, block_padding::Pkcs7};
use jks::KeyStoreError;
use p12_keystore::{KeyStoreEntry, Pkcs12ImportPolicy};
use pkcs8::der::Decode;
use pkcs12::PKCS_12_PBE_WITH_SHAAND3_KEY_TRIPLE_DES_CBC as SHA1_AND_3DES;
use pkcs12::kdf::{Pkcs12KeyType, derive_key_utf8};
use pkcs12::pbe_params::{EncryptedPrivateKeyInfo, Pkcs12PbeParams};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};

use super::Error;

const JKS_MAGIC: &[u8] = b"\xfe\xed\xfe\xed";
/// A SEQUENCE with a long or an open length.
const DER_STARTS: [&[u8]; 3] = [b"\x30\x80", b"\x30\x82", b"\x30\x83"];

#[derive(Clone)]
pub(crate) struct KeyStore {
    pub path: PathBuf,
    pub password: String,
}

#[derive(Default)]
pub(super) struct Contents {
    /// If there are several, the first.
    pub key: Option<PrivateKeyDer<'static>>,
    /// The key's certificate, then its issuers.
    pub chain: Vec<CertificateDer<'static>>,
    /// The certificates that it vouches for as a trust store.
    pub trusted: Vec<CertificateDer<'static>>,
}

impl KeyStore {
    pub(super) fn modified(&self) -> Option<SystemTime> {
        self.path.metadata().and_then(|metadata| metadata.modified()).ok()
    }

    /// Goes by the first bytes, since names and `type` settings are often wrong and Java forgives it.
    pub(super) fn read(&self) -> Result<Contents, Error> {
        let bytes = std::fs::read(&self.path)?;
        if bytes.starts_with(JKS_MAGIC) {
            // The reader widens each byte to one of Java's characters.
            let password: Result<Vec<u8>, _> = self.password.chars().map(u8::try_from).collect();
            read_jks(&bytes, &password.map_err(|_| Error::JksPassword)?).map_err(
                |error| match error {
                    KeyStoreError::InvalidDigest => Error::Password,
                    other => Error::Jks(other),
                },
            )
        } else if DER_STARTS.iter().any(|start| bytes.starts_with(start)) {
            read_pkcs12(&bytes, &self.password)
        } else {
            read_pem(&bytes, &self.password)
        }
    }
}

impl Contents {
    /// Java trusts a key's own certificate too, even if the key is locked.
    fn add_key(&mut self, pkcs8: Option<Vec<u8>>, chain: Vec<CertificateDer<'static>>) {
        self.trusted.extend(chain.first().cloned());
        if self.key.is_none() {
            (self.key, self.chain) = (pkcs8.map(|der| PrivatePkcs8KeyDer::from(der).into()), chain);
        }
    }
}

fn read_jks(bytes: &[u8], password: &[u8]) -> Result<Contents, KeyStoreError> {
    let (mut store, mut contents) = (jks::KeyStore::new(), Contents::default());
    match store.load(bytes, password) {
        // As in Java, certificates can be read without the password, which only seals them.
        Err(KeyStoreError::InvalidDigest) if password.is_empty() => {}
        loaded => loaded?,
    }
    let mut aliases = store.aliases();
    aliases.sort();
    for alias in aliases {
        if store.is_private_key_entry(&alias) {
            let chain = store.get_private_key_entry_certificate_chain(&alias)?;
            let key = store.get_private_key_entry(&alias, password).map(|entry| entry.private_key);
            contents.add_key(key.ok(), chain.into_iter().map(|link| link.content.into()).collect());
        } else {
            let entry = store.get_trusted_certificate_entry(&alias)?;
            contents.trusted.push(entry.certificate.content.into());
        }
    }
    Ok(contents)
}

fn read_pkcs12(bytes: &[u8], password: &str) -> Result<Contents, Error> {
    let store = p12_keystore::KeyStore::from_pkcs12(bytes, password, Pkcs12ImportPolicy::Strict);
    let store = store.map_err(|error| match error {
        p12_keystore::error::Error::MacError(_) => Error::Password,
        other => Error::Pkcs12(other),
    })?;
    let der = |certificate: &p12_keystore::Certificate| certificate.as_der().to_vec().into();
    let mut contents = Contents::default();
    for (_, entry) in store.entries() {
        match entry {
            KeyStoreEntry::PrivateKeyChain(own) => contents
                .add_key(Some(own.key().as_der().into()), own.certs().iter().map(der).collect()),
            KeyStoreEntry::Certificate(trusted) => contents.trusted.push(der(trusted)),
            KeyStoreEntry::Secret(_) => {}
        }
    }
    Ok(contents)
}

fn read_pem(bytes: &[u8], password: &str) -> Result<Contents, Error> {
    let mut contents = Contents::default();
    // The parser's own errors can quote the file.
    for block in pem::parse_many(bytes).map_err(|_| Error::Pem)? {
        let der = block.contents().to_vec();
        let key = match block.tag() {
            _ if block.headers().get("Proc-Type").is_some() => return Err(Error::LegacyKey),
            "CERTIFICATE" | "X509 CERTIFICATE" => {
                contents.chain.push(der.into());
                continue;
            }
            "PRIVATE KEY" => PrivateKeyDer::Pkcs8(der.into()),
            "RSA PRIVATE KEY" => PrivateKeyDer::Pkcs1(der.into()),
            "EC PRIVATE KEY" => PrivateKeyDer::Sec1(der.into()),
            "ENCRYPTED PRIVATE KEY" => PrivateKeyDer::Pkcs8(decrypt(&der, password)?.into()),
            _ => continue,
        };
        contents.key.get_or_insert(key);
    }
    contents.trusted.clone_from(&contents.chain);
    Ok(contents)
}

fn decrypt(der: &[u8], password: &str) -> Result<Vec<u8>, Error> {
    let key = match pkcs8::EncryptedPrivateKeyInfoRef::try_from(der) {
        Ok(sealed) => sealed.decrypt(password).ok().map(|key| key.as_bytes().into()),
        Err(_) => {
            let sealed = EncryptedPrivateKeyInfo::from_der(der).ok();
            let is_known =
                |sealed: &EncryptedPrivateKeyInfo| sealed.encryption_algorithm.oid == SHA1_AND_3DES;
            decrypt_3des(&sealed.filter(is_known).ok_or(Error::LegacyKey)?, password)
        }
    };
    key.ok_or(Error::EncryptedKey)
}

/// By RFC 7292, appendices B and C. It is the scheme that ZooKeeper's own PEM reader takes.
fn decrypt_3des(sealed: &EncryptedPrivateKeyInfo, password: &str) -> Option<Vec<u8>> {
    let Pkcs12PbeParams { salt, iterations } =
        sealed.encryption_algorithm.parameters.as_ref()?.decode_as().ok()?;
    let derive = |purpose, len| {
        derive_key_utf8::<sha1::Sha1>(password, salt.as_bytes(), purpose, iterations, len).ok()
    };
    let (key, iv) = (derive(Pkcs12KeyType::EncryptionKey, 24)?, derive(Pkcs12KeyType::Iv, 8)?);
    let cipher = cbc::Decryptor::<des::TdesEde3>::new_from_slices(&key, &iv).ok()?;
    cipher.decrypt_padded_vec::<Pkcs7>(sealed.encrypted_data.as_bytes()).ok()
}
