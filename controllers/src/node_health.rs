//! Notices when a node's agent falls silent, and keeps each node's taints true to its state.

mod heartbeats;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::json;
use skiff_control::{BoxError, Cache, Event, Failure, Loop, Plan, Queue, Runtime};
use skiff_model::Effect::{NoExecute, NoSchedule};
use skiff_model::{Condition, Key, Node, Pod, Taint, Timestamp, Truth, after, whole_second};

use self::heartbeats::{Contact, Heartbeats};

/// How long a node may be silent.
pub const USUAL_GRACE_SECONDS: i64 = 5 * Node::HEARTBEAT_SECONDS;

pub fn start(runtime: &Runtime, grace_seconds: i64) {
    let (nodes, pods) = (runtime.cache::<Node>(), runtime.cache());
    let heartbeats = Heartbeats::listen(runtime, &nodes, heartbeat_seconds(grace_seconds));
    let queue = Queue::following(&nodes);
    runtime.start(queue.clone(), NodeHealth { nodes, pods, heartbeats, queue, grace_seconds });
}

/// A node may always miss four.
fn heartbeat_seconds(grace_seconds: i64) -> i64 {
    (grace_seconds / 5).min(Node::HEARTBEAT_SECONDS)
}

struct NodeHealth {
    nodes: Cache<Node>,
    pods: Cache<Pod>,
    heartbeats: Arc<Heartbeats>,
    queue: Queue,
    grace_seconds: i64,
}

struct Observed {
    node: Arc<Node>,
    last_heard: Timestamp,
    contact: Option<Contact>,
    pods: Vec<Arc<Pod>>,
    grace_seconds: i64,
}

impl Loop for NodeHealth {
    const NAME: &str = "node";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let Some(node) = self.nodes.get(key) else { return Ok(None) };
        // While we cannot write to the API server, the agent's silence proves nothing about the agent.
        if let Some(Failure::Failed { .. }) = self.queue.last_failure(key) {
            self.heartbeats.excuse(&key.name);
        }
        let (last_heard, contact) = (self.heartbeats.last(&key.name), self.heartbeats.contact());
        Ok(Some(Observed {
            node,
            last_heard,
            contact,
            pods: self.pods.on_node(&key.name),
            grace_seconds: self.grace_seconds,
        }))
    }

    fn compare(Observed { node, last_heard, contact, pods, grace_seconds }: &Observed, now: Timestamp) -> Plan {
        let mut plan = Plan::new();
        if plan.is_due(after(*last_heard, *grace_seconds), now) {
            declare_unknown(&mut plan, node, now);
            pods.iter().filter(|pod| pod.is_ready()).for_each(|pod| declare_unready(&mut plan, pod, now));
        }
        let evicts = !node.is_ready() && may_evict(&mut plan, node, *contact, *grace_seconds, now);
        let taints = taints(node, evicts, now);
        if taints != node.spec.taints {
            plan.patch(node, json!({"spec": {"taints": taints}}), "its taints do not match its state");
        }
        let pace = Some(heartbeat_seconds(*grace_seconds)).filter(|&it| it != Node::HEARTBEAT_SECONDS);
        let pace = pace.map(|seconds| seconds.to_string());
        if node.metadata.annotation(Node::HEARTBEAT_ANNOTATION) != pace.as_deref() {
            let patch = json!({"metadata": {"annotations": {Node::HEARTBEAT_ANNOTATION: pace}}});
            plan.patch(node, patch, "its agent must know how often to call");
        }
        plan
    }
}

fn declare_unknown(plan: &mut Plan, node: &Node, now: Timestamp) {
    let mut status = node.status.clone();
    for r#type in ["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"] {
        let (reason, message, last_heartbeat_time) = match node.status.conditions.get(r#type) {
            Some(last) if last.status == Truth::Unknown => continue,
            Some(last) => ("NodeStatusUnknown", "Kubelet stopped posting node status.", last.last_heartbeat_time),
            None if r#type == "Ready" => ("NodeStatusNeverUpdated", "Kubelet never posted node status.", None),
            None => continue,
        };
        let unknown = Condition::new(r#type, Truth::Unknown, reason, message);
        status.conditions.set(Condition { last_heartbeat_time, ..unknown }, now);
    }
    if let Some(write) = plan.set_status(node, &node.status, status) {
        let message = format!("Node {} status is now: NodeNotReady", node.metadata.name);
        write.because("it has fallen silent").on_success(Event::normal(node, "NodeNotReady", message));
    }
}

/// Nobody vouches for the pod now, so it must not count as available.
fn declare_unready(plan: &mut Plan, pod: &Pod, now: Timestamp) {
    let mut status = pod.status.clone();
    status.conditions.set(Condition::new("Ready", false, "", ""), now);
    if let Some(write) = plan.set_status(pod, &pod.status, status) {
        write.because("its node has fallen silent").on_success(Event::warning(
            pod,
            "NodeNotReady",
            "Node is not ready",
        ));
    }
}

/// If no healthy node is heard from, the fault is more likely ours or the network's, and the pods have nowhere to go.
/// When the first is heard again, the others get a whole grace period in which to follow.
fn may_evict(plan: &mut Plan, node: &Node, contact: Option<Contact>, grace_seconds: i64, now: Timestamp) -> bool {
    let Some(Contact { since, .. }) = contact.filter(|contact| !plan.is_due(contact.until, now)) else {
        plan.look_again_at(after(now, grace_seconds));
        return false;
    };
    let is_ours =
        |taint: &Taint| taint.effect == NoExecute && [Taint::NOT_READY, Taint::UNREACHABLE].contains(&&*taint.key);
    node.spec.taints.iter().any(is_ours) || plan.is_due(after(since, grace_seconds), now)
}

/// The node's taints as they should be. Each `NoExecute` one gets a time, from which tolerations count.
fn taints(node: &Node, evicts: bool, now: Timestamp) -> Vec<Taint> {
    let ready = node.status.conditions.get("Ready").map(|ready| ready.status);
    let rules = [
        (Taint::NOT_READY, NoSchedule, ready == Some(Truth::False)),
        (Taint::NOT_READY, NoExecute, ready == Some(Truth::False) && evicts),
        (Taint::UNREACHABLE, NoSchedule, ready == Some(Truth::Unknown)),
        (Taint::UNREACHABLE, NoExecute, ready == Some(Truth::Unknown) && evicts),
        (Taint::UNSCHEDULABLE, NoSchedule, node.spec.unschedulable),
        (Taint::MEMORY_PRESSURE, NoSchedule, node.status.conditions.is_true("MemoryPressure")),
        (Taint::DISK_PRESSURE, NoSchedule, node.status.conditions.is_true("DiskPressure")),
        (Taint::PID_PRESSURE, NoSchedule, node.status.conditions.is_true("PIDPressure")),
    ];
    let mut taints = node.spec.taints.clone();
    for (key, effect, applies) in rules {
        let is_this = |taint: &Taint| taint.key == key && taint.effect == effect;
        if !applies {
            taints.retain(|taint| !is_this(taint));
        } else if !taints.iter().any(is_this) {
            taints.push(Taint::new(key, effect));
        }
    }
    for taint in taints.iter_mut().filter(|taint| taint.effect == NoExecute) {
        taint.time_added.get_or_insert(whole_second(now));
    }
    taints
}
