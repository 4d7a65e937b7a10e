//! Deletes the pods that may not stay on their node, or whose node is gone, so that their owners replace them.

use std::sync::Arc;

use serde_json::json;
use skiff_control::{BoxError, Cache, Check, Event, Loop, Plan, Queue, Runtime};
use skiff_model::{Condition, Effect, Key, Kind, Node, Phase, Pod, Reference, Taint, Timestamp, after};

/// How long a pod may name a node that has yet to register.
const SECONDS_TO_REGISTER: i64 = 40;

pub fn start(runtime: &Runtime) {
    let (nodes, pods) = (runtime.cache(), runtime.cache::<Pod>());
    let queue = Queue::following(&nodes);
    queue.follow(&pods, |pod| pod.spec.node_name.as_deref().map(Key::cluster_wide));
    runtime.start(queue, Eviction { nodes, pods });
}

struct Eviction {
    nodes: Cache<Node>,
    pods: Cache<Pod>,
}

struct Observed {
    key: Key,
    node: Option<Arc<Node>>,
    pods: Vec<Arc<Pod>>,
}

impl Loop for Eviction {
    const NAME: &str = "taint-eviction";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let node = self.nodes.get(key);
        let is_safe = node.as_ref().is_some_and(|node| evicting_taints(node).next().is_none());
        Ok((!is_safe).then(|| Observed { key: key.clone(), node, pods: self.pods.on_node(&key.name) }))
    }

    fn compare(Observed { key, node, pods }: &Observed, now: Timestamp) -> Plan {
        let Some(node) = node else { return clear_out(key, pods, now) };
        let mut plan = Plan::new();
        let must_leave = |pod: &&Arc<Pod>| {
            let time = evicting_taints(node).filter_map(|taint| tolerated_until(pod, taint, now)).min();
            time.is_some_and(|time| plan.is_due(time, now))
        };
        let leaving: Vec<_> = pods.iter().filter(|pod| pod.is_live()).filter(must_leave).collect();
        for pod in &leaving {
            let why = disruption("DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint");
            announce(&mut plan, pod, why, pod.status.phase, now);
        }
        for pod in leaving {
            let message = format!("Marking for deletion Pod {}", pod.metadata.key());
            plan.delete(pod, "it does not tolerate its node's taints any longer").on_success(Event::normal(
                pod,
                "TaintManagerEviction",
                message,
            ));
        }
        plan
    }
}

fn evicting_taints(node: &Node) -> impl Iterator<Item = &Taint> {
    node.spec.taints.iter().filter(|taint| taint.effect == Effect::NoExecute)
}

/// None if the pod tolerates the taint for ever.
fn tolerated_until(pod: &Pod, taint: &Taint, now: Timestamp) -> Option<Timestamp> {
    let Some(toleration) = pod.spec.placement.tolerations.iter().find(|toleration| toleration.tolerates(taint)) else {
        return Some(now);
    };
    let bound = pod.status.conditions.get("PodScheduled").and_then(|scheduled| scheduled.last_transition_time);
    let arrived = bound.unwrap_or(pod.metadata.creation_timestamp);
    Some(after(taint.time_added.unwrap_or(now).max(arrived), toleration.toleration_seconds?))
}

fn disruption(reason: &str, message: &str) -> Condition {
    Condition::new("DisruptionTarget", true, reason, message)
}

/// Says in a pod's status that it ends through no fault of its own.
fn announce(plan: &mut Plan, pod: &Pod, why: Condition, phase: Phase, now: Timestamp) {
    let mut conditions = pod.status.conditions.clone();
    conditions.set(Condition { observed_generation: Some(pod.metadata.generation), ..why }, now);
    let old = json!({"phase": pod.status.phase, "conditions": pod.status.conditions});
    plan.set_status(pod, &old, json!({"phase": phase, "conditions": conditions}));
}

/// No agent is left to stop these pods and confirm it, so they get no grace period.
fn clear_out(node: &Key, pods: &[Arc<Pod>], now: Timestamp) -> Plan {
    let mut plan = Plan::new();
    let undeleted = pods.iter().filter(|pod| pod.metadata.deletion_grace_period_seconds != Some(0));
    // A pod that has begun is not waiting for its node to come.
    let is_stranded = |pod: &&Arc<Pod>| {
        pod.status.phase != Phase::Pending
            || plan.is_due(after(pod.metadata.creation_timestamp, SECONDS_TO_REGISTER), now)
    };
    let stranded: Vec<_> = undeleted.filter(is_stranded).collect();
    if !stranded.is_empty() {
        plan.confirm(Check::Gone(Reference::named(Kind::NODE, node.clone())), "the cache may not have the node yet");
    }
    for pod in stranded.iter().filter(|pod| !pod.is_finished()) {
        announce(&mut plan, pod, disruption("DeletionByPodGC", "PodGC: node no longer exists"), Phase::Failed, now);
    }
    for pod in stranded {
        plan.delete_now(pod, "its node is gone");
    }
    plan
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    fn tolerating(name: &str, seconds: Option<i64>) -> Draft {
        pod(name).with(
            json!({"spec": {"tolerations": [{"key": "lost", "operator": "Exists", "tolerationSeconds": seconds}]}}),
        )
    }

    #[test]
    fn a_pod_stays_as_long_as_it_tolerates_the_taint() {
        let taint = json!({"key": "lost", "effect": "NoExecute", "timeAdded": ago(100)});
        let node = Some(node("a").with(json!({"spec": {"taints": [taint]}})).build());
        let pods =
            [pod("never"), tolerating("briefly", Some(60)), tolerating("long", Some(300)), tolerating("always", None)];
        let plan = Eviction::compare(&Observed { key: Key::cluster_wide("a"), node, pods: build(pods) }, NOON);
        assert_eq!(plan.deletions(), ["never", "briefly"]);
        assert_eq!(condition(plan.status_of("never"), "DisruptionTarget")["reason"], "DeletionByTaintManager");
        assert!(plan.status_of("long").is_null());
        assert_eq!(plan.look_again, Some(after(NOON, 200)));
    }

    #[test]
    fn the_pods_of_a_missing_node_go_once_its_absence_is_confirmed() {
        let pods = build([
            pod("old"),
            pod("new").created(ago(1)).with(json!({"status": {"phase": "Pending"}})),
            pod("ran").created(ago(1)).ready(),
        ]);
        let plan = Eviction::compare(&Observed { key: Key::cluster_wide("a"), node: None, pods }, NOON);
        assert!(confirms_first(&plan));
        assert_eq!(plan.deletions(), ["old", "ran"]);
        assert_eq!(condition(plan.status_of("old"), "DisruptionTarget")["reason"], "DeletionByPodGC");
        assert_eq!(plan.status_of("old")["phase"], "Failed");
    }
}
