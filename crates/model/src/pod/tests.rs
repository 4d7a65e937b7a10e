//! What a pod's spec means for where it can run.

use serde_json::{Value, from_value, json};

use crate::{Effect, Meta, PodSpec, Taint};

fn spec(spec: Value) -> PodSpec {
    from_value(spec).unwrap()
}

fn node(name: &str, labels: Value) -> Meta {
    from_value(json!({"name": name, "labels": labels})).unwrap()
}

#[test]
fn a_pod_requests_the_peak_of_what_runs_at_once() {
    let cpu = |amount: &str| json!({"resources": {"requests": {"cpu": amount}}});
    let sidecar = json!({"resources": {"requests": {"cpu": "100m"}}, "restartPolicy": "Always"});
    let peak = |init: &str| {
        let spec = spec(json!({"initContainers": [sidecar, cpu(init)], "containers": [cpu("200m"), cpu("300m")]}));
        spec.requests.get("cpu").milli()
    };
    assert_eq!((peak("400m"), peak("1")), (600, 1100));
}

#[test]
fn a_node_must_match_the_selector_and_one_term_of_the_affinity() {
    let terms = json!([
        {},
        {"matchExpressions": [{"key": "cores", "operator": "Gt", "values": ["4"]}]},
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["spare"]}]},
    ]);
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    let placement = spec(json!({"nodeSelector": {"disk": "ssd"}, "affinity": affinity})).placement;
    assert!(placement.selects(&node("big", json!({"disk": "ssd", "cores": "8"}))));
    assert!(placement.selects(&node("spare", json!({"disk": "ssd"}))));
    assert!(!placement.selects(&node("small", json!({"disk": "ssd", "cores": "2"}))));
    assert!(!placement.selects(&node("spare", json!({}))));
}

#[test]
fn a_toleration_matches_by_key_value_and_effect() {
    let taint = Taint { value: "a".into(), ..Taint::new("team", Effect::NoSchedule) };
    let tolerates = |toleration: Value| spec(json!({"tolerations": [toleration]})).placement.tolerates(&taint);
    assert!(tolerates(json!({"operator": "Exists"})));
    assert!(tolerates(json!({"key": "team", "value": "a"})));
    assert!(!tolerates(json!({"key": "team", "value": "b"})));
    assert!(!tolerates(json!({"key": "team", "operator": "Exists", "effect": "NoExecute"})));
}
