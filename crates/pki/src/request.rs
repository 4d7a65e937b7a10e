//! Certificate signing requests. rcgen cannot sign these, as it keeps only one of a subject's organizations.

use std::net::IpAddr;
use std::time::SystemTime;

use rcgen::{KeyPair, SigningKey};
use x509_cert::der::asn1::{BitString, OctetString};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc5280::{ID_KP_CLIENT_AUTH, ID_KP_SERVER_AUTH};
use x509_cert::der::oid::db::rfc5912::ECDSA_WITH_SHA_256;
use x509_cert::der::pem::LineEnding;
use x509_cert::der::{Decode, DecodePem, Encode, EncodePem};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{
    AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, KeyUsages, SubjectAltName,
    SubjectKeyIdentifier,
};
use x509_cert::request::{CertReq, ExtensionReq};
use x509_cert::serial_number::SerialNumber;
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::time::Validity;
use x509_cert::{Certificate, TbsCertificate, Version};
use x509_parser::pem::Pem;
use x509_parser::prelude::{FromDer, X509CertificationRequest};

use crate::authority::{naming, new_key};
use crate::{Authority, Error, Identity};

/// A request whose sender has shown that they hold its key.
pub struct SigningRequest {
    /// The name is empty if the subject has none.
    pub identity: Identity,
    request: CertReq,
    other_names: Option<SubjectAltName>,
}

/// What a certificate is to be good for.
pub struct Terms {
    pub is_for_server: bool,
    pub may_encipher: bool,
    pub from: SystemTime,
    pub until: SystemTime,
    /// Different for each certificate.
    pub serial: [u8; 16],
}

impl SigningRequest {
    /// A request and its key, both as PEM. The key is new unless one is given.
    pub fn make(identity: &Identity, address: Option<IpAddr>, key: Option<&str>) -> Result<(String, String), Error> {
        let key = key.map_or_else(new_key, KeyPair::from_pem)?;
        let params = naming(identity, address.iter().map(IpAddr::to_string).collect())?;
        Ok((params.serialize_request(&key)?.pem()?, key.serialize_pem()))
    }

    /// The error says what is wrong with it.
    pub fn parse(pem: &[u8]) -> Result<Self, String> {
        let block = Pem::iter_from_buffer(pem).next().and_then(Result::ok);
        let block =
            block.filter(|it| it.label == "CERTIFICATE REQUEST").ok_or("PEM block type must be CERTIFICATE REQUEST")?;
        let (_, parsed) = X509CertificationRequest::from_der(&block.contents).map_err(|error| error.to_string())?;
        parsed.verify_signature().map_err(|error| error.to_string())?;

        let request = CertReq::from_der(&block.contents).map_err(|error| error.to_string())?;
        let wishes = request.info.attributes.iter().filter(|attribute| attribute.oid == ExtensionReq::OID);
        let extensions =
            wishes.flat_map(|it| it.values.iter()).flat_map(|it| it.decode_as::<Vec<Extension>>()).flatten();
        let other_names = extensions.into_iter().find(|extension| extension.extn_id == SubjectAltName::OID);
        let other_names = other_names.map(|names| SubjectAltName::from_der(names.extn_value.as_bytes()));
        Ok(Self {
            identity: Identity::of_subject(&parsed.certification_request_info.subject),
            other_names: other_names.transpose().map_err(|error| error.to_string())?,
            request,
        })
    }

    /// Whether this is its one alternative name.
    pub fn is_only_for(&self, address: IpAddr) -> bool {
        self.other_names.as_ref().is_some_and(|names| names.0 == [GeneralName::from(address)])
    }

    /// For each of its alternative names, whether that is a DNS name or an IP address.
    pub fn other_names_are_hosts(&self) -> impl Iterator<Item = bool> {
        let names = self.other_names.iter().flat_map(|names| &names.0);
        names.map(|name| matches!(name, GeneralName::DnsName(_) | GeneralName::IpAddress(_)))
    }
}

impl Authority {
    /// A certificate, as PEM, with the request's key and names. Whatever else the request asks for is left out.
    pub fn sign(
        &self,
        SigningRequest { request, other_names, .. }: &SigningRequest,
        terms: &Terms,
    ) -> Result<String, Error> {
        let own = Certificate::from_pem(self.certificate())?.tbs_certificate;
        let key_identifier = own.get::<SubjectKeyIdentifier>()?.map(|(_, identifier)| identifier.0);
        let mut usage = KeyUsage(KeyUsages::DigitalSignature.into());
        if terms.may_encipher {
            usage.0 |= KeyUsages::KeyEncipherment;
        }
        let purpose = if terms.is_for_server { ID_KP_SERVER_AUTH } else { ID_KP_CLIENT_AUTH };
        let mut extensions = vec![
            extension(&BasicConstraints { ca: false, path_len_constraint: None }, true)?,
            extension(&usage, true)?,
            extension(&ExtendedKeyUsage(vec![purpose]), false)?,
            extension(&AuthorityKeyIdentifier { key_identifier, ..Default::default() }, false)?,
        ];
        extensions.extend(other_names.as_ref().map(|names| extension(names, false)).transpose()?);

        let signature_algorithm = AlgorithmIdentifierOwned { oid: ECDSA_WITH_SHA_256, parameters: None };
        let tbs_certificate = TbsCertificate {
            version: Version::V3,
            serial_number: SerialNumber::new(&terms.serial)?,
            signature: signature_algorithm.clone(),
            issuer: own.subject,
            validity: Validity { not_before: terms.from.try_into()?, not_after: terms.until.try_into()? },
            subject: request.info.subject.clone(),
            subject_public_key_info: request.info.public_key.clone(),
            issuer_unique_id: None,
            subject_unique_id: None,
            extensions: Some(extensions),
        };
        let signature = BitString::from_bytes(&self.issuer.key().sign(&tbs_certificate.to_der()?)?)?;
        Ok(Certificate { tbs_certificate, signature_algorithm, signature }.to_pem(LineEnding::LF)?)
    }
}

fn extension<T: AssociatedOid + Encode>(value: &T, critical: bool) -> Result<Extension, Error> {
    Ok(Extension { extn_id: T::OID, critical, extn_value: OctetString::new(value.to_der()?)? })
}

/// Whether `pem` holds one or more certificates, and no other block.
pub fn is_certificate_chain(pem: &[u8]) -> bool {
    let mut blocks = Pem::iter_from_buffer(pem).peekable();
    blocks.peek().is_some()
        && blocks.all(|block| block.is_ok_and(|it| it.label == "CERTIFICATE" && it.parse_x509().is_ok()))
}
