//! A DaemonSet as its controller sees it, and the pod that it wants on a node.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skiff_model::Effect::{NoExecute, NoSchedule};
use skiff_model::{Effect, Kind, LabelSelector, Meta, Node, PodSpec, Taint, Toleration, object};

use crate::workload::{REVISION_LABEL, RollingUpdate, Template, Versioned, is_zero};

/// A daemon belongs to its node, so it stays through the node's troubles and comes even to a cordoned one.
const TOLERATED: [(&str, Effect); 6] = [
    (Taint::NOT_READY, NoExecute),
    (Taint::UNREACHABLE, NoExecute),
    (Taint::DISK_PRESSURE, NoSchedule),
    (Taint::MEMORY_PRESSURE, NoSchedule),
    (Taint::PID_PRESSURE, NoSchedule),
    (Taint::UNSCHEDULABLE, NoSchedule),
];

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct DaemonSet {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}
object!(DaemonSet, Kind::DAEMON_SET, selects by spec.selector);

impl Versioned for DaemonSet {
    const HASH_LABEL: &str = REVISION_LABEL;

    fn template(&self) -> &Template {
        &self.spec.template
    }

    fn collisions(&self) -> usize {
        self.status.collision_count
    }

    fn history_limit(&self) -> usize {
        self.spec.revision_history_limit
    }
}

impl DaemonSet {
    pub fn demands(&self) -> Demands {
        let mut spec = PodSpec::deserialize(&self.spec.template.with(&json!({}))["spec"]).unwrap_or_default();
        let tolerations = &mut spec.placement.tolerations;
        tolerations.retain(|own| !TOLERATED.iter().any(|(key, effect)| own.key == *key && own.effect == Some(*effect)));
        tolerations.extend(TOLERATED.map(|(key, effect)| Toleration::of(key, effect)));
        Demands(spec)
    }

    /// The pod is tied to its node by affinity and not bound to it, so that the scheduler still checks for room.
    pub fn new_pod(&self, node: &str, hash: &str) -> Value {
        let terms = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]);
        let pin = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        let generation = self.metadata.annotation("deprecated.daemonset.template.generation");
        let additions = json!({
            "metadata": {"labels": {REVISION_LABEL: hash, "pod-template-generation": generation}},
            "spec": {
                "affinity": {"nodeAffinity": pin},
                "tolerations": self.demands().0.placement.tolerations,
            },
        });
        let mut pod = self.spec.template.pod(self);
        json_patch::merge(&mut pod, &additions);
        pod
    }
}

/// What the DaemonSet's pods ask of a node.
pub struct Demands(PodSpec);

impl Demands {
    pub fn may_start_on(&self, node: &Node) -> bool {
        self.may_stay_on(node) && self.0.placement.untolerated(&node.spec.taints, &[NoSchedule]).is_none()
    }

    pub fn may_stay_on(&self, node: &Node) -> bool {
        let PodSpec { node_name, placement, .. } = &self.0;
        node_name.as_ref().is_none_or(|name| *name == node.metadata.name)
            && placement.selects(&node.metadata)
            && placement.untolerated(&node.spec.taints, &[NoExecute]).is_none()
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub selector: LabelSelector,
    pub template: Template,
    pub update_strategy: Strategy,
    pub min_ready_seconds: i64,
    pub revision_history_limit: usize,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    pub r#type: StrategyType,
    pub rolling_update: RollingUpdate,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
pub enum StrategyType {
    #[default]
    RollingUpdate,
    OnDelete,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub desired_number_scheduled: usize,
    pub current_number_scheduled: usize,
    pub number_misscheduled: usize,
    pub number_ready: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub updated_number_scheduled: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub number_available: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub number_unavailable: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub collision_count: usize,
}
