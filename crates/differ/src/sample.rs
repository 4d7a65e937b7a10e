//! The valid objects from which every case starts.

use anyhow::{Context, Result};
use serde_json::Value;
use skiff_schema::{Shape, builtin};

use crate::cluster::Cluster;

pub const NAMESPACE: &str = "differ";

pub struct Sample {
    pub object: Value,
    /// Of its collection.
    pub path: String,
    /// `None` for a custom kind.
    pub shape: Option<Shape>,
    /// False for a kind whose objects are questions.
    pub is_stored: bool,
    pub has_status: bool,
}

/// `list` is `setting` or `samples`.
pub fn all(list: &str) -> Result<Vec<Value>> {
    let mut lists: Value = serde_saphyr::from_str(include_str!("samples.yaml"))?;
    Ok(serde_json::from_value(lists[list].take())?)
}

impl Sample {
    /// Asks discovery where objects of its kind go.
    pub async fn locate(object: Value, cluster: &Cluster) -> Result<Self> {
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let prefix = format!("/{}/{api_version}", if group.is_empty() { "api" } else { "apis" });
        let served = cluster.get_eventually(&prefix).await?;
        let resources = || served["resources"].as_array().into_iter().flatten();
        let resource = resources().find(|it| it["kind"] == kind && !text(&it["name"]).contains('/'));
        let resource = resource.with_context(|| format!("the other cluster does not serve {kind}"))?;
        let plural = text(&resource["name"]);
        let scope = if resource["namespaced"] == true { format!("/namespaces/{NAMESPACE}") } else { String::new() };

        let package = match group.split('.').next().unwrap_or_default() {
            _ if group.ends_with(".example") => None,
            "" => Some("api.core".into()),
            "apiextensions" => Some("apiextensions-apiserver.pkg.apis.apiextensions".into()),
            "apiregistration" => Some("kube-aggregator.pkg.apis.apiregistration".into()),
            package => Some(format!("api.{package}")),
        };
        Ok(Self {
            path: format!("{prefix}{scope}/{plural}"),
            shape: package.map(|package: String| Shape::Struct(builtin(&format!("io.k8s.{package}.{version}.{kind}")))),
            is_stored: resource["verbs"].as_array().is_some_and(|verbs| verbs.contains(&"get".into())),
            has_status: resources().any(|it| it["name"] == format!("{plural}/status")),
            object,
        })
    }

    pub fn kind(&self) -> &str {
        text(&self.object["kind"])
    }

    pub fn own_path(&self) -> String {
        format!("{}/{}", self.path, text(&self.object["metadata"]["name"]))
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
