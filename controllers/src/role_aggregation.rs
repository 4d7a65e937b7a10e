//! Fills a ClusterRole that has an `aggregationRule` with the rules of all the roles that it selects.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use skiff_control::{BoxError, Cache, Loop, Plan, Queue, Runtime};
use skiff_model::{Key, Kind, LabelSelector, Meta, Timestamp, object};

pub fn start(runtime: &Runtime) {
    let roles = runtime.cache::<ClusterRole>();
    let (queue, all) = (Queue::following(&roles), roles.clone());
    queue.follow(&roles, move |part| {
        Vec::from_iter(all.all().iter().filter(|whole| whole.selects(part)).map(|whole| whole.metadata.key()))
    });
    runtime.start(queue, Aggregation { roles });
}

struct Aggregation {
    roles: Cache<ClusterRole>,
}

struct Observed {
    whole: Arc<ClusterRole>,
    parts: Vec<Arc<ClusterRole>>,
}

impl Loop for Aggregation {
    const NAME: &str = "clusterrole-aggregation";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(whole) = self.roles.get(key).filter(|role| role.aggregation_rule.is_some()) else { return Ok(None) };
        let parts = self.roles.all().into_iter().filter(|part| whole.selects(part)).collect();
        Ok(Some(Observed { whole, parts }))
    }

    fn compare(Observed { whole, parts }: &Observed, _: Timestamp) -> Plan {
        let mut seen = std::collections::HashSet::new();
        let rules: Vec<_> =
            parts.iter().flat_map(|part| part.rules.iter().flatten()).filter(|it| seen.insert(*it)).collect();
        let mut plan = Plan::measuring("rules", rules.len(), whole.rules.iter().flatten().count());
        if !rules.iter().copied().eq(whole.rules.iter().flatten()) {
            plan.patch(whole, json!({"rules": rules}), "the roles that it selects have other rules");
        }
        plan
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClusterRole {
    metadata: Meta,
    rules: Option<Vec<Value>>,
    aggregation_rule: Option<AggregationRule>,
}
object!(ClusterRole, Kind::cluster_wide("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles"));

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AggregationRule {
    cluster_role_selectors: Vec<LabelSelector>,
}

impl ClusterRole {
    fn selects(&self, other: &Self) -> bool {
        let mut selectors = self.aggregation_rule.iter().flat_map(|rule| &rule.cluster_role_selectors);
        self.metadata.name != other.metadata.name && selectors.any(|it| it.matches_labels(&other.metadata.labels))
    }
}
