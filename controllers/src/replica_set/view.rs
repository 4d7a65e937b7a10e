//! A ReplicaSet, and the ReplicationController that came before it, which differs only in how it writes its selector.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Value, json};
use skiff_model::{Conditions, Kind, LabelSelector, Meta, Object, object};

use crate::workload::{Template, is_zero};

pub trait Replicator: Object {
    const LOOP: &str;

    fn parts(&self) -> (&Spec, &Status);

    fn spec(&self) -> &Spec {
        self.parts().0
    }

    fn status(&self) -> &Status {
        self.parts().1
    }

    fn new_pod(&self) -> Arc<Value> {
        self.spec().template.pod(self).into()
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ReplicaSet {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}
object!(ReplicaSet, Kind::REPLICA_SET, selects by spec.selector);

impl Replicator for ReplicaSet {
    const LOOP: &str = "replicaset";

    fn parts(&self) -> (&Spec, &Status) {
        (&self.spec, &self.status)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ReplicationController {
    metadata: Meta,
    #[serde(deserialize_with = "with_plain_selector")]
    spec: Spec,
    status: Status,
}
object!(ReplicationController, Kind::REPLICATION_CONTROLLER, selects by spec.selector);

impl Replicator for ReplicationController {
    const LOOP: &str = "replication";

    fn parts(&self) -> (&Spec, &Status) {
        (&self.spec, &self.status)
    }
}

fn with_plain_selector<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Spec, D::Error> {
    let mut spec = Value::deserialize(deserializer)?;
    spec["selector"] = json!({"matchLabels": spec["selector"]});
    Spec::deserialize(spec).map_err(de::Error::custom)
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: usize,
    pub min_ready_seconds: i64,
    pub selector: LabelSelector,
    pub template: Template,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub replicas: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub fully_labeled_replicas: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub ready_replicas: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub available_replicas: usize,
    pub observed_generation: i64,
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}
