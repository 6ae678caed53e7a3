//! Which clients' certificates are accepted.

use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, RootCertStore, SignatureScheme};
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::Error;

/// Accepts what chains to the trust store and, as Java does, what is in it. The web's rules alone
/// would refuse a self-signed certificate from `openssl req -x509`, which calls itself a CA.
#[derive(Debug)]
pub(super) struct Trust {
    chains: Arc<dyn ClientCertVerifier>,
    trusted: Vec<CertificateDer<'static>>,
    is_mandatory: bool,
}

impl Trust {
    pub fn new(
        trusted: Vec<CertificateDer<'static>>,
        is_mandatory: bool,
        provider: Arc<CryptoProvider>,
    ) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let chains = WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build();
        Ok(Self { chains: chains.map_err(|_| Error::NothingTrusted)?, trusted, is_mandatory })
    }

    fn holds(&self, certificate: &CertificateDer<'_>, now: UnixTime) -> bool {
        let is_current = |parsed: Certificate| {
            let validity = parsed.tbs_certificate().validity();
            let [from, until] = [validity.not_before, validity.not_after]
                .map(|time| time.to_unix_duration().as_secs());
            (from..=until).contains(&now.as_secs())
        };
        self.trusted.contains(certificate)
            && Certificate::from_der(certificate).is_ok_and(is_current)
    }
}

impl ClientCertVerifier for Trust {
    fn client_auth_mandatory(&self) -> bool {
        self.is_mandatory
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.chains.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        match self.holds(certificate, now) {
            true => Ok(ClientCertVerified::assertion()),
            false => self.chains.verify_client_cert(certificate, intermediates, now),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
