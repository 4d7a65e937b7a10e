//! TLS configurations for servers and clients, from PEM files.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{ClientConfig, DigitallySignedStruct, DistinguishedName, RootCertStore, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::{Error, Identity};

/// A server that offers HTTP/2 and HTTP/1.1, and knows the clients whose certificates `authority` signed.
pub fn server_config(authority: &Path, certificate: &Path, key: &Path) -> Result<ServerConfig, Error> {
    let verifier = WebPkiClientVerifier::builder_with_provider(roots(authority)?.into(), crypto()).build()?;
    let mut config = rustls::ServerConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(Arc::new(KeyHolders(verifier.clone())))
        .with_single_cert(certificates(certificate)?, private_key(key)?)?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(ServerConfig { acceptor: Arc::new(config).into(), verifier })
}

/// A client that trusts `authority` alone. It names no protocol, which is left to the connector.
pub fn client_config(authority: &Path, certificate: &Path, key: &Path) -> Result<ClientConfig, Error> {
    Ok(ClientConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots(authority)?)
        .with_client_auth_cert(certificates(certificate)?, private_key(key)?)?)
}

/// The cryptography under all of skiff's TLS.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is small and quick to build")]
pub fn crypto() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn roots(path: &Path) -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(path)? {
        roots.add(certificate).map_err(Error::reading(path))?;
    }
    Ok(roots)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(Error::reading(path))
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, Error> {
    PrivateKeyDer::from_pem_file(path).map_err(Error::reading(path))
}

/// Lets every client finish the handshake, so that a stranger gets a 401 instead of a broken connection.
/// The rustls configuration stays private, since a certificate means nothing until `accept` has verified it.
#[derive(Clone)]
pub struct ServerConfig {
    acceptor: TlsAcceptor,
    verifier: Arc<dyn ClientCertVerifier>,
}

impl ServerConfig {
    pub(crate) async fn accept(&self, socket: TcpStream) -> std::io::Result<(TlsStream<TcpStream>, Option<Identity>)> {
        let stream = self.acceptor.accept(socket).await?;
        let identity = stream.get_ref().1.peer_certificates().and_then(|chain| {
            let (certificate, intermediates) = chain.split_first()?;
            self.verifier.verify_client_cert(certificate, intermediates, UnixTime::now()).ok()?;
            Identity::from_certificate(certificate)
        });
        Ok((stream, identity))
    }
}

/// Checks that a client holds the key of the certificate it shows, and not yet who signed that certificate.
#[derive(Debug)]
struct KeyHolders(Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for KeyHolders {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.0.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
