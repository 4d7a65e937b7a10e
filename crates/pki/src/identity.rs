//! The user and groups that a client certificate names.

use x509_parser::prelude::{AttributeTypeAndValue, FromDer, X509Certificate, X509Name};

/// A certificate's common name is the user, and its organizations are the groups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub name: String,
    pub groups: Vec<String>,
}

impl Identity {
    /// Reads a certificate without verifying it. `None` if it is malformed or names nobody.
    pub fn from_certificate(der: &[u8]) -> Option<Self> {
        let (_, certificate) = X509Certificate::from_der(der).ok()?;
        Some(Self::of_subject(certificate.subject())).filter(|identity| !identity.name.is_empty())
    }

    pub(crate) fn of_subject(subject: &X509Name) -> Self {
        let text = |attribute: &AttributeTypeAndValue| attribute.as_str().ok().map(str::to_owned);
        let name = subject.iter_common_name().next().and_then(text).unwrap_or_default();
        Self { name, groups: subject.iter_organization().filter_map(text).collect() }
    }

    pub fn admin() -> Self {
        Self { name: "admin".into(), groups: vec!["system:masters".into()] }
    }

    pub fn apiserver() -> Self {
        Self { name: "system:apiserver".into(), groups: vec![] }
    }

    pub fn scheduler() -> Self {
        Self { name: "system:kube-scheduler".into(), groups: vec![] }
    }

    pub fn controller_manager() -> Self {
        Self { name: "system:kube-controller-manager".into(), groups: vec![] }
    }

    pub fn gateway() -> Self {
        Self { name: "system:gateway".into(), groups: vec![] }
    }

    pub fn joins() -> Self {
        Self { name: "system:joins".into(), groups: vec![] }
    }

    pub fn node(name: &str) -> Self {
        Self { name: format!("system:node:{name}"), groups: vec!["system:nodes".into()] }
    }
}
