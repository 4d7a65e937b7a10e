//! An Ingress and its class.

use serde::Deserialize;
use skiff_model::service::Balanced;
use skiff_model::{Key, Kind, Meta, object};

#[derive(Deserialize)]
pub struct Ingress {
    pub metadata: Meta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Balanced,
}
object!(Ingress, Kind::INGRESS);

impl Ingress {
    pub fn class(&self) -> Option<&str> {
        self.spec.ingress_class_name.as_deref().or(self.metadata.annotation("kubernetes.io/ingress.class"))
    }

    pub fn secrets(&self) -> impl Iterator<Item = Key> {
        let names = self.spec.tls.iter().map(|tls| &tls.secret_name).filter(|name| !name.is_empty());
        names.map(|name| Key::new(&self.metadata.namespace, name))
    }

    pub fn backends(&self) -> impl Iterator<Item = &Backend> {
        let paths = self.spec.rules.iter().flat_map(|rule| &rule.http.paths);
        paths.map(|path| &path.backend).chain(&self.spec.default_backend)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    ingress_class_name: Option<String>,
    pub default_backend: Option<Backend>,
    pub tls: Vec<Tls>,
    pub rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tls {
    pub hosts: Vec<String>,
    pub secret_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Rule {
    /// Empty for any host.
    pub host: String,
    pub http: Http,
}

#[derive(Default, Deserialize)]
pub struct Http {
    pub paths: Vec<Path>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Path {
    #[serde(default)]
    pub path: String,
    pub path_type: PathType,
    pub backend: Backend,
}

/// Of two with one path, the earlier here wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum PathType {
    Exact,
    #[serde(alias = "ImplementationSpecific")]
    Prefix,
}

#[derive(Clone, Deserialize)]
pub struct Backend {
    pub service: Option<ServiceBackend>,
}

#[derive(Clone, Deserialize)]
pub struct ServiceBackend {
    pub name: String,
    pub port: BackendPort,
}

#[derive(Clone, Deserialize)]
pub struct BackendPort {
    pub name: Option<String>,
    pub number: Option<u16>,
}

#[derive(Deserialize)]
pub struct IngressClass {
    pub metadata: Meta,
    pub spec: ClassSpec,
}
object!(IngressClass, Kind::INGRESS_CLASS);

#[derive(Deserialize)]
pub struct ClassSpec {
    pub controller: String,
}

impl IngressClass {
    pub fn is_default(&self) -> bool {
        self.metadata.annotation("ingressclass.kubernetes.io/is-default-class") == Some("true")
    }
}
