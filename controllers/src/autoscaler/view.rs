//! A HorizontalPodAutoscaler, as its controller sees it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use skiff_model::{Conditions, Kind, Meta, Quantity, Timestamp, object};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Autoscaler {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}
object!(Autoscaler, Kind::AUTOSCALER);

impl Autoscaler {
    /// The same for all that scale one object.
    pub fn target_id(&self) -> String {
        let TargetName { api_version, kind, name } = &self.spec.scale_target_ref;
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        format!("{}/{group}/{kind}/{name}", self.metadata.namespace)
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub scale_target_ref: TargetName,
    pub min_replicas: usize,
    pub max_replicas: usize,
    pub metrics: Vec<Metric>,
    pub behavior: Behavior,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TargetName {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Metric {
    pub r#type: String,
    #[serde(alias = "containerResource")]
    pub resource: Option<ResourceMetric>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ResourceMetric {
    pub name: String,
    /// Without it, all of a pod's containers count.
    pub container: Option<String>,
    pub target: Goal,
}

/// For the average pod.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Goal {
    /// In percent of what it requests.
    pub average_utilization: Option<i64>,
    pub average_value: Quantity,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Behavior {
    pub scale_up: Rules,
    pub scale_down: Rules,
}

impl Default for Behavior {
    fn default() -> Self {
        let policy = |r#type, value| Policy { r#type, value, period_seconds: 15 };
        let rules = |policies| Rules { policies, ..Rules::default() };
        Self {
            scale_up: rules(vec![policy(Unit::Pods, 4), policy(Unit::Percent, 100)]),
            scale_down: rules(vec![policy(Unit::Percent, 100)]),
        }
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rules {
    pub stabilization_window_seconds: Option<i64>,
    pub select_policy: Choice,
    pub policies: Vec<Policy>,
    pub tolerance: Option<Quantity>,
}

/// Which policy holds: the one that allows the most change, or the least.
#[derive(Debug, Default, PartialEq, Deserialize)]
pub enum Choice {
    #[default]
    Max,
    Min,
    Disabled,
}

/// The most that may change within a period.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    pub r#type: Unit,
    pub value: i32,
    pub period_seconds: i64,
}

#[derive(Debug, PartialEq, Deserialize)]
pub enum Unit {
    Pods,
    Percent,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub current_replicas: usize,
    pub desired_replicas: usize,
    pub current_metrics: Option<Vec<Value>>,
    pub last_scale_time: Option<Timestamp>,
    pub conditions: Conditions,
}
