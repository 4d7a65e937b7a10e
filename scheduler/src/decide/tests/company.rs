//! Pod affinity, anti-affinity and topology spread.

use serde_json::Value;

use super::*;

fn requiring(side: &str, term: Value) -> Value {
    json!({"affinity": {side: {REQUIRED: [term]}}})
}

fn spread(more: Value) -> Value {
    let constraint = with(term("web", "zone"), json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
    json!({"topologySpreadConstraints": [with(constraint, more)]})
}

fn on(node: &str, workload: &str, spec: Value) -> Arc<Pod> {
    pod(&format!("{workload}-on-{node}"), workload, with(spec, json!({"nodeName": node})))
}

/// The first pass over `pods`, on four nodes in three zones.
fn place(pods: Vec<Arc<Pod>>, placed: &[Arc<Pod>]) -> Plan<Booking> {
    schedule(&mut ledger(plain("a1 a2 b1 c1"), &[&pods, placed].concat()), &pods[0])
}

#[test]
fn anti_affinity_gives_each_domain_one_pod() {
    let plan = place(replicas(4, "web", requiring("podAntiAffinity", term("web", "zone"))), &[]);
    assert_eq!(bindings(&plan), ["a1", "b1", "c1"]);
    assert_eq!(refusal(&plan, "web-3"), "0/4 nodes are available: 4 node(s) didn't match pod anti-affinity rules.");
}

#[test]
fn a_pod_that_is_there_keeps_its_foes_away() {
    let loner = on("a2", "db", requiring("podAntiAffinity", term("web", "zone")));
    assert_eq!(bindings(&place(replicas(3, "web", json!({})), &[loner])), ["b1", "c1", "b1"]);
}

#[test]
fn affinity_needs_a_friend_in_the_domain_except_for_the_first_of_a_group() {
    let near = |workload| replicas(3, "web", requiring("podAffinity", term(workload, "zone")));
    assert_eq!(bindings(&place(near("db"), &[on("b1", "db", json!({}))])), ["b1"; 3]);
    assert_eq!(bindings(&place(near("web"), &[])), ["a1", "a2", "a1"]);
    let lonely = place(near("db"), &[]);
    assert_eq!(refusal(&lonely, "web-0"), "0/4 nodes are available: 4 node(s) didn't match pod affinity rules.");
}

#[test]
fn a_term_reaches_only_into_the_namespaces_that_it_names_or_selects() {
    let mut abroad = on("b1", "db", json!({}));
    Arc::make_mut(&mut abroad).metadata.namespace = "data".into();
    let selector = |team| json!({"namespaceSelector": {"matchLabels": {"team": team}}});
    for (reach, placed) in
        [(json!({}), 0), (json!({"namespaces": ["data"]}), 1), (selector("x"), 1), (selector("y"), 0)]
    {
        let web = pod("web", "web", requiring("podAffinity", with(term("db", "zone"), reach)));
        let mut ledger = ledger(plain("a1 b1"), &[abroad.clone(), web.clone()]);
        ledger.namespace_changed("data", Some(&[("team".into(), "x".into())].into()));
        assert_eq!(bindings(&schedule(&mut ledger, &web)), ["b1"][..placed]);
    }
}

#[test]
fn preferences_attract_and_repel_and_refuse_no_pod() {
    let leaning = |side: &str, term| json!({"affinity": {side: {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}}});
    let near_db = replicas(2, "web", leaning("podAffinity", term("db", "zone")));
    assert_eq!(bindings(&place(near_db, &[on("c1", "db", json!({}))])), ["c1"; 2]);
    let apart = replicas(4, "web", leaning("podAntiAffinity", term("web", "zone")));
    assert_eq!(bindings(&place(apart, &[])), ["a1", "b1", "c1", "a2"]);
}

#[test]
fn spreading_fills_zones_evenly_whether_it_must_or_only_should() {
    for when in ["DoNotSchedule", "ScheduleAnyway"] {
        let plan = place(replicas(5, "web", spread(json!({"whenUnsatisfiable": when}))), &[on("b1", "web", json!({}))]);
        assert_eq!(bindings(&plan), ["a1", "c1", "a2", "b1", "c1"], "{when}");
    }
}

#[test]
fn a_zone_that_takes_no_pods_holds_the_others_back_unless_it_is_left_out() {
    let count = |spec: Value| {
        let tainted = node("b1", json!({"taints": [{"key": "x", "effect": "NoSchedule"}]}));
        let pods = replicas(3, "web", spec);
        bindings(&schedule(&mut ledger(plain("a1").chain([tainted]), &pods), &pods[0])).len()
    };
    let in_zone_a = |more| with(spread(more), json!({"nodeSelector": {"zone": "a"}}));
    assert_eq!(count(spread(json!({}))), 1);
    assert_eq!(count(spread(json!({"nodeTaintsPolicy": "Honor"}))), 3);
    assert_eq!(count(in_zone_a(json!({}))), 3);
    assert_eq!(count(in_zone_a(json!({"nodeAffinityPolicy": "Ignore"}))), 1);
    assert_eq!(count(in_zone_a(json!({"minDomains": 2, "maxSkew": 2}))), 2);
    assert_eq!(count(spread(json!({"topologyKey": "rack"}))), 0);
}
