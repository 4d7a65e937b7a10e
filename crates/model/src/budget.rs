//! A PodDisruptionBudget: how many of a group of pods may be taken away on purpose.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Condition, Conditions, Kind, LabelSelector, Meta, object};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Budget {
    pub metadata: Meta,
    pub spec: BudgetSpec,
    pub status: BudgetStatus,
}
object!(
    Budget,
    Kind::DISRUPTION_BUDGET,
    fn selector(&self) -> Option<&LabelSelector> {
        self.spec.selector.as_ref()
    }
);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetSpec {
    /// None covers no pod, and an empty one the whole namespace.
    pub selector: Option<LabelSelector>,
    /// A number or a percentage, as is `max_unavailable`. At most one of them is set.
    pub min_available: Option<Value>,
    pub max_unavailable: Option<Value>,
    pub unhealthy_pod_eviction_policy: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetStatus {
    pub observed_generation: i64,
    pub disruptions_allowed: i32,
    pub current_healthy: i32,
    pub desired_healthy: i32,
    pub expected_pods: i32,
    /// The pods whose eviction was granted, and when, until the controller has seen them go.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub disrupted_pods: BTreeMap<String, Timestamp>,
    pub conditions: Conditions,
}

impl Budget {
    pub fn covers(&self, pod: &Meta) -> bool {
        pod.namespace == self.metadata.namespace
            && self.spec.selector.as_ref().is_some_and(|selector| selector.matches_labels(&pod.labels))
    }

    /// Whether its status was worked out for an earlier spec.
    pub fn is_stale(&self) -> bool {
        self.status.observed_generation < self.metadata.generation
    }
}

impl BudgetStatus {
    pub const CONDITION: &str = "DisruptionAllowed";
    /// The condition's reason while it cannot be told how many pods there should be.
    pub const UNCOUNTABLE: &str = "SyncFailed";

    /// Sets the number of disruptions that are allowed, and the condition that goes with it.
    pub fn allow(&mut self, disruptions: i32, now: Timestamp) {
        self.disruptions_allowed = disruptions;
        self.explain(if disruptions > 0 { "SufficientPods" } else { "InsufficientPods" }, "", now);
    }

    pub fn explain(&mut self, reason: &str, message: &str, now: Timestamp) {
        let condition = Condition::new(Self::CONDITION, self.disruptions_allowed > 0, reason, message);
        self.conditions.renew(Condition { observed_generation: Some(self.observed_generation), ..condition }, now);
    }
}
