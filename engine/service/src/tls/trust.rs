//! Which certificates are accepted.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, RootCertStore, SignatureScheme,
};
use x509_cert::der::Decode;
use x509_cert::ext::pkix::BasicConstraints;
use x509_cert::{Certificate, Version};

use super::Error;

/// Accepts what chains to the trust store and, as Java does, what is in it. The web's rules alone
/// would refuse a self-signed certificate from `openssl req -x509`, which calls itself a CA.
#[derive(Debug)]
pub(super) struct Trust {
    /// `None` if the store has no authority.
    chains: Option<Arc<dyn ClientCertVerifier>>,
    authorities: Arc<RootCertStore>,
    trusted: Vec<CertificateDer<'static>>,
    subjects: Vec<DistinguishedName>,
    algorithms: WebPkiSupportedAlgorithms,
    is_mandatory: bool,
}

/// Whether it may vouch for others. A client's own certificate must not, or that client could
/// give itself any name. Version 1 has no way to say, and Java goes by its being self-signed.
fn is_authority(certificate: &CertificateDer<'_>) -> bool {
    Certificate::from_der(certificate).is_ok_and(|parsed| {
        let signed = parsed.tbs_certificate();
        match signed.get_extension::<BasicConstraints>() {
            Ok(Some((_, constraints))) => constraints.ca,
            _ => signed.version() == Version::V1 && signed.subject() == signed.issuer(),
        }
    })
}

impl Trust {
    pub fn new(
        trusted: Vec<CertificateDer<'static>>,
        is_mandatory: bool,
        provider: Arc<CryptoProvider>,
    ) -> Result<Self, Error> {
        Self::with_authorities(trusted, is_authority, is_mandatory, provider)
    }

    pub fn with_authorities(
        trusted: Vec<CertificateDer<'static>>,
        is_authority: fn(&CertificateDer<'_>) -> bool,
        is_mandatory: bool,
        provider: Arc<CryptoProvider>,
    ) -> Result<Self, Error> {
        let (mut all, mut authorities) = (RootCertStore::empty(), RootCertStore::empty());
        authorities
            .add_parsable_certificates(trusted.iter().filter(|one| is_authority(one)).cloned());
        if let (0, _) = all.add_parsable_certificates(trusted.iter().cloned()) {
            return Err(Error::NothingTrusted);
        }
        let (algorithms, authorities) =
            (provider.signature_verification_algorithms, Arc::new(authorities));
        let chains =
            WebPkiClientVerifier::builder_with_provider(authorities.clone(), provider).build().ok();
        Ok(Self {
            chains,
            authorities,
            trusted,
            subjects: all.subjects(),
            algorithms,
            is_mandatory,
        })
    }

    /// Whether it is itself in the store.
    pub fn lists(&self, certificate: &CertificateDer<'_>) -> bool {
        self.trusted.contains(certificate)
    }

    fn holds(&self, certificate: &CertificateDer<'_>, now: UnixTime) -> bool {
        let is_current = |parsed: Certificate| {
            let validity = parsed.tbs_certificate().validity();
            let [from, until] = [validity.not_before, validity.not_after]
                .map(|time| time.to_unix_duration().as_secs());
            (from..=until).contains(&now.as_secs())
        };
        self.lists(certificate) && Certificate::from_der(certificate).is_ok_and(is_current)
    }
}

impl ClientCertVerifier for Trust {
    fn client_auth_mandatory(&self) -> bool {
        self.is_mandatory
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.subjects
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        match &self.chains {
            _ if self.holds(certificate, now) => Ok(ClientCertVerified::assertion()),
            Some(chains) => chains.verify_client_cert(certificate, intermediates, now),
            None => Err(CertificateError::UnknownIssuer.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// For a link to another member, which checks the name itself.
impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.holds(certificate, now) {
            let (parsed, algorithms) = (certificate.try_into()?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.authorities,
                intermediates,
                now,
                algorithms,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
