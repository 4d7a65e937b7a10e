//! Where the scheduler puts pods, and what it says when it cannot.

use serde_json::{Value, from_value, json};
use skiff_control::Change;
use skiff_model::Node;

use super::*;

/// A ready node with two CPUs.
fn node(name: &str, spec: Value) -> Node {
    let status =
        json!({"allocatable": {"cpu": "2", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]});
    from_value(json!({"metadata": {"name": name, "labels": {"name": name}}, "spec": spec, "status": status})).unwrap()
}

fn pod(name: &str, workload: &str, spec: Value) -> Arc<Pod> {
    let metadata = json!({"name": name, "uid": name, "ownerReferences": [{"uid": workload, "controller": true}]});
    from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

fn cpu(amount: &str) -> Value {
    json!({"containers": [{"resources": {"requests": {"cpu": amount}}}]})
}

fn ledger(nodes: impl IntoIterator<Item = Node>, pods: &[Arc<Pod>]) -> Ledger {
    let mut ledger = Ledger::default();
    nodes.into_iter().for_each(|node| ledger.node_changed(&Change { old: None, new: Some(node.into()) }));
    pods.iter().for_each(|pod| ledger.pod_changed(&Change { old: None, new: Some(pod.clone()) }));
    ledger
}

fn plain(names: &str) -> impl Iterator<Item = Node> {
    names.split(' ').map(|name| node(name, json!({})))
}

/// One pass over the shape of `pod`, up to the point where its bindings would be written.
fn schedule(ledger: &mut Ledger, pod: &Pod) -> Plan<Assume> {
    let shape = Shape::of_waiting(pod).unwrap();
    ledger.forget_assumptions(&shape);
    let plan = Scheduler::compare(&ledger.snapshot(&shape).unwrap(), Timestamp::UNIX_EPOCH);
    if let Some(Action::Local(Assume { shape, version, choices })) = plan.actions().next() {
        assert!(ledger.assume(shape, *version, choices));
    }
    plan
}

fn bindings(plan: &Plan<Assume>) -> Vec<&str> {
    plan.actions()
        .filter_map(|action| if let Action::Bind { node, .. } = action { Some(node.as_str()) } else { None })
        .collect()
}

fn refusal<'a>(plan: &'a Plan<Assume>, pod: &str) -> &'a Value {
    &plan.status_of(pod)["conditions"][0]["message"]
}

#[test]
fn a_workload_spreads_before_the_load_is_evened_out() {
    let on = |name, workload, node| pod(name, workload, json!({"nodeName": node}));
    let waiting = ["new-1", "new-2", "new-3"].map(|name| pod(name, "web", json!({})));
    let placed = [on("old", "web", "a"), on("x", "db", "b"), on("y", "db", "b")];
    let mut ledger = ledger(plain("a b c"), &[placed, waiting.clone()].concat());
    assert_eq!(bindings(&schedule(&mut ledger, &waiting[0])), ["c", "b", "a"]);
}

#[test]
fn pods_are_placed_until_the_room_runs_out() {
    let pods = ["1", "2", "3"].map(|name| pod(name, "web", cpu("1500m")));
    let plan = schedule(&mut ledger(plain("a b"), &pods), &pods[0]);
    assert_eq!(bindings(&plan), ["a", "b"]);
    assert_eq!(refusal(&plan, "3"), "0/2 nodes are available: 2 Insufficient cpu.");
}

#[test]
fn a_host_port_is_given_out_once_on_each_node_address_and_protocol() {
    let on = |protocol, address| json!({"containers": [{"ports": [{"hostPort": 53, "protocol": protocol, "hostIP": address}]}]});
    let pods = ["1", "2", "3"].map(|name| pod(name, "dns", on("UDP", "10.0.0.1")));
    let others = [on("TCP", ""), on("UDP", "10.0.0.2"), on("UDP", "0.0.0.0")].map(|spec| pod("p", "web", spec));
    let mut ledger = ledger(plain("a b"), &[pods.clone(), others.clone()].concat());
    let plan = schedule(&mut ledger, &pods[0]);
    assert_eq!(bindings(&plan), ["a", "b"]);
    assert_eq!(
        refusal(&plan, "3"),
        "0/2 nodes are available: 2 node(s) didn't have free ports for the requested pod ports."
    );
    assert_eq!(others.each_ref().map(|pod| bindings(&schedule(&mut ledger, pod)).len()), [1, 1, 0]);
    ledger.pod_changed(&Change { old: Some(pods[0].clone()), new: None });
    assert_eq!(bindings(&schedule(&mut ledger, &pods[0])).len(), 2);
}

#[test]
fn a_refusal_counts_each_nodes_reason() {
    let pods = [pod("p", "web", json!({"nodeSelector": {"disk": "ssd"}}))];
    let nodes = [
        node("cordoned", json!({"unschedulable": true})),
        node("tainted", json!({"taints": [{"key": "team", "value": "x", "effect": "NoSchedule"}]})),
        node("unlabelled", json!({})),
        Node { status: Default::default(), ..node("starting", json!({})) },
    ];
    assert_eq!(
        refusal(&schedule(&mut ledger(nodes, &pods), &pods[0]), "p"),
        "0/4 nodes are available: 1 node(s) didn't match Pod's node affinity/selector, 1 node(s) had untolerated \
         taint {node.kubernetes.io/not-ready: }, 1 node(s) had untolerated taint {team: x}, \
         1 node(s) were unschedulable."
    );
}

#[test]
fn a_node_that_prefers_no_pods_is_the_last_resort() {
    let shy = node("a", json!({"taints": [{"key": "spot", "effect": "PreferNoSchedule"}]}));
    let pods = ["1", "2", "3"].map(|name| pod(name, "web", cpu("1")));
    assert_eq!(bindings(&schedule(&mut ledger(plain("b").chain([shy]), &pods), &pods[0])), ["b", "b", "a"]);
}

#[test]
fn an_assumed_pod_holds_its_room_until_its_binding_is_known_to_have_failed() {
    let [first, second] = [pod("first", "web", cpu("2")), pod("second", "db", cpu("2"))];
    let mut ledger = ledger(plain("a"), &[first.clone(), second.clone()]);
    assert_eq!(bindings(&schedule(&mut ledger, &first)), ["a"]);
    assert!(bindings(&schedule(&mut ledger, &second)).is_empty());
    ledger.forget_assumptions(&Shape::of_waiting(&first).unwrap());
    assert_eq!(bindings(&schedule(&mut ledger, &second)), ["a"]);
}

#[test]
fn a_bound_pod_is_counted_once_and_frees_its_room_when_it_goes() {
    let [first, second, third] = ["first", "second", "third"].map(|name| pod(name, name, cpu("1")));
    let mut ledger = ledger(plain("a"), &[first.clone(), second.clone(), third.clone()]);
    schedule(&mut ledger, &first);
    let mut bound = Pod::clone(&first);
    bound.spec.node_name = Some("a".into());
    let bound = Arc::new(bound);
    ledger.pod_changed(&Change { old: Some(first), new: Some(bound.clone()) });
    assert_eq!(bindings(&schedule(&mut ledger, &second)), ["a"]);
    assert!(bindings(&schedule(&mut ledger, &third)).is_empty());
    ledger.pod_changed(&Change { old: Some(bound), new: None });
    assert_eq!(bindings(&schedule(&mut ledger, &third)), ["a"]);
}

#[test]
fn gated_pods_and_those_of_other_schedulers_are_left_alone() {
    for spec in [json!({"schedulingGates": [{"name": "wait"}]}), json!({"schedulerName": "mine"})] {
        assert_eq!(Shape::of_waiting(&pod("p", "web", spec)), None);
    }
}
