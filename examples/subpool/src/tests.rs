use serde_json::{Value, from_value};

use super::*;

#[test]
fn a_pool_gets_its_finalizer_and_then_as_many_ready_nodes_as_it_lacks() {
    let plan = plan(json!({}), ["a"], ["unready", "b", "c"]);
    let [("builds", pool), ("b", node)] = plan.patches()[..] else { panic!("{plan:?}") };
    assert_eq!(pool["metadata"]["finalizers"], json!([FINALIZER]));
    assert_eq!(node["spec"]["taints"], json!([{"key": MEMBER, "value": "builds", "effect": "NoSchedule"}]));
    assert_eq!(plan.status_of("builds")["conditions"][0]["message"], "1 of 2 nodes are ready");
}

#[test]
fn a_deleted_pool_goes_only_when_its_nodes_are_free() {
    let deleted = || json!({"deletionTimestamp": "2025-01-01T12:00:00Z", "finalizers": [FINALIZER]});
    let release = json!({"metadata": {"labels": {MEMBER: null}}, "spec": {"taints": []}});
    assert_eq!(plan(deleted(), ["a"], []).patches(), [("a", &release)]);
    assert_eq!(plan(deleted(), [], ["a"]).patches(), [("builds", &json!({"metadata": {"finalizers": []}}))]);
}

fn plan<const M: usize, const F: usize>(mut metadata: Value, members: [&str; M], free: [&str; F]) -> Plan {
    let node = |name: &str| {
        let ready = json!({"type": "Ready", "status": if name == "unready" { "False" } else { "True" }});
        from_value(json!({"metadata": {"name": name}, "status": {"conditions": [ready]}})).unwrap()
    };
    metadata["name"] = "builds".into();
    let pool = from_value(json!({"metadata": metadata, "spec": {"size": 2, "access": "Exclusive"}})).unwrap();
    let observed = Observed { pool, members: members.map(node).into(), free: free.map(node).into() };
    Operator::compare(&observed, Timestamp::UNIX_EPOCH)
}
