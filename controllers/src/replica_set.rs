//! Keeps the number of live pods equal to `spec.replicas`.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::iter::repeat_n;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skiff_control::{BoxError, Cache, Failure, Loop, Plan, Queue, Runtime};
use skiff_model::{Condition, Conditions, Key, Kind, LabelSelector, Meta, Pod, Timestamp, object};

use crate::workload::{Claim, PodPlan, Template, is_zero, least_valuable, wake_owners};

pub fn start(runtime: &Runtime) {
    let (sets, pods) = (runtime.cache(), runtime.cache());
    let queue = Queue::following(&sets);
    wake_owners(&queue, &sets, &pods);
    runtime.start(queue.clone(), ReplicaSets { sets, pods, queue });
}

struct ReplicaSets {
    sets: Cache<ReplicaSet>,
    pods: Cache<Pod>,
    queue: Queue,
}

struct Observed {
    set: Arc<ReplicaSet>,
    pods: Claim<Pod>,
    last_failure: Option<Failure>,
}

impl Loop for ReplicaSets {
    const NAME: &str = "replicaset";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(set) = self.sets.get(key) else { return Ok(None) };
        Ok(Some(Observed { pods: Claim::observe(&*set, &self.pods), last_failure: self.queue.last_failure(key), set }))
    }

    fn compare(Observed { set, pods, last_failure }: &Observed, now: Timestamp) -> Plan {
        if let Some(transfers) = pods.transfers(&**set) {
            return transfers;
        }
        let live: Vec<&Pod> = pods.owned.iter().map(Arc::as_ref).filter(|pod| pod.is_live()).collect();
        let wanted = set.spec.replicas;
        let mut plan = Plan::measuring("pods", wanted, live.len());

        match live.len().cmp(&wanted) {
            _ if set.metadata.is_deleting() => {}
            Less => plan.create_pods(set, repeat_n(set.new_pod(), wanted - live.len()), "too few pods"),
            Greater => plan.delete_pods(set, least_valuable(&live, live.len() - wanted), "too many pods"),
            Equal => {}
        }
        plan.set_status(set, &set.status, status(set, &live, last_failure.as_ref(), now));
        plan.await_availability(live, set.spec.min_ready_seconds, now);
        plan
    }
}

fn status(set: &ReplicaSet, live: &[&Pod], last_failure: Option<&Failure>, now: Timestamp) -> Status {
    let count = |counts: &dyn Fn(&Pod) -> bool| live.iter().filter(|pod| counts(pod)).count();
    let has_all_labels =
        |pod: &Pod| set.spec.template.labels.iter().all(|(key, value)| pod.metadata.label(key) == Some(value));

    let mut conditions = set.status.conditions.clone();
    match last_failure {
        _ if live.len() == set.spec.replicas => conditions.remove(REPLICA_FAILURE),
        // Each message names another pod. Writing every one would wake this loop, and defeat its back-off.
        Some(Failure::Failed { reason: Some(reason), message }) if !conditions.is_true(REPLICA_FAILURE) => {
            conditions.set(Condition::new(REPLICA_FAILURE, true, reason, message), now);
        }
        _ => {}
    }
    Status {
        replicas: live.len(),
        fully_labeled_replicas: count(&has_all_labels),
        ready_replicas: count(&Pod::is_ready),
        available_replicas: count(&|pod| pod.is_available(set.spec.min_ready_seconds, now)),
        observed_generation: set.metadata.generation,
        conditions,
    }
}

pub const REPLICA_FAILURE: &str = "ReplicaFailure";

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ReplicaSet {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}
object!(ReplicaSet, Kind::REPLICA_SET, selects by spec.selector);

impl ReplicaSet {
    fn new_pod(&self) -> Arc<serde_json::Value> {
        self.spec.template.pod(self).into()
    }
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

#[cfg(test)]
mod tests;
