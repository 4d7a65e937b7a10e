//! The step *admit*: rules that look at other objects than the one being written.

use serde::Deserialize;
use serde_json::json;
use skiff_store::Key;

use super::Call;
use crate::status::{Result, Status};

#[derive(Deserialize)]
struct Namespace {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    deletion_timestamp: Option<serde::de::IgnoredAny>,
}

impl Call<'_> {
    /// An object may be created only in a namespace that exists, and is not being deleted.
    pub(super) fn admit(&self, name: &str) -> Result<()> {
        let Some(namespace) = &self.target.namespace else { return Ok(()) };
        let Some(stored) = self.server.store.get(&Key::new("namespaces", "", namespace)) else {
            return Err(Status::not_found(&*self.server.kinds.snapshot().core("namespaces")?, namespace));
        };
        let Namespace { metadata } = serde_json::from_slice(&stored.json).map_err(Status::internal)?;
        if metadata.deletion_timestamp.is_none() {
            return Ok(());
        }
        let why = format!("unable to create new content in namespace {namespace} because it is being terminated");
        let message = format!("namespace {namespace} is being terminated");
        let cause = json!({"reason": "NamespaceTerminating", "message": message, "field": "metadata.namespace"});
        Err(Status::forbidden(&self.target.kind, name, why).detail("causes", json!([cause])))
    }
}
