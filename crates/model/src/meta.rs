//! What every object has: a name, an identity, a revision, labels and owners.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{Kind, Labels, Shared};

/// An object's `metadata`, without its `managedFields`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    /// Empty if the kind is cluster-wide.
    pub namespace: String,
    pub uid: String,
    pub resource_version: Revision,
    pub generation: i64,
    pub creation_timestamp: Timestamp,
    pub deletion_timestamp: Option<Timestamp>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub labels: Shared<Labels>,
    pub annotations: Shared<Labels>,
    pub owner_references: Shared<Vec<OwnerReference>>,
    pub finalizers: Vec<String>,
}

impl Meta {
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    /// The one owner that manages the object.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }

    /// The key of the object's controller, if that is of `kind`.
    pub fn controller_of(&self, kind: &Kind) -> Option<Key> {
        let owner = self.controller().filter(|owner| kind.is(&owner.api_version, &owner.kind))?;
        Some(Key::new(if kind.namespaced { &self.namespace } else { "" }, &owner.name))
    }

    pub fn is_controlled_by(&self, owner: &Meta) -> bool {
        self.controller().is_some_and(|controller| controller.uid == owner.uid)
    }

    /// Whether deletion was asked for, and waits for a grace period or a finalizer.
    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| held == finalizer)
    }

    pub fn finalizers_without(&self, finalizer: &str) -> Vec<&String> {
        self.finalizers.iter().filter(|held| *held != finalizer).collect()
    }

    pub fn owners_without(&self, uid: &str) -> Vec<&OwnerReference> {
        self.owner_references.iter().filter(|owner| owner.uid != uid).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

/// Names one object of a kind. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn cluster_wide(name: &str) -> Self {
        Self::new("", name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

/// A point in the store's one history of changes. The API calls it `resourceVersion`; zero means unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub u64);

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<'de> Deserialize<'de> for Revision {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(de::Error::custom)
    }
}
