//! Asks the API server which kinds it serves.

use serde::Deserialize;
use skiff_model::Kind;

use crate::api::{Api, ApiError};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[derive(Clone, Debug)]
pub struct Served {
    pub kind: Kind,
    pub short_names: Vec<String>,
    pub categories: Vec<String>,
    pub verbs: Vec<String>,
    pub subresources: Vec<String>,
}

/// Every kind in every version: the core group first, and each group's preferred version before its others.
pub async fn discover(api: &Api) -> Result<Vec<Served>, ApiError> {
    Ok(discover_all(api).await?.served)
}

pub struct Discovered {
    pub served: Vec<Served>,
    /// The versions, as in `example.com/v1`, whose own server does not say which kinds it has.
    pub silent: Vec<String>,
}

pub async fn discover_all(api: &Api) -> Result<Discovered, ApiError> {
    let (core, named): (Groups, Groups) =
        futures::future::try_join(api.get("/api", AGGREGATED), api.get("/apis", AGGREGATED)).await?;
    let (mut served, mut silent) = (Vec::new(), Vec::new());
    for Group { metadata, versions } in core.items.into_iter().chain(named.items) {
        for Version { version, freshness, resources } in versions {
            let api_version = if metadata.name.is_empty() { version } else { format!("{}/{version}", metadata.name) };
            silent.extend((freshness == "Stale").then(|| api_version.clone()));
            served.extend(resources.into_iter().flatten().map(|resource| Served {
                kind: Kind {
                    name: resource.response_kind.kind.into(),
                    api_version: api_version.clone().into(),
                    plural: resource.resource.into(),
                    namespaced: resource.scope == "Namespaced",
                },
                short_names: resource.short_names,
                categories: resource.categories,
                verbs: resource.verbs,
                subresources: resource.subresources.into_iter().map(|part| part.subresource).collect(),
            }));
        }
    }
    Ok(Discovered { served, silent })
}

#[derive(Deserialize)]
struct Groups {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: GroupName,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupName {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Option<Vec<Resource>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    resource: String,
    response_kind: KindName,
    scope: String,
    short_names: Vec<String>,
    categories: Vec<String>,
    verbs: Vec<String>,
    subresources: Vec<Subresource>,
}

#[derive(Deserialize)]
struct Subresource {
    subresource: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct KindName {
    kind: String,
}
