//! TLS towards servers that are not skiff's own: webhooks, extension API servers and pods.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::{Credentials, Error, crypto};

/// Which certificates a client accepts.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Trust {
    /// Those that one of these signed, as PEM.
    Authorities(Vec<u8>),
    /// Those that this machine trusts.
    System,
    /// For pods, whose certificates nobody could check.
    Anyone,
}

impl Trust {
    /// A client that shows `credentials`, if there are any. It names no protocol, which is left to the connector.
    pub fn client_config(&self, credentials: Option<&Credentials>) -> Result<ClientConfig, Error> {
        let trusted = match self {
            Trust::Authorities(pem) => Some(CertificateDer::pem_slice_iter(pem).flatten().collect()),
            Trust::System => Some(rustls_native_certs::load_native_certs().certs),
            Trust::Anyone => None,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().flatten().cloned());
        if trusted.is_some() && roots.is_empty() {
            return Err(Error::NoAuthority);
        }
        let verifier = Verifier { trusted, roots, algorithms: crypto().signature_verification_algorithms };
        let config = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
        let config = config.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let Some(Credentials { certificate, key }) = credentials else { return Ok(config.with_no_client_auth()) };
        let chain = CertificateDer::pem_slice_iter(certificate.as_bytes()).flatten().collect();
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(Error::reading("a client's key"))?;
        Ok(config.with_client_auth_cert(chain, key)?)
    }
}

#[derive(Debug)]
struct Verifier {
    /// `None` if a server need only hold the key of the certificate that it shows.
    trusted: Option<Vec<CertificateDer<'static>>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(shown)?;
        // A server may be its own authority, as `openssl req -x509` makes it. rustls alone would refuse that.
        let is_current = || x509_parser::parse_x509_certificate(shown).is_ok_and(|(_, it)| it.validity().is_valid());
        if !(trusted.iter().any(|known| known == shown) && is_current()) {
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, self.algorithms.all)?;
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa};

    use super::*;

    fn own_authority() -> CertificateDer<'static> {
        let mut params = CertificateParams::new(["hook.test".to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.self_signed(&crate::authority::new_key().unwrap()).unwrap().der().clone()
    }

    #[test]
    fn a_server_that_is_its_own_authority_passes_only_with_that_certificate_and_its_name() {
        let known = own_authority();
        let mut roots = RootCertStore::empty();
        roots.add(known.clone()).unwrap();
        let algorithms = crypto().signature_verification_algorithms;
        let verifier = Verifier { trusted: Some(vec![known.clone()]), roots, algorithms };
        let passes = |shown: &CertificateDer, name: &str| {
            verifier.verify_server_cert(shown, &[], &name.try_into().unwrap(), &[], UnixTime::now()).is_ok()
        };
        assert!(passes(&known, "hook.test"));
        assert!(!passes(&known, "other.test"));
        assert!(!passes(&own_authority(), "hook.test"));
    }
}
