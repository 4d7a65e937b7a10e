//! A cluster's certificate authority, and the credentials that it issues.

use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde_json::{Value, json};

use crate::{Error, Identity};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const CLOCK_SKEW: Duration = DAY;
const LIFETIME: Duration = DAY.saturating_mul(3650);

pub struct Authority {
    certificate: String,
    pub(crate) issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    /// Reads `ca.crt` and `ca.key` from the folder, making them first if there is no authority yet.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        if !folder.join("ca.crt").exists() {
            self_signed()?.save(folder, "ca")?;
        }
        Self::load(folder)
    }

    pub fn load(folder: &Path) -> Result<Self, Error> {
        let Credentials { certificate, key } = Credentials::load(folder, "ca")?;
        let key = KeyPair::from_pem(&key).map_err(Error::reading(folder.join("ca.key")))?;
        let issuer = Issuer::from_ca_cert_pem(&certificate, key).map_err(Error::reading(folder.join("ca.crt")))?;
        Ok(Self { certificate, issuer })
    }

    /// The authority's own certificate, as PEM.
    pub fn certificate(&self) -> &str {
        &self.certificate
    }

    /// Credentials with which a client proves to be `identity`. The subject has room for one group.
    pub fn issue_client(&self, identity: &Identity) -> Result<Credentials, Error> {
        self.issue(naming(identity, vec![])?, ExtendedKeyUsagePurpose::ClientAuth)
    }

    /// Credentials for a server that is reached at these DNS names and IP addresses.
    pub fn issue_server(&self, name: &str, hosts: impl IntoIterator<Item: ToString>) -> Result<Credentials, Error> {
        let hosts = hosts.into_iter().map(|host| host.to_string()).collect();
        self.issue(parameters(name, hosts)?, ExtendedKeyUsagePurpose::ServerAuth)
    }

    fn issue(&self, mut params: CertificateParams, purpose: ExtendedKeyUsagePurpose) -> Result<Credentials, Error> {
        // Strict verifiers want both key identifiers; rcgen writes the subject's only beside basic constraints.
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages = vec![purpose];
        let key = new_key()?;
        Ok(Credentials { certificate: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }
}

fn self_signed() -> Result<Credentials, Error> {
    let mut params = parameters("skiff-ca", vec![])?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages.extend([KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign]);
    let key = new_key()?;
    Ok(Credentials { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

/// P-256 is many times quicker than rcgen's default, and is the curve of ES256.
pub(crate) fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

pub(crate) fn naming(identity: &Identity, hosts: Vec<String>) -> Result<CertificateParams, Error> {
    let mut params = parameters(&identity.name, hosts)?;
    match identity.groups.as_slice() {
        [] => {}
        [group] => params.distinguished_name.push(DnType::OrganizationName, group.as_str()),
        _ => return Err(rcgen::Error::InvalidNameType.into()),
    }
    Ok(params)
}

fn parameters(name: &str, hosts: Vec<String>) -> Result<CertificateParams, Error> {
    let now = SystemTime::now();
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = (now - CLOCK_SKEW).into();
    params.not_after = (now + LIFETIME).into();
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    Ok(params)
}

/// A certificate and its private key, both as PEM.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Credentials {
    pub certificate: String,
    pub key: String,
}

impl Credentials {
    /// Reads `NAME.crt` and `NAME.key`.
    pub fn load(folder: &Path, name: &str) -> Result<Self, Error> {
        let read = |ending| {
            let path = folder.join(format!("{name}.{ending}"));
            std::fs::read_to_string(&path).map_err(Error::reading(path))
        };
        Ok(Self { certificate: read("crt")?, key: read("key")? })
    }

    /// When two thirds of the certificate's life have passed. `None` if it cannot be read.
    pub fn renewal_time(&self) -> Option<SystemTime> {
        let (_, pem) = x509_parser::pem::parse_x509_pem(self.certificate.as_bytes()).ok()?;
        let validity = pem.parse_x509().ok()?.validity().clone();
        let (from, until) = (validity.not_before.to_datetime(), validity.not_after.to_datetime());
        Some((until - (until - from) / 3_i32).into())
    }

    pub fn kubeconfig(&self, name: &str, server: SocketAddr, authority: &str) -> Value {
        let [certificate, key] = [&self.certificate, &self.key].map(|pem| BASE64_STANDARD.encode(pem));
        kubeconfig(name, server, authority, json!({ "client-certificate-data": certificate, "client-key-data": key }))
    }

    /// Writes `NAME.key` and then `NAME.crt`, each whole or not at all, and for their owner alone to read.
    pub fn save(&self, folder: &Path, name: &str) -> Result<(), Error> {
        write_private(&folder.join(format!("{name}.key")), &self.key)?;
        write_private(&folder.join(format!("{name}.crt")), &self.certificate)
    }
}

/// A kubeconfig whose one cluster, user and context are all called `name`.
pub fn kubeconfig(name: &str, server: SocketAddr, authority: &str, user: Value) -> Value {
    let authority = BASE64_STANDARD.encode(authority);
    let cluster = json!({ "server": format!("https://{server}"), "certificate-authority-data": authority });
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{ "name": name, "cluster": cluster }],
        "users": [{ "name": name, "user": user }],
        "contexts": [{ "name": name, "context": { "cluster": name, "user": name } }],
    })
}

/// Whole or not at all, and for its owner alone to read.
pub fn write_private(path: &Path, text: &str) -> Result<(), Error> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(text.as_bytes())?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|source| Error::Write { path: path.into(), source })
}
