//! Nodes, pods, and a pass without a runtime.

use serde_json::{Value, from_value};

use super::*;
use crate::ledger::Ledger;

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// A ready node with two CPUs. The first letter of its name is its zone.
pub fn node(name: &str, spec: Value) -> Node {
    let status =
        json!({"allocatable": {"cpu": "2", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]});
    let metadata = json!({"name": name, "labels": {"name": name, "zone": name[..1]}});
    from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
}

pub fn plain(names: &str) -> impl Iterator<Item = Node> {
    names.split(' ').map(|name| node(name, json!({})))
}

pub fn pod(name: &str, workload: &str, spec: Value) -> Arc<Pod> {
    let owner = json!({"uid": workload, "controller": true});
    let metadata = json!({"name": name, "uid": name, "labels": {"app": workload}, "ownerReferences": [owner]});
    from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

pub fn replicas(count: usize, workload: &str, spec: Value) -> Vec<Arc<Pod>> {
    (0..count).map(|number| pod(&format!("{workload}-{number}"), workload, spec.clone())).collect()
}

pub fn cpu(amount: &str) -> Value {
    json!({"containers": [{"resources": {"requests": {"cpu": amount}}}]})
}

/// The pods of `workload`, by the node label `key`.
pub fn term(workload: &str, key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": workload}}, "topologyKey": key})
}

pub fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

pub fn ledger(nodes: impl IntoIterator<Item = Node>, pods: &[Arc<Pod>]) -> Ledger {
    let mut ledger = Ledger::default();
    nodes.into_iter().for_each(|node| ledger.node_changed(&Change { old: None, new: Some(node.into()) }));
    pods.iter().for_each(|pod| ledger.pod_changed(&Change { old: None, new: Some(pod.clone()) }));
    ledger
}

/// Tells the ledger of a change to `pod`, and returns the new version.
pub fn edit(ledger: &mut Ledger, pod: &Arc<Pod>, change: impl FnOnce(&mut Pod)) -> Arc<Pod> {
    let mut new = pod.clone();
    change(Arc::make_mut(&mut new));
    ledger.pod_changed(&Change { old: Some(pod.clone()), new: Some(new.clone()) });
    new
}

/// One pass over the shape of `pod`, up to the point where it would write.
pub fn schedule(ledger: &mut Ledger, pod: &Pod) -> Plan<Booking> {
    schedule_with(ledger, pod, Vec::new(), Vec::new())
}

pub fn schedule_with(ledger: &mut Ledger, pod: &Pod, needs: Vec<Need>, budgets: Vec<Arc<Budget>>) -> Plan<Booking> {
    let shape = Shape::of_waiting(pod).unwrap();
    let (pods, cluster) = (ledger.begin_pass(&shape), ledger.cluster.clone());
    let budgets = cluster.has_prey_for(pod).then_some(budgets);
    let plan =
        compare(&Observed { shape, pods, cluster, version: ledger.version, needs, budgets }, Timestamp::UNIX_EPOCH);
    if let Some(Action::Local(booking)) = plan.actions().next() {
        assert!(ledger.book(booking));
    }
    plan
}

pub fn bindings(plan: &Plan<Booking>) -> Vec<&str> {
    plan.actions()
        .filter_map(|action| if let Action::Bind { node, .. } = action { Some(node.as_str()) } else { None })
        .collect()
}

pub fn refusal<'a>(plan: &'a Plan<Booking>, pod: &str) -> &'a Value {
    &plan.status_of(pod)["conditions"][0]["message"]
}
