//! Priorities, scheduling gates, and selectors that a pod completes from its own labels.

use serde_json::{Value, json};

use crate::client::*;

const CLASSES: &str = "/apis/scheduling.k8s.io/v1/priorityclasses";

fn pod_with(spec: Value) -> Value {
    with(pod("a"), json!({"metadata": {"labels": {"version": "1"}}, "spec": spec}))
}

#[tokio::test]
async fn a_pod_takes_its_priority_from_its_class_or_the_default_one_and_cannot_name_its_own() {
    let api = Api::start().await;
    for spec in [json!({"priorityClassName": "high"}), json!({"priority": 7}), json!({"preemptionPolicy": "Never"})] {
        assert_eq!(api.post(PODS, pod_with(spec)).await.code, 403);
    }
    api.create(CLASSES, with(named("high"), json!({"value": 9, "preemptionPolicy": "Never"}))).await;
    api.create(CLASSES, with(named("usual"), json!({"value": 5, "globalDefault": true}))).await;
    assert_eq!(api.post(CLASSES, with(named("rival"), json!({"value": 1, "globalDefault": true}))).await.code, 403);

    let terms = |pod: Value| json!(["priorityClassName", "priority", "preemptionPolicy"].map(|it| &pod["spec"][it]));
    assert_eq!(
        terms(api.create(PODS, pod_with(json!({"priorityClassName": "high"}))).await),
        json!(["high", 9, "Never"])
    );
    assert_eq!(terms(api.create(PODS, pod("b")).await), json!(["usual", 5, "PreemptLowerPriority"]));
}

#[tokio::test]
async fn users_cannot_reach_the_priorities_of_the_system_or_change_a_value() {
    let api = Api::start().await;
    let class = |name, value: i64| with(named(name), json!({"value": value}));
    assert_eq!(api.post(CLASSES, class("system-mine", 1)).await.invalid_fields(), ["metadata.name"]);
    assert_eq!(api.post(CLASSES, class("top", 1_000_000_001)).await.invalid_fields(), ["value"]);
    api.create(CLASSES, class("low", 1)).await;
    assert_eq!(api.merge(&format!("{CLASSES}/low"), json!({"value": 2})).await.invalid_fields(), ["value"]);
    assert_eq!(api.delete(&format!("{CLASSES}/system-node-critical")).await.code, 403);
}

#[tokio::test]
async fn a_gated_pod_says_so_cannot_be_bound_and_may_only_narrow_its_choice_of_nodes() {
    let (api, path) = (Api::start().await, format!("{PODS}/a"));
    let created = api.create(PODS, pod_with(json!({"schedulingGates": [{"name": "wait"}]}))).await;
    assert_eq!(created["status"]["conditions"][0]["reason"], "SchedulingGated");
    assert_eq!(api.post(&format!("{path}/binding"), json!({"target": {"name": "node-1"}})).await.code, 409);

    let select = async |labels: Value| api.merge(&path, json!({"spec": {"nodeSelector": labels}})).await;
    assert_eq!(select(json!({"zone": "a"})).await.code, 200);
    assert_eq!(select(json!({"zone": "b"})).await.invalid_fields(), ["spec.nodeSelector"]);
    assert_eq!(api.merge(&path, json!({"spec": {"schedulingGates": null}})).await.code, 200);
    assert_eq!(select(json!({"rack": "1"})).await.invalid_fields(), ["spec"]);
}

#[tokio::test]
async fn label_keys_become_requirements_on_the_pods_own_values() {
    let api = Api::start().await;
    let spread = json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {}, "matchLabelKeys": ["version", "absent"]});
    let twice = api.post(PODS, pod_with(json!({"topologySpreadConstraints": [spread, spread]}))).await;
    assert_eq!(twice.invalid_fields(), ["spec.topologySpreadConstraints[1].{topologyKey, whenUnsatisfiable}"]);
    let created = api.create(PODS, pod_with(json!({"topologySpreadConstraints": [spread]}))).await;
    assert_eq!(
        created["spec"]["topologySpreadConstraints"][0]["labelSelector"],
        json!({"matchExpressions": [{"key": "version", "operator": "In", "values": ["1"]}]})
    );
}
