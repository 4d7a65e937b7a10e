use serde_json::json;

use super::*;
use crate::fixtures::{Draft, ago};

fn plan(spec: Value, resource: &str, objects: &[Value]) -> Plan {
    let quota = Draft::named("quota").with(json!({"spec": spec})).build();
    let usages = objects.iter().map(|object| Usage::of(resource, object).into()).collect();
    Quotas::compare(&Observed { quota, usages: [(resource.to_owned(), Some(usages))].into() }, ago(0))
}

fn used(spec: Value, resource: &str, objects: &[Value]) -> Value {
    plan(spec, resource, objects).status_of("quota")["used"].clone()
}

fn pod(cpu: &str, patch: Value) -> Value {
    let mut pod = json!({"spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}});
    json_patch::merge(&mut pod, &patch);
    pod
}

#[test]
fn a_finished_pod_takes_nothing_but_its_place_among_objects() {
    let pods = [pod("300m", json!({})), pod("1", json!({"status": {"phase": "Failed"}}))];
    let hard = json!({"hard": {"pods": "9", "count/pods": "9", "cpu": "9", "limits.cpu": "9"}});
    assert_eq!(used(hard, PODS, &pods), json!({"pods": "1", "count/pods": "2", "cpu": "300m", "limits.cpu": "0"}));
}

#[test]
fn a_pod_that_outstays_its_grace_period_stops_counting() {
    let deleted = |end| json!({"metadata": {"deletionTimestamp": ago(end), "deletionGracePeriodSeconds": 30}});
    let plan = plan(json!({"hard": {"cpu": "9"}}), PODS, &[pod("1", deleted(31)), pod("2", deleted(20))]);
    assert_eq!((&plan.status_of("quota")["used"]["cpu"], plan.look_again), (&json!("2"), Some(ago(-10))));
}

#[test]
fn scopes_and_selectors_pick_the_pods() {
    let pods = [
        pod("0", json!({})),
        pod("1", json!({"spec": {"activeDeadlineSeconds": 5}})),
        pod("2", json!({"spec": {"priorityClassName": "high"}})),
        pod("4", json!({"spec": {"affinity": {"podAffinity": {"required": [{"namespaces": ["other"]}]}}}})),
    ];
    let class = |operator| json!([{"scopeName": "PriorityClass", "operator": operator, "values": ["high"]}]);
    for (scopes, selected, cpu) in [
        (json!(["BestEffort"]), json!([]), "0"),
        (json!(["Terminating"]), json!([]), "1"),
        (json!(["NotBestEffort", "NotTerminating"]), json!([]), "6"),
        (json!(["CrossNamespacePodAffinity"]), json!([]), "4"),
        (json!([]), class("In"), "2"),
        (json!([]), class("NotIn"), "5"),
    ] {
        let spec = json!({"hard": {"cpu": "9"}, "scopes": scopes, "scopeSelector": {"matchExpressions": selected}});
        assert_eq!(used(spec.clone(), PODS, &pods)["cpu"], cpu, "{spec}");
    }
}

#[test]
fn storage_is_counted_in_all_and_by_class() {
    let claim = |class| json!({"spec": {"storageClassName": class, "resources": {"requests": {"storage": "1Gi"}}}});
    let gold = "gold.storageclass.storage.k8s.io/requests.storage";
    let used = used(json!({"hard": {"requests.storage": "9Gi", gold: "9Gi"}}), CLAIMS, &[claim("gold"), claim("tin")]);
    assert_eq!(used, json!({"requests.storage": "2Gi", gold: "1Gi"}));
}
