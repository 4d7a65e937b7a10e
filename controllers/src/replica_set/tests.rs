//! What the ReplicaSet controller decides.

use serde_json::json;
use skiff_model::after;

use super::*;
use crate::fixtures::*;

fn replica_set(replicas: usize) -> Draft {
    workload(json!({"replicas": replicas}))
}

fn observed(set: Draft, pods: impl IntoIterator<Item = Draft>) -> Observed {
    let set = set.build::<ReplicaSet>();
    Observed { pods: Claim::sort(&*set, build(pods)), set, last_failure: None }
}

fn plan(set: Draft, pods: impl IntoIterator<Item = Draft>) -> Plan {
    ReplicaSets::compare(&observed(set, pods), NOON)
}

#[test]
fn pods_that_have_ended_or_are_leaving_are_replaced() {
    let plan = plan(replica_set(3), [pod("live"), pod("failed").phase("Failed"), pod("leaving").deleting()]);
    assert_eq!(plan.creations().len(), 2);
    assert_eq!(plan.creations()[0]["metadata"]["ownerReferences"][0]["uid"], "web");
}

#[test]
fn scaling_down_removes_unready_pods_first() {
    assert_eq!(plan(replica_set(1), [pod("old").ready(), pod("new")]).deletions(), ["new"]);
}

#[test]
fn scaling_down_keeps_the_pods_spread() {
    let pods = [("a1", "a"), ("a2", "a"), ("b1", "b"), ("b2", "b")].map(|(name, node)| pod(name).on(node).ready());
    assert_eq!(plan(replica_set(2), pods).deletions(), ["a2", "b2"]);
}

#[test]
fn the_users_deletion_cost_outweighs_age() {
    let dear = pod("new").ready_since(ago(1)).annotation("controller.kubernetes.io/pod-deletion-cost", "5");
    assert_eq!(plan(replica_set(1), [pod("old").ready(), dear]).deletions(), ["old"]);
}

#[test]
fn an_orphan_is_adopted_after_a_live_read_and_before_any_pod_is_made() {
    let plan = plan(replica_set(2), [Draft::named("orphan").label("app", "web")]);
    assert!(confirms_first(&plan) && plan.creations().is_empty());
    assert_eq!(plan.patches()[0].1["metadata"]["ownerReferences"][0]["uid"], "web");
}

#[test]
fn a_relabelled_pod_is_released() {
    let plan = plan(replica_set(1), [pod("p").label("app", "debug")]);
    assert_eq!(plan.patches(), [("p", &json!({"metadata": {"ownerReferences": []}}))]);
}

#[test]
fn a_set_that_is_being_deleted_neither_makes_nor_adopts_pods() {
    let plan = plan(replica_set(2).deleting(), [Draft::named("orphan").label("app", "web")]);
    assert!(plan.creations().is_empty() && plan.patches().is_empty());
}

#[test]
fn a_pod_is_available_after_min_ready_seconds() {
    let set = workload(json!({"replicas": 2, "minReadySeconds": 30}));
    let plan = plan(set, [pod("old").ready(), pod("new").ready_since(ago(10))]);
    assert_eq!(plan.status_of("web")["availableReplicas"], 1);
    assert_eq!(plan.look_again, Some(after(NOON, 20)));
}

#[test]
fn a_refused_pod_shows_in_the_status() {
    let last_failure = Some(Failure::Failed { reason: Some("FailedCreate"), message: "over quota".into() });
    let plan = ReplicaSets::compare(&Observed { last_failure, ..observed(replica_set(1), []) }, NOON);
    assert_eq!(condition(plan.status_of("web"), "ReplicaFailure")["message"], "over quota");
}

#[test]
fn a_replication_controller_is_kept_by_the_same_decision() {
    let spec = json!({"replicas": 2, "selector": {"matchLabels": null, "app": "web"}});
    let set = workload(spec).build::<ReplicationController>();
    let plan = ReplicaSets::compare(
        &Observed { pods: Claim::sort(&*set, build([pod("one")])), set, last_failure: None },
        NOON,
    );
    assert_eq!(plan.creations().len(), 1);
    assert_eq!(plan.creations()[0]["metadata"]["ownerReferences"][0]["kind"], "ReplicationController");
}
