//! A pod template, kept whole and unread, so that pods get every field whether or not we know it.

use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skiff_model::{Labels, Object};

const HASH_LENGTH: usize = 10;

/// Two templates are equal if they differ only in the marks that the controllers themselves add.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub struct Template {
    /// As text, which is several times smaller than a tree.
    json: String,
    digest: [u8; 32],
    pub labels: Labels,
    pub never_restarts: bool,
}

impl From<Value> for Template {
    fn from(mut template: Value) -> Self {
        let json = template.to_string();
        let labels = Labels::deserialize(&template["metadata"]["labels"]).unwrap_or_default();
        let never_restarts = template["spec"]["restartPolicy"] == "Never";
        let marks =
            json!({"$patch": null, "metadata": {"creationTimestamp": null, "labels": {"pod-template-hash": null}}});
        json_patch::merge(&mut template, &marks);
        template.sort_all_objects();
        Self { json, labels, never_restarts, digest: Sha256::digest(template.to_string()).into() }
    }
}

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Template {
    /// A short name for this template. If it is taken, the owner counts a collision, which gives another.
    pub fn hash(&self, collisions: usize) -> String {
        let digest = Sha256::new().chain_update(self.digest).chain_update(collisions.to_string()).finalize();
        digest.iter().take(HASH_LENGTH / 2).map(|byte| format!("{byte:02x}")).collect()
    }

    /// The template with a JSON merge patch applied.
    pub fn with(&self, patch: &Value) -> Value {
        let mut template = serde_json::from_str(&self.json).unwrap_or_default();
        json_patch::merge(&mut template, patch);
        template
    }

    /// A new pod for `owner`.
    pub fn pod(&self, owner: &impl Object) -> Value {
        let template = self.with(&json!({}));
        let meta = &template["metadata"];
        let parts = json!({
            "metadata": {
                "namespace": owner.meta().namespace,
                "generateName": format!("{}-", owner.meta().name),
                "labels": meta["labels"],
                "annotations": meta["annotations"],
                "finalizers": meta["finalizers"],
                "ownerReferences": [owner.as_controller()],
            },
            "spec": template["spec"],
        });
        // Merging drops the parts that the template lacks.
        let mut pod = json!({});
        json_patch::merge(&mut pod, &parts);
        pod
    }
}

/// `NAME-HASH`, within the 253 characters that a name may have.
pub fn hashed_name(name: &str, hash: &str) -> String {
    format!("{}-{hash}", name[..name.floor_char_boundary(252 - HASH_LENGTH)].trim_end_matches('.'))
}
