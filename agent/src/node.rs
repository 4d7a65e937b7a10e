//! Registers the node, keeps its status true, and renews its Lease to show that the agent lives.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use skiff_control::{BoxError, Cache, Cause, Event, Loop, Plan, Queue, Reporter, Runtime};
use skiff_model::{
    Condition, Conditions, Key, Kind, Meta, Object, Quantity, Timestamp, Truth, after, object, whole_second,
};

use crate::Machine;
use crate::health::Health;

const LEASE_NAMESPACE: &str = "kube-node-lease";
const LEASE_SECONDS: i64 = 40;

/// Gives the Node, and a function by which to tell the loop of the runtime's health. It does nothing until first told.
pub fn start(control: &Runtime, machine: Arc<Machine>) -> (Cache<Node>, impl Fn(Health) + use<>) {
    let (name, nodes, leases) = (machine.name.clone(), own(control, &machine), own(control, &machine));
    let queue = Queue::default();
    queue.follow(&nodes, |node: &Node| [node.metadata.name.clone()]);
    queue.follow(&leases, |lease: &Lease| [lease.metadata.name.clone()]);

    let health = Arc::new(Mutex::new(None));
    control.start(
        queue.clone(),
        NodeLoop { nodes: nodes.clone(), leases, machine, health: health.clone(), started: control.now() },
    );
    (nodes, move |news| {
        *health.lock() = Some(news);
        queue.mark(name.clone(), || Cause::other("the runtime was checked"));
    })
}

/// The cache of what is named after this node.
pub fn own<T: Object>(control: &Runtime, machine: &Machine) -> Cache<T> {
    control.cache_where(&format!("metadata.name={}", machine.name))
}

struct NodeLoop {
    nodes: Cache<Node>,
    leases: Cache<Lease>,
    machine: Arc<Machine>,
    health: Arc<Mutex<Option<Health>>>,
    started: Timestamp,
}

struct Observed {
    node: Option<Arc<Node>>,
    lease: Option<Arc<Lease>>,
    machine: Arc<Machine>,
    health: Health,
    /// When this agent started.
    started: Timestamp,
}

impl Loop for NodeLoop {
    const NAME: &str = "heartbeat";
    type Key = String;
    type Observed = Observed;

    async fn observe(&self, name: &String) -> Result<Option<Observed>, BoxError> {
        Ok(self.health.lock().clone().map(|health| Observed {
            node: self.nodes.get(&Key::cluster_wide(name)),
            lease: self.leases.get(&Key::new(LEASE_NAMESPACE, name)),
            machine: self.machine.clone(),
            health,
            started: self.started,
        }))
    }

    fn compare(observed: &Observed, now: Timestamp) -> Plan {
        let Observed { node, machine, .. } = observed;
        let mut plan = Plan::new();
        let Some(node) = node else {
            if machine.has_joined {
                return plan;
            }
            let node = json!({
                "metadata": {"name": machine.name, "labels": machine.labels},
                "spec": {"podCIDR": machine.pod_cidr, "podCIDRs": [machine.pod_cidr], "taints": machine.taints},
                "status": status(&Status::default(), observed, now),
            });
            plan.create(Kind::NODE, node, "the node is not registered");
            return plan;
        };

        let status = status(&node.status, observed, now);
        match (node.status.conditions.is_true("Ready"), status.conditions.is_true("Ready")) {
            (false, true) => {
                plan.record(Event::normal(node, "NodeReady", format!("Node {} status is now: NodeReady", machine.name)))
            }
            (true, false) => plan.record(Event::normal(
                node,
                "NodeNotReady",
                format!("Node {} status is now: NodeNotReady", machine.name),
            )),
            _ => {}
        }
        plan.set_status(node, &node.status, status);
        renew_lease(&mut plan, node, observed, now);
        if machine
            .labels
            .as_object()
            .into_iter()
            .flatten()
            .any(|(key, value)| node.metadata.label(key) != value.as_str())
        {
            plan.patch(node, json!({"metadata": {"labels": machine.labels}}), "it lacks a label that describes it");
        }
        plan
    }

    fn reporter(&self) -> Reporter {
        crate::reporter(&self.machine)
    }
}

/// `old`, with all that the agent knows written over it.
fn status(old: &Status, Observed { machine, health, .. }: &Observed, now: Timestamp) -> Status {
    let mut facts = Value::from(old.facts.clone());
    let ours = json!({
        "addresses": [{"type": "InternalIP", "address": machine.endpoint.ip()}, {"type": "Hostname", "address": machine.name}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": machine.endpoint.port()}},
        "capacity": machine.capacity,
        "nodeInfo": machine.info,
    });
    json_patch::merge(&mut facts, &ours);
    // Nothing is set aside for the system, and a resource that a user adds to the capacity is offered too.
    facts["allocatable"] = facts["capacity"].clone();

    let ready = match health {
        Ok(runtime) => {
            facts["nodeInfo"]["containerRuntimeVersion"] = runtime.as_str().into();
            Condition::new("Ready", true, "KubeletReady", "the agent can start pods")
        }
        Err(why) => Condition::new("Ready", false, "KubeletNotReady", why),
    };
    let mut conditions = old.conditions.clone();
    conditions.set(Condition { last_heartbeat_time: Some(whole_second(now)), ..ready }, now);
    Status { conditions, facts: facts.as_object().cloned().unwrap_or_default() }
}

fn renew_lease(plan: &mut Plan, node: &Node, Observed { lease, started, .. }: &Observed, now: Timestamp) {
    let Meta { name, uid, .. } = &node.metadata;
    let renewed = json!({
        "metadata": {
            "namespace": LEASE_NAMESPACE,
            "name": name,
            "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}],
        },
        "spec": {"holderIdentity": name, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": format!("{now:.6}")},
    });
    let Some(lease) = lease else {
        plan.create(Kind::LEASE, renewed, "the node has no lease");
        return;
    };
    // A time in the future means that the clock was set back.
    let last = lease
        .spec
        .renew_time
        .filter(|&time| time <= now && time.as_microsecond() >= now.min(*started).as_microsecond());
    let asked = node.metadata.annotation(skiff_model::Node::HEARTBEAT_ANNOTATION).and_then(|it| it.parse().ok());
    let period = asked.unwrap_or(i64::MAX).clamp(1, skiff_model::Node::HEARTBEAT_SECONDS);
    if last.is_none_or(|last| plan.is_due(after(last, period), now)) {
        plan.patch(lease, renewed, "it is time to show a sign of life");
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Meta,
    pub status: Status,
}
object!(Node, Kind::NODE);

impl Node {
    /// Whether the control plane has stopped hearing our heartbeat. Until it does again, it would undo each claim of
    /// health that another loop of ours made, and the two would never rest.
    pub fn counts_as_lost(&self) -> bool {
        self.status.conditions.get("Ready").is_some_and(|ready| ready.status == Truth::Unknown)
    }

    /// `None` for a resource that it does not list.
    pub fn capacity(&self, resource: &str) -> Option<Quantity> {
        self.status.facts.get("capacity")?[resource].as_str()?.parse().ok()
    }
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    #[serde(default)]
    pub conditions: Conditions,
    #[serde(flatten)]
    pub facts: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lease {
    metadata: Meta,
    spec: LeaseSpec,
}
object!(Lease, Kind::LEASE);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LeaseSpec {
    renew_time: Option<Timestamp>,
}
