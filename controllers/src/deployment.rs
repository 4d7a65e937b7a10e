//! Moves a Deployment's pods from its old ReplicaSets to the one for its current template.
//!
//! It never touches a pod. All that it decides is how large each ReplicaSet is to be.

mod history;
mod sizes;
mod status;
mod view;

use std::sync::Arc;

use serde_json::json;
use skiff_control::{BoxError, Cache, Cause, Event, Failure, Loop, Plan, Queue, Runtime};
use skiff_model::{Key, Kind, Object, Pod, Timestamp};

use self::history::{HASH_LABEL, History};
use self::view::{Deployment, Status, StrategyType};
use crate::replica_set::ReplicaSet;
use crate::workload::{Claim, hashed_name, wake_owners};

pub fn start(runtime: &Runtime) {
    let (deployments, sets, pods) = (runtime.cache(), runtime.cache(), runtime.cache());
    let queue = Queue::following(&deployments);
    wake_owners(&queue, &deployments, &sets);
    wake_when_pods_end(queue.clone(), sets.clone(), &pods);
    runtime.start(queue.clone(), Deployments { deployments, sets, pods, queue });
}

/// `Recreate` waits for the last old pod to end, which no ReplicaSet's status shows.
fn wake_when_pods_end(queue: Queue, sets: Cache<ReplicaSet>, pods: &Cache<Pod>) {
    pods.on_change(move |change| {
        let has_ended = change.new.as_ref().is_none_or(|new| new.is_finished() || new.metadata.controller().is_none());
        if let Some(pod) = change.old.as_ref().filter(|_| has_ended)
            && let Some(set) = pod.metadata.controller_of(&Kind::REPLICA_SET).and_then(|key| sets.get(&key))
            && let Some(deployment) = set.metadata.controller_of(&Kind::DEPLOYMENT)
        {
            queue.mark(deployment, || Cause::change_to(pod));
        }
    });
}

struct Deployments {
    deployments: Cache<Deployment>,
    sets: Cache<ReplicaSet>,
    pods: Cache<Pod>,
    queue: Queue,
}

struct Observed {
    deployment: Arc<Deployment>,
    sets: Claim<ReplicaSet>,
    /// Whether a pod of another template has yet to end. Only `Recreate` asks.
    old_pods_remain: bool,
    /// Whether some ReplicaSet has the name that a new one would get.
    is_name_taken: bool,
    last_failure: Option<Failure>,
}

impl Loop for Deployments {
    const NAME: &str = "deployment";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(deployment) = self.deployments.get(key) else { return Ok(None) };
        let sets = Claim::observe(&*deployment, &self.sets);
        let has_pods = |set: &&ReplicaSet| self.pods.controlled_by(&set.metadata).iter().any(|pod| !pod.is_finished());
        let old_pods_remain = deployment.spec.strategy.r#type == StrategyType::Recreate
            && History::of(&deployment, &sets.owned).old.iter().any(has_pods);
        let is_name_taken = self.sets.get(&Key::new(&key.namespace, &new_set_name(&deployment))).is_some();
        Ok(Some(Observed {
            deployment,
            sets,
            old_pods_remain,
            is_name_taken,
            last_failure: self.queue.last_failure(key),
        }))
    }

    fn compare(observed: &Observed, now: Timestamp) -> Plan {
        let Observed { deployment, sets, .. } = observed;
        if let Some(transfers) = sets.transfers(&**deployment) {
            return transfers;
        }
        let history = History::of(deployment, &sets.owned);
        let up_to_date = history.current.map_or(0, sizes::available);
        let mut plan = Plan::measuring("available pods of the current template", deployment.spec.replicas, up_to_date);

        if !deployment.metadata.is_deleting() {
            let sizes = sizes::decide(deployment, &history, observed.old_pods_remain);
            match (history.current, sizes.current) {
                (Some(set), Some(size)) => resize(&mut plan, deployment, &history, set, size, sizes.reason),
                (None, Some(_)) if observed.is_name_taken => return count_collision(deployment),
                (None, Some(size)) => create(&mut plan, deployment, &history, size),
                (_, None) => {}
            }
            for (set, size) in history.old.iter().zip(sizes.old) {
                resize(&mut plan, deployment, &history, set, size, sizes.reason);
            }
        }
        let status = status::observe(&mut plan, observed, &history, now);
        if deployment.spec.paused || status.is_complete(deployment.spec.replicas) {
            history.prune(&mut plan, deployment);
        }
        history.stamp_revision(&mut plan, deployment);
        plan.set_status(deployment, &deployment.status, status);
        plan
    }
}

/// Brings a ReplicaSet to `size`, and its annotations up to date.
fn resize(
    plan: &mut Plan,
    deployment: &Deployment,
    history: &History,
    set: &ReplicaSet,
    size: usize,
    reason: &'static str,
) {
    let is_current = history.is_current(set);
    let mut annotations = if is_current { history.annotations_of_current(deployment) } else { Default::default() };
    if size > 0 || set.spec.replicas > 0 {
        annotations.extend(sizes::annotations(deployment));
    }
    annotations.retain(|key, value| set.metadata.annotation(key) != Some(value));
    let min_ready_seconds = if is_current { deployment.spec.min_ready_seconds } else { set.spec.min_ready_seconds };

    let mut patch = json!({"spec": {"replicas": size}});
    if !annotations.is_empty() {
        patch["metadata"] = json!({"annotations": annotations});
    }
    if min_ready_seconds != set.spec.min_ready_seconds {
        patch["spec"]["minReadySeconds"] = min_ready_seconds.into();
    }
    if size != set.spec.replicas {
        plan.patch(set, patch, reason).on_success(scaled(deployment, &set.metadata.name, set.spec.replicas, size));
    } else if !annotations.is_empty() || min_ready_seconds != set.spec.min_ready_seconds {
        plan.patch(set, patch, "it is out of step with its Deployment");
    }
}

fn count_collision(deployment: &Deployment) -> Plan {
    let mut plan = Plan::new();
    let status = Status { collision_count: deployment.status.collision_count + 1, ..deployment.status.clone() };
    plan.set_status(deployment, &deployment.status, status);
    plan
}

fn create(plan: &mut Plan, deployment: &Deployment, history: &History, size: usize) {
    let (spec, name) = (&deployment.spec, new_set_name(deployment));
    let hash = json!({HASH_LABEL: spec.template.hash(deployment.status.collision_count)});
    let template = spec.template.with(&json!({"metadata": {"labels": hash}}));
    let mut selector = json!(spec.selector);
    json_patch::merge(&mut selector, &json!({"matchLabels": hash}));
    let mut annotations = history.annotations_of_current(deployment);
    annotations.extend(sizes::annotations(deployment));

    let set = json!({
        "metadata": {
            "namespace": deployment.metadata.namespace,
            "name": name,
            "labels": template["metadata"]["labels"],
            "annotations": annotations,
            "ownerReferences": [deployment.as_controller()],
        },
        "spec": {
            "replicas": size,
            "minReadySeconds": spec.min_ready_seconds,
            "selector": selector,
            "template": template,
        },
    });
    let step = plan.create(Kind::REPLICA_SET, set, "the template has no ReplicaSet");
    step.on_failure(Event::warning(
        deployment,
        status::CREATE_ERROR,
        format!("Failed to create new replica set {name:?}: "),
    ));
    if size > 0 {
        step.on_success(scaled(deployment, &name, 0, size));
    }
}

fn new_set_name(deployment: &Deployment) -> String {
    hashed_name(&deployment.metadata.name, &deployment.spec.template.hash(deployment.status.collision_count))
}

fn scaled(deployment: &Deployment, set: &str, from: usize, to: usize) -> Event {
    let way = if to > from { "up" } else { "down" };
    Event::normal(deployment, "ScalingReplicaSet", format!("Scaled {way} replica set {set} from {from} to {to}"))
}

#[cfg(test)]
mod tests;
