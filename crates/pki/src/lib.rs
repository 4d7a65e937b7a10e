//! Who is who in a cluster: certificates, the identities in them, and the TLS that checks them.

mod authority;
mod gather;
mod identity;
pub mod pinning;
mod request;
mod serve;
mod tls;
mod tokens;
mod trust;

use std::path::PathBuf;

pub use authority::{Authority, Credentials, kubeconfig, write_private};
pub use identity::Identity;
pub use request::{SigningRequest, Terms, is_certificate_chain};
pub use serve::serve;
pub use tls::{ServerConfig, client_config, crypto, server_config};
pub use tokens::Signer;
pub use trust::Trust;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", path.display())]
    Read { path: PathBuf, source: Box<dyn std::error::Error + Send + Sync> },
    #[error("cannot write {}", path.display())]
    Write { path: PathBuf, source: std::io::Error },
    #[error("cannot issue a certificate")]
    Issue(#[from] rcgen::Error),
    #[error("cannot encode a certificate")]
    Encode(#[from] x509_cert::der::Error),
    #[error("unable to load root certificates: none is valid PEM")]
    NoAuthority,
    #[error("cannot set up TLS")]
    Tls(#[from] rustls::Error),
    #[error("cannot check clients against the certificate authority")]
    Verifier(#[from] rustls::server::VerifierBuilderError),
}

impl Error {
    fn reading<E: std::error::Error + Send + Sync + 'static>(path: impl Into<PathBuf>) -> impl FnOnce(E) -> Self {
        |source| Self::Read { path: path.into(), source: Box::new(source) }
    }
}
