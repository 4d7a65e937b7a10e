//! Pods follow their volumes, and volumes are asked for where pods go.

use serde_json::{Value, from_value};
use skiff_model::storage::{BIND_COMPLETED, Volume};

use super::*;

fn volume(name: &str, node: &str) -> Arc<Volume> {
    let term = json!({"matchExpressions": [{"key": "name", "operator": "In", "values": [node]}]});
    from_value(
        json!({"metadata": {"name": name}, "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}}),
    )
    .unwrap()
}

fn unbound(provisioner: &str, volumes: Vec<Arc<Volume>>) -> Need {
    let class = json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"});
    let claim = from_value(json!({"metadata": {"name": "data"}})).ok();
    Need { name: "data".into(), claim, class: from_value(class).ok(), volumes }
}

fn bound(mode: &str) -> Need {
    let metadata = json!({"name": "data", "annotations": {BIND_COMPLETED: "yes"}});
    let claim = from_value(json!({"metadata": metadata, "spec": {"volumeName": "v", "accessModes": [mode]}})).ok();
    Need { name: "data".into(), claim, class: None, volumes: vec![volume("v", "b")] }
}

/// A pass over two pods that mount the claim.
fn place(need: Need) -> Plan<Booking> {
    let pods = replicas(2, "db", json!({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}));
    schedule_with(&mut ledger(plain("a b"), &pods), &pods[0], vec![need], vec![])
}

fn nominations(plan: &Plan<Booking>) -> Value {
    json!(["db-0", "db-1"].map(|pod| &plan.status_of(pod)["nominatedNodeName"]))
}

#[test]
fn pods_go_to_their_volume_and_only_one_if_the_claim_says_so() {
    assert_eq!(bindings(&place(bound("ReadWriteOnce"))), ["b", "b"]);
    assert_eq!(bindings(&place(bound("ReadWriteOncePod"))), ["b"]);
}

#[test]
fn a_volume_is_ordered_for_the_chosen_node_and_the_pod_is_not_bound_before_it_is_there() {
    let plan = place(unbound("a.test/maker", vec![]));
    assert_eq!(plan.patches(), [("data", &json!({"metadata": {"annotations": {SELECTED_NODE: "a"}}}))]);
    assert_eq!((bindings(&plan).len(), &nominations(&plan)[0]), (0, &json!("a")));
}

#[test]
fn a_spare_volume_is_used_before_a_new_one_is_made() {
    let plan = place(unbound("a.test/maker", vec![volume("spare", "b")]));
    assert_eq!((plan.patches()[0].0, nominations(&plan)), ("spare", json!(["b", "b"])));
}

#[test]
fn a_pod_that_can_get_no_volume_says_why() {
    let cases = [
        (Need { claim: None, ..bound("ReadWriteOnce") }, "persistentvolumeclaim \"data\" not found"),
        (Need { class: None, ..unbound("", vec![]) }, "pod has unbound immediate PersistentVolumeClaims"),
        (unbound("kubernetes.io/no-provisioner", vec![]), "2 node(s) didn't find available persistent volumes to bind"),
    ];
    for (need, why) in cases {
        assert_eq!(*refusal(&place(need), "db-0"), format!("0/2 nodes are available: {why}."));
    }
}
