//! Picks the certificate for a TLS connection, by the host that the client names.

use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Deserializer};

use skiff_model::{Kind, Labels, Meta, object};
use skiff_pki::Credentials;
use tokio_rustls::TlsAcceptor;

use super::Ours;

pub fn acceptor(ours: Ours, pki: &Path) -> anyhow::Result<TlsAcceptor> {
    let Credentials { certificate, key } = Credentials::load(pki, "ingress")?;
    let fallback = certified(certificate.as_bytes(), key.as_bytes())?;
    let resolver = Certificates { ours, fallback };
    let builder =
        rustls::ServerConfig::builder_with_provider(skiff_pki::crypto()).with_safe_default_protocol_versions()?;
    let mut config = builder.with_no_client_auth().with_cert_resolver(Arc::new(resolver));
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

struct Certificates {
    ours: Ours,

    /// For a host whose Secret is missing or unusable. No client will trust it for that host, which tells the user.
    fallback: Arc<CertifiedKey>,
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        let own = self
            .ours
            .routes()
            .secret(hello.server_name().unwrap_or_default())
            .and_then(|key| self.ours.certificate(key));
        own.or(Some(self.fallback.clone()))
    }
}

impl std::fmt::Debug for Certificates {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("the certificates of Ingresses")
    }
}

#[derive(Deserialize)]
pub struct TlsSecret {
    pub metadata: Meta,
    #[serde(default, deserialize_with = "usable")]
    pub data: Option<Arc<CertifiedKey>>,
}
object!(TlsSecret, Kind::SECRET);

fn usable<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Arc<CertifiedKey>>, D::Error> {
    let data = Labels::deserialize(deserializer)?;
    let entry = |name| data.get(name).and_then(|text| BASE64_STANDARD.decode(text).ok()).unwrap_or_default();
    Ok(certified(&entry("tls.crt"), &entry("tls.key")).ok())
}

fn certified(certificates: &[u8], key: &[u8]) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain = CertificateDer::pem_slice_iter(certificates).collect::<Result<_, _>>()?;
    Ok(CertifiedKey::from_der(chain, PrivateKeyDer::from_pem_slice(key)?, &skiff_pki::crypto())?.into())
}
