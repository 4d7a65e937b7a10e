//! What a pod's spec says of its volumes.

use serde::Deserialize;
use serde::de::IgnoredAny;
use skiff_model::{ClaimUse, Quantity};

use super::{FieldReference, ResourceReference};

/// One source is set. With none, as a static pod may have it, the volume is an empty folder.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub name: String,
    pub empty_dir: EmptyDir,
    pub host_path: Option<HostPath>,
    pub projected: Option<Projected>,
    pub persistent_volume_claim: Option<ClaimSource>,
    pub ephemeral: Option<IgnoredAny>,
    #[serde(flatten)]
    pub single: Projection,
}

impl Volume {
    /// What its files come from. A ConfigMap, Secret or downward API volume is a projection of one source.
    pub fn projections(&self) -> &[Projection] {
        match &self.projected {
            Some(projected) => &projected.sources,
            None if self.single.selection().is_some() => std::slice::from_ref(&self.single),
            None => &[],
        }
    }

    pub fn is_projected(&self) -> bool {
        self.projected.is_some() || self.single.selection().is_some()
    }

    pub fn is_read_only(&self) -> bool {
        self.is_projected() || self.persistent_volume_claim.as_ref().is_some_and(|claim| claim.read_only)
    }

    /// The name of the claim behind it, in the pod called `pod`.
    pub fn claim(&self, pod: &str) -> Option<String> {
        let ephemeral = || self.ephemeral.map(|_| ClaimUse::ephemeral_name(pod, &self.name));
        self.persistent_volume_claim.as_ref().map(|claim| claim.claim_name.clone()).or_else(ephemeral)
    }

    pub fn default_mode(&self) -> u32 {
        let of_single = || self.single.selection()?.default_mode;
        self.projected.as_ref().and_then(|projected| projected.default_mode).or_else(of_single).unwrap_or(0o644)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EmptyDir {
    pub medium: String,
    pub size_limit: Quantity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSource {
    pub claim_name: String,
    pub read_only: bool,
}

#[derive(Clone, Debug, Default, Hash, Deserialize)]
#[serde(default)]
pub struct HostPath {
    pub path: String,
    pub r#type: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Projected {
    pub sources: Vec<Projection>,
    pub default_mode: Option<u32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Projection {
    pub config_map: Option<Box<Selection>>,
    pub secret: Option<Box<Selection>>,
    #[serde(rename = "downwardAPI")]
    pub downward_api: Option<Box<Selection>>,
    pub service_account_token: Option<Token>,
}

impl Projection {
    fn selection(&self) -> Option<&Selection> {
        self.config_map.as_deref().or(self.secret.as_deref()).or(self.downward_api.as_deref())
    }
}

/// Which parts of an object become files. With no items, every key does.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selection {
    #[serde(alias = "secretName")]
    pub name: String,
    pub items: Vec<Item>,
    pub optional: bool,
    pub default_mode: Option<u32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Item {
    pub path: String,
    pub mode: Option<u32>,
    pub key: String,
    pub field_ref: Option<FieldReference>,
    pub resource_field_ref: Option<ResourceReference>,
}

#[derive(Clone, Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Token {
    pub path: String,
    pub audience: Option<String>,
    pub expiration_seconds: Option<i64>,
}

impl Token {
    pub fn lifetime_seconds(&self) -> i64 {
        self.expiration_seconds.unwrap_or(3600)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeMount {
    pub name: String,
    pub mount_path: String,
    pub read_only: bool,
    pub sub_path: String,
    pub sub_path_expr: String,
    pub mount_propagation: Propagation,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub enum Propagation {
    #[default]
    None,
    HostToContainer,
    Bidirectional,
}
