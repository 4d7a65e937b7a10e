//! Keeps the number of live pods equal to `spec.replicas`.

#[cfg(test)]
mod tests;
mod view;

use std::cmp::Ordering::{Equal, Greater, Less};
use std::iter::repeat_n;
use std::sync::Arc;

use skiff_control::{BoxError, Cache, Failure, Loop, Plan, Queue, Runtime};
use skiff_model::{Condition, Key, Pod, Timestamp};

pub use self::view::ReplicaSet;
use self::view::{ReplicationController, Replicator, Status};
use crate::workload::{Claim, PodPlan, least_valuable, wake_owners};

pub const REPLICA_FAILURE: &str = "ReplicaFailure";

pub fn start(runtime: &Runtime) {
    start_for::<ReplicaSet>(runtime);
    start_for::<ReplicationController>(runtime);
}

fn start_for<Set: Replicator>(runtime: &Runtime) {
    let (sets, pods) = (runtime.cache::<Set>(), runtime.cache());
    let queue = Queue::following(&sets);
    wake_owners(&queue, &sets, &pods);
    runtime.start(queue.clone(), ReplicaSets { sets, pods, queue });
}

struct ReplicaSets<Set> {
    sets: Cache<Set>,
    pods: Cache<Pod>,
    queue: Queue,
}

struct Observed<Set = ReplicaSet> {
    set: Arc<Set>,
    pods: Claim<Pod>,
    last_failure: Option<Failure>,
}

impl<Set: Replicator> Loop for ReplicaSets<Set> {
    const NAME: &str = Set::LOOP;
    type Key = Key;
    type Observed = Observed<Set>;

    async fn observe(&self, key: &Key) -> Result<Option<Observed<Set>>, BoxError> {
        let Some(set) = self.sets.get(key) else { return Ok(None) };
        Ok(Some(Observed { pods: Claim::observe(&*set, &self.pods), last_failure: self.queue.last_failure(key), set }))
    }

    fn compare(Observed { set, pods, last_failure }: &Observed<Set>, now: Timestamp) -> Plan {
        if let Some(transfers) = pods.transfers(&**set) {
            return transfers;
        }
        let live: Vec<&Pod> = pods.owned.iter().map(Arc::as_ref).filter(|pod| pod.is_live()).collect();
        let wanted = set.spec().replicas;
        let mut plan = Plan::measuring("pods", wanted, live.len());

        match live.len().cmp(&wanted) {
            _ if set.meta().is_deleting() => {}
            Less => plan.create_pods(set, repeat_n(set.new_pod(), wanted - live.len()), "too few pods"),
            Greater => plan.delete_pods(set, least_valuable(&live, live.len() - wanted), "too many pods"),
            Equal => {}
        }
        plan.set_status(set, set.status(), status(&**set, &live, last_failure.as_ref(), now));
        plan.await_availability(live, set.spec().min_ready_seconds, now);
        plan
    }
}

fn status(set: &impl Replicator, live: &[&Pod], last_failure: Option<&Failure>, now: Timestamp) -> Status {
    let count = |counts: &dyn Fn(&Pod) -> bool| live.iter().filter(|pod| counts(pod)).count();
    let has_all_labels =
        |pod: &Pod| set.spec().template.labels.iter().all(|(key, value)| pod.metadata.label(key) == Some(value));

    let mut conditions = set.status().conditions.clone();
    match last_failure {
        _ if live.len() == set.spec().replicas => conditions.remove(REPLICA_FAILURE),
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
        available_replicas: count(&|pod| pod.is_available(set.spec().min_ready_seconds, now)),
        observed_generation: set.meta().generation,
        conditions,
    }
}
