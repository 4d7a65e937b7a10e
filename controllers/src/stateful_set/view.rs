//! A StatefulSet as its controller sees it, and the pod that it wants for an ordinal.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skiff_model::{Kind, LabelSelector, Meta, Pod, Timestamp, object};

use crate::workload::{ControllerRevision, REVISION_LABEL, Template, Versioned, is_zero};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct StatefulSet {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}
object!(StatefulSet, Kind::STATEFUL_SET, selects by spec.selector);

impl Versioned for StatefulSet {
    const HASH_LABEL: &str = "controller.kubernetes.io/hash";

    fn template(&self) -> &Template {
        &self.spec.template
    }

    fn collisions(&self) -> usize {
        self.status.collision_count.unwrap_or(0)
    }

    fn history_limit(&self) -> usize {
        self.spec.revision_history_limit
    }
}

impl StatefulSet {
    /// Those that should have a pod.
    pub fn ordinals(&self) -> Range<usize> {
        self.spec.ordinals.start..self.spec.ordinals.start + self.spec.replicas
    }

    /// The ordinals below this one stay on the old template.
    pub fn first_to_update(&self) -> usize {
        self.spec.ordinals.start + self.spec.update_strategy.rolling_update.partition
    }

    pub fn is_ordered(&self) -> bool {
        self.spec.pod_management_policy != "Parallel"
    }

    pub fn rolls(&self) -> bool {
        self.spec.update_strategy.r#type != "OnDelete"
    }

    /// Whether others may build on this pod.
    pub fn is_well(&self, pod: &Pod, now: Timestamp) -> bool {
        pod.is_live() && pod.is_available(self.spec.min_ready_seconds, now)
    }

    pub fn pod_name(&self, ordinal: usize) -> String {
        format!("{}-{ordinal}", self.metadata.name)
    }

    pub fn ordinal_of(&self, pod: &Pod) -> Option<usize> {
        split_ordinal(&pod.metadata.name).filter(|(set, _)| *set == self.metadata.name).map(|(_, ordinal)| ordinal)
    }

    pub fn new_pod(&self, ordinal: usize, revision: &ControllerRevision) -> Value {
        let (name, mut pod) = (self.pod_name(ordinal), revision.template.pod(self));
        let claimed = self.spec.volume_claim_templates.iter().map(|template| {
            json!({"name": template.name(), "persistentVolumeClaim": {"claimName": template.name_for(&name)}})
        });
        let is_overruled = |own: &Value| self.spec.volume_claim_templates.iter().any(|it| own["name"] == it.name());
        let own = pod["spec"]["volumes"].as_array().into_iter().flatten().filter(|own| !is_overruled(own));
        let labels = json!({
            REVISION_LABEL: revision.metadata.name,
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": ordinal.to_string(),
        });
        let volumes: Vec<_> = claimed.chain(own.cloned()).collect();
        let spec = json!({"hostname": name, "subdomain": self.spec.service_name, "volumes": volumes});
        json_patch::merge(&mut pod, &json!({"metadata": {"name": name, "labels": labels}, "spec": spec}));
        pod
    }
}

/// `db-2` is `db` and 2. `db-02` is nobody's.
pub fn split_ordinal(name: &str) -> Option<(&str, usize)> {
    let (stem, digits) = name.rsplit_once('-').filter(|(_, digits)| *digits == "0" || !digits.starts_with('0'))?;
    Some((stem, digits.parse().ok()?))
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: usize,
    ordinals: Ordinals,
    pub selector: LabelSelector,
    template: Template,
    service_name: String,
    pod_management_policy: String,
    update_strategy: Strategy,
    pub min_ready_seconds: i64,
    revision_history_limit: usize,
    pub volume_claim_templates: Vec<ClaimTemplate>,
    #[serde(rename = "persistentVolumeClaimRetentionPolicy")]
    pub retention: Retention,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: usize,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: String,
    rolling_update: RollingUpdate,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct RollingUpdate {
    partition: usize,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClaimTemplate {
    pub metadata: Value,
    pub spec: Value,
}

impl ClaimTemplate {
    fn name(&self) -> &str {
        self.metadata["name"].as_str().unwrap_or_default()
    }

    pub fn name_for(&self, pod: &str) -> String {
        format!("{}-{pod}", self.name())
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Retention {
    pub when_deleted: Fate,
    pub when_scaled: Fate,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
pub enum Fate {
    #[default]
    Retain,
    Delete,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub replicas: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub ready_replicas: usize,
    pub available_replicas: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub current_replicas: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub updated_replicas: usize,
    pub current_revision: String,
    pub update_revision: String,
    pub collision_count: Option<usize>,
}
