//! What the Deployment controller decides. The current template is `v2`.

use serde_json::Value;
use skiff_model::after;

use super::*;
use crate::fixtures::*;

fn rolling(replicas: usize, surge: impl Into<Value>, unavailable: impl Into<Value>) -> Draft {
    let strategy = json!({"rollingUpdate": {"maxSurge": surge.into(), "maxUnavailable": unavailable.into()}});
    workload(
        json!({"replicas": replicas, "strategy": strategy, "progressDeadlineSeconds": 600, "revisionHistoryLimit": 10}),
    )
}

/// The ReplicaSet for image `vN`, at revision N.
fn set(image: &str, size: usize, available: usize) -> Draft {
    let status = json!({"replicas": size, "availableReplicas": available, "observedGeneration": 1});
    dependent(image)
        .annotation("deployment.kubernetes.io/revision", &image[1..])
        .with(json!({"spec": {"replicas": size, "template": template(image)}, "status": status}))
}

fn observed(deployment: Draft, sets: impl IntoIterator<Item = Draft>) -> Observed {
    let deployment = deployment.build::<Deployment>();
    let sets = Claim::sort(&*deployment, build(sets));
    Observed { deployment, sets, old_pods_remain: false, is_name_taken: false, last_failure: None }
}

fn plan(deployment: Draft, sets: impl IntoIterator<Item = Draft>) -> Plan {
    Deployments::compare(&observed(deployment, sets), NOON)
}

/// What the plan's events will say about sizes.
fn scalings(plan: &Plan) -> Vec<&str> {
    plan.steps
        .iter()
        .filter_map(|step| step.on_success.as_ref()?.message.split_once("replica set "))
        .map(|(_, rest)| rest)
        .collect()
}

fn progressing(reason: &str, since: Timestamp) -> Value {
    let condition = json!({"type": "Progressing", "status": "True", "reason": reason, "lastUpdateTime": since});
    json!({"status": {"replicas": 1, "updatedReplicas": 1, "conditions": [condition]}})
}

/// A current ReplicaSet of one unavailable pod, which needs no change.
fn stuck() -> Draft {
    set("v2", 1, 0)
        .annotation("deployment.kubernetes.io/desired-replicas", "1")
        .annotation("deployment.kubernetes.io/max-replicas", "2")
}

#[test]
fn a_new_template_gets_the_next_revision_and_as_many_pods_as_may_surge() {
    let plan = plan(rolling(10, "25%", "25%"), [set("v1", 10, 10)]);
    let new = plan.creations()[0];
    assert_eq!(new["spec"]["replicas"], 3);
    assert_eq!(new["metadata"]["annotations"]["deployment.kubernetes.io/revision"], "2");
    assert_eq!(new["spec"]["selector"]["matchLabels"], new["spec"]["template"]["metadata"]["labels"]);
}

#[test]
fn old_pods_go_only_as_far_as_max_unavailable_allows() {
    assert_eq!(scalings(&plan(rolling(10, 3, 2), [set("v1", 10, 10), set("v2", 3, 0)])), ["v1 from 10 to 8"]);
    assert!(scalings(&plan(rolling(10, 3, 2), [set("v1", 8, 8), set("v2", 5, 0)])).is_empty());
}

#[test]
fn a_broken_revision_is_drained_before_a_working_one() {
    let sets = [set("v1", 3, 3), set("v3", 2, 0), set("v2", 0, 0)];
    assert_eq!(scalings(&plan(rolling(4, 1, 1), sets)), ["v3 from 2 to 0"]);
}

#[test]
fn a_rollout_starts_even_if_both_limits_round_to_zero() {
    assert_eq!(scalings(&plan(rolling(2, 0, "10%"), [set("v1", 2, 2), set("v2", 0, 0)])), ["v1 from 2 to 1"]);
}

#[test]
fn scaling_in_mid_rollout_is_proportional() {
    let sets =
        [set("v1", 8, 8), set("v2", 5, 0)].map(|set| set.annotation("deployment.kubernetes.io/desired-replicas", "10"));
    assert_eq!(scalings(&plan(rolling(15, 3, 2), sets)), ["v2 from 5 to 7", "v1 from 8 to 11"]);
}

#[test]
fn recreate_starts_nothing_until_the_last_old_pod_has_ended() {
    let recreate = || workload(json!({"replicas": 2, "strategy": {"type": "Recreate"}}));
    assert_eq!(scalings(&plan(recreate(), [set("v1", 2, 2)])), ["v1 from 2 to 0"]);
    let draining = Observed { old_pods_remain: true, ..observed(recreate(), [set("v1", 0, 0)]) };
    assert!(Deployments::compare(&draining, NOON).creations().is_empty());
    assert_eq!(plan(recreate(), [set("v1", 0, 0)]).creations()[0]["spec"]["replicas"], 2);
}

#[test]
fn a_paused_deployment_scales_but_does_not_roll() {
    let plan = plan(rolling(3, 1, 1).with(json!({"spec": {"paused": true}})), [set("v1", 2, 2)]);
    assert_eq!(scalings(&plan), ["v1 from 2 to 3"]);
    assert_eq!(condition(plan.status_of("web"), "Progressing")["reason"], "DeploymentPaused");
}

#[test]
fn undo_reuses_the_old_set_under_a_new_number() {
    let plan = plan(rolling(1, 1, 0), [set("v2", 0, 0), set("v3", 1, 1)]);
    let annotations = &plan.patches()[0].1["metadata"]["annotations"];
    assert_eq!(annotations["deployment.kubernetes.io/revision"], "4");
    assert_eq!(annotations["deployment.kubernetes.io/revision-history"], "2");
    assert!(plan.creations().is_empty());
}

#[test]
fn history_is_cut_to_its_limit_when_the_rollout_is_complete() {
    let deployment = || rolling(1, 1, 0).with(json!({"spec": {"revisionHistoryLimit": 1}}));
    assert_eq!(plan(deployment(), [set("v0", 0, 0), set("v1", 0, 0), set("v2", 1, 1)]).deletions(), ["v0"]);
    assert!(plan(deployment(), [set("v0", 0, 0), set("v1", 0, 0), set("v2", 1, 0)]).deletions().is_empty());
}

#[test]
fn a_rollout_without_news_times_out() {
    let since = |seconds| plan(rolling(1, 1, 0).with(progressing("ReplicaSetUpdated", ago(seconds))), [stuck()]);
    assert_eq!(since(100).look_again, Some(after(NOON, 500)));
    assert_eq!(condition(since(600).status_of("web"), "Progressing")["reason"], "ProgressDeadlineExceeded");
}

#[test]
fn losing_a_pod_does_not_reopen_a_finished_rollout() {
    let plan = plan(rolling(1, 1, 0).with(progressing("NewReplicaSetAvailable", ago(9000))), [stuck()]);
    assert_eq!(condition(plan.status_of("web"), "Progressing")["reason"], "NewReplicaSetAvailable");
    assert_eq!(condition(plan.status_of("web"), "Available")["status"], "False");
}

#[test]
fn a_name_that_is_taken_counts_as_a_collision() {
    let plan = Deployments::compare(&Observed { is_name_taken: true, ..observed(rolling(1, 1, 0), []) }, NOON);
    assert_eq!(*plan.status_of("web"), json!({"collisionCount": 1}));
}
