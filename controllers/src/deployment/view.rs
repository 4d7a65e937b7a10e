//! A Deployment, as its controller sees it.

use serde::{Deserialize, Serialize};
use skiff_model::{Conditions, Kind, LabelSelector, Meta, object};

use crate::workload::{RollingUpdate, Template, is_zero};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Deployment {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}
object!(Deployment, Kind::DEPLOYMENT, selects by spec.selector);

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: usize,
    pub selector: LabelSelector,
    pub template: Template,
    pub strategy: Strategy,
    pub paused: bool,
    pub min_ready_seconds: i64,
    pub progress_deadline_seconds: i64,
    pub revision_history_limit: usize,
}

impl Spec {
    /// The most pods that there may be during a rollout.
    pub fn max_pods(&self) -> usize {
        self.replicas.saturating_add(self.strategy.rolling_update.max_surge.rounded_up(self.replicas))
    }

    /// The fewest pods that must stay available during a rollout.
    pub fn min_available(&self) -> usize {
        let unavailable = self.strategy.rolling_update.max_unavailable.rounded_down(self.replicas);
        // If rounding left no room either way, a rollout could never start.
        let least =
            usize::from(self.strategy.r#type == StrategyType::RollingUpdate && self.max_pods() == self.replicas);
        self.replicas.saturating_sub(unavailable.max(least))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    pub r#type: StrategyType,
    rolling_update: RollingUpdate,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
pub enum StrategyType {
    #[default]
    RollingUpdate,
    Recreate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    #[serde(skip_serializing_if = "is_zero")]
    pub replicas: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub updated_replicas: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub ready_replicas: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub available_replicas: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub unavailable_replicas: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub collision_count: usize,
    pub conditions: Conditions,
}

impl Status {
    /// Whether there are `wanted` pods, all up to date and available.
    pub fn is_complete(&self, wanted: usize) -> bool {
        [self.replicas, self.updated_replicas, self.available_replicas] == [wanted; 3]
    }

    pub fn old_replicas(&self) -> usize {
        self.replicas.saturating_sub(self.updated_replicas)
    }
}
