//! What the DaemonSet controller decides. The current template is `v2`.

use serde_json::{Value, json};

use super::*;
use crate::fixtures::*;

/// A ready pod, named after its node and image.
fn daemon(node: &str, image: &str) -> Draft {
    pod(&format!("{node}-{image}")).on(node).label(REVISION_LABEL, image).ready()
}

fn unready(pod: Draft) -> Draft {
    pod.with(json!({"status": {"conditions": []}}))
}

fn observed(spec: Value, nodes: impl IntoIterator<Item = Draft>, pods: impl IntoIterator<Item = Draft>) -> Observed {
    let set = workload(json!({"revisionHistoryLimit": 10})).with(json!({"spec": spec})).build::<DaemonSet>();
    let revisions = Claim::sort(&*set, build([revision("v1", 1), revision("v2", 2)]));
    Observed {
        pods: Claim::sort(&*set, build(pods)),
        history: History { revisions, is_name_taken: false },
        nodes: build(nodes),
        set,
    }
}

/// On the nodes a, b and c.
fn plan(strategy: Value, pods: impl IntoIterator<Item = Draft>) -> Plan {
    DaemonSets::compare(&observed(json!({"updateStrategy": strategy}), ["a", "b", "c"].map(node), pods), NOON)
}

fn staffed(plan: &Plan) -> Vec<String> {
    let pods = plan.creations().into_iter().map(|pod| serde_json::from_value::<Pod>(pod.clone()).unwrap());
    pods.map(|pod| pod.spec.placement.pinned_node().unwrap().to_owned()).collect()
}

fn one_by_one() -> Value {
    json!({"rollingUpdate": {"maxUnavailable": 1}})
}

#[test]
fn each_node_without_a_pod_gets_one_once_the_last_is_gone() {
    assert_eq!(staffed(&plan(one_by_one(), [daemon("a", "v2"), daemon("b", "v2").deleting()])), ["c"]);
}

#[test]
fn taints_keep_pods_away_but_only_no_execute_removes_them() {
    let tainted = |name, key, effect| node(name).with(json!({"spec": {"taints": [{"key": key, "effect": effect}]}}));
    let nodes = [
        tainted("a", "x", "NoSchedule"),
        tainted("b", "x", "NoExecute"),
        tainted("c", "x", "NoSchedule"),
        tainted("cordoned", "node.kubernetes.io/unschedulable", "NoSchedule"),
    ];
    let plan =
        DaemonSets::compare(&observed(json!({}), nodes, ["a", "b", "gone"].map(|node| daemon(node, "v2"))), NOON);
    assert_eq!(staffed(&plan), ["cordoned"]);
    assert_eq!(plan.deletions(), ["b-v2", "gone-v2"]);
}

#[test]
fn a_rolling_update_waits_for_each_new_pod() {
    assert_eq!(plan(one_by_one(), ["a", "b", "c"].map(|node| daemon(node, "v1"))).deletions(), ["a-v1"]);
    assert!(
        plan(one_by_one(), [unready(daemon("a", "v2")), daemon("b", "v1"), daemon("c", "v1")]).deletions().is_empty()
    );
}

#[test]
fn broken_old_pods_are_replaced_at_once() {
    let pods = [daemon("a", "v1"), unready(daemon("b", "v1")), unready(daemon("c", "v1"))];
    assert_eq!(plan(one_by_one(), pods).deletions(), ["b-v1", "c-v1"]);
}

#[test]
fn with_surge_the_old_pod_stays_until_the_new_one_is_available() {
    let with = |new| {
        let old = ["a", "b", "c"].map(|node| daemon(node, "v1"));
        plan(json!({"rollingUpdate": {"maxSurge": 1}}), old.into_iter().chain([new]))
    };
    let (waiting, moving) = (with(unready(daemon("a", "v2"))), with(daemon("a", "v2")));
    assert!(waiting.deletions().is_empty() && waiting.creations().is_empty());
    assert_eq!((moving.deletions(), staffed(&moving)), (vec!["a-v1"], vec!["b".to_owned()]));
}

#[test]
fn on_delete_leaves_old_pods_alone() {
    assert!(plan(json!({"type": "OnDelete"}), ["a", "b", "c"].map(|node| daemon(node, "v1"))).deletions().is_empty());
}

#[test]
fn a_new_template_is_recorded_and_an_old_one_is_renumbered() {
    let to = |image| DaemonSets::compare(&observed(json!({"template": template(image)}), [], []), NOON);
    assert_eq!(to("v3").creations()[0]["revision"], 3);
    assert_eq!(to("v1").patches(), [("v1", &json!({"revision": 3}))]);
}

#[test]
fn a_revision_is_kept_past_the_limit_while_a_pod_runs_it() {
    let spec = json!({"revisionHistoryLimit": 0, "updateStrategy": {"type": "OnDelete"}});
    let with = |image| DaemonSets::compare(&observed(spec.clone(), [node("a")], [daemon("a", image)]), NOON);
    assert!(with("v1").deletions().is_empty());
    assert_eq!(with("v2").deletions(), ["v1"]);
}
