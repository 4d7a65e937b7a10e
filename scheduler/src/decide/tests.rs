//! Where the scheduler puts pods, and what it says when it cannot.

mod company;
mod fixtures;
mod preemption;
mod properties;
mod volumes;

use skiff_control::Change;
use skiff_model::Node;

use self::fixtures::*;
use super::*;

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
    ledger.begin_pass(&Shape::of_waiting(&first).unwrap());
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

#[test]
fn extended_resources_and_overhead_take_up_room_like_any_request() {
    let mut with_gpu = node("b", json!({}));
    with_gpu.status.allocatable = serde_json::from_value(json!({"cpu": "2", "pods": "9", "a.test/gpu": "2"})).unwrap();
    let requests = json!({"requests": {"cpu": "1", "a.test/gpu": "1"}});
    let pods = replicas(2, "train", json!({"overhead": {"cpu": "1m"}, "containers": [{"resources": requests}]}));
    let plan = schedule(&mut ledger(plain("a").chain([with_gpu]), &pods), &pods[0]);
    assert_eq!(bindings(&plan), ["b"]);
    assert_eq!(refusal(&plan, "train-1"), "0/2 nodes are available: 1 Insufficient a.test/gpu, 1 Insufficient cpu.");
}

#[test]
fn the_node_with_the_heaviest_preferences_is_filled_first_and_the_plan_says_why() {
    let wish = |weight, name| json!({"weight": weight, "preference": {"matchExpressions": [{"key": "name", "operator": "In", "values": [name]}]}});
    let mut spec = cpu("1");
    spec["affinity"]["nodeAffinity"][PREFERRED] = json!([wish(1, "b"), wish(5, "c")]);
    let pods = replicas(5, "web", spec);
    let plan = schedule(&mut ledger(plain("a b c"), &pods), &pods[0]);
    assert_eq!(bindings(&plan), ["c", "c", "b", "b", "a"]);
    assert_eq!([plan.steps[1].reason, plan.steps[5].reason], ["the pod prefers it", "no other node fits"]);
}

#[test]
fn bin_packing_fills_the_fullest_node_first() {
    let mut pods = replicas(3, "web", with(cpu("1"), json!({"schedulerName": "skiff-bin-packing"})));
    pods.push(pod("old", "db", with(cpu("1"), json!({"nodeName": "c"}))));
    assert_eq!(bindings(&schedule(&mut ledger(plain("a b c"), &pods), &pods[0])), ["c", "a", "a"]);
}
