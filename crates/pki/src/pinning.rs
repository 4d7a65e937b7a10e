//! How a machine that knows only the hash of a cluster's authority comes by its certificate.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use x509_cert::der::pem::{LineEnding, encode_string};

use crate::Trust;

/// As in `sha256:9f86…`, of the first certificate in `pem`.
pub fn hash(pem: &str) -> Option<String> {
    CertificateDer::from_pem_slice(pem.as_bytes()).ok().as_ref().map(hash_of)
}

fn hash_of(certificate: &CertificateDer) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, certificate);
    digest.as_ref().iter().fold("sha256:".into(), |text, byte| format!("{text}{byte:02x}"))
}

/// The certificate with that hash, as PEM, if the server shows it. That proves nothing about the server, and so
/// nothing is sent to it here: the next connection must verify it against this certificate.
pub async fn fetch(server: SocketAddr, hash: &str) -> io::Result<Option<String>> {
    let connector = TlsConnector::from(Arc::new(Trust::Anyone.client_config(None).map_err(io::Error::other)?));
    let stream = connector.connect(server.ip().into(), TcpStream::connect(server).await?).await?;
    let mut shown = stream.get_ref().1.peer_certificates().into_iter().flatten();
    let authority = shown.find(|certificate| hash_of(certificate).eq_ignore_ascii_case(hash));
    Ok(authority.and_then(|certificate| encode_string("CERTIFICATE", LineEnding::LF, certificate).ok()))
}
