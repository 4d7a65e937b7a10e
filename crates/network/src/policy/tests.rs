use serde_json::{Value, from_value, json};

use super::*;

/// `web` is here at .1, and `db` is elsewhere at .2. Each has a port called `main`.
fn rules(spec: Value) -> Vec<String> {
    let member = |name: &str, byte: u8| {
        let ports = json!([{"name": "main", "containerPort": 1000 + u16::from(byte)}]);
        let pod = json!({"metadata": {"namespace": "a", "labels": {"app": name}}, "spec": {"containers": [{"ports": ports}]}});
        Member { pod: from_value::<Pod>(pod).unwrap().into(), address: [10, 0, 0, byte].into(), is_local: byte == 1 }
    };
    let policy: NetworkPolicy = from_value(json!({"metadata": {"namespace": "a"}, "spec": spec})).unwrap();
    let script = script::write(&Observed {
        policies: vec![policy.into()],
        members: vec![member("web", 1), member("db", 2)],
        ..Observed::default()
    });
    let own = script.lines().filter(|line| line.starts_with("ip ") && !line.starts_with("ip saddr . ip daddr"));
    own.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn a_policy_for_pods_elsewhere_makes_no_rules_here() {
    assert_eq!(rules(json!({"policyTypes": ["Ingress"], "podSelector": {"matchLabels": {"app": "db"}}})), [""; 0]);
}

#[test]
fn a_peer_that_selects_nothing_allows_nothing() {
    let nobody = json!([{"from": [{"podSelector": {"matchLabels": {"app": "none"}}}]}]);
    assert_eq!(rules(json!({"policyTypes": ["Ingress"], "ingress": nobody})), ["ip daddr { 10.0.0.1 } drop"]);
}

#[test]
fn a_named_port_is_the_destinations_in_both_directions() {
    let named = json!([{"ports": [{"port": "main"}]}]);
    assert_eq!(
        rules(json!({"policyTypes": ["Ingress"], "ingress": named}))[0],
        "ip daddr { 10.0.0.1 } ip daddr . tcp dport { 10.0.0.1 . 1001 } accept"
    );
    assert!(rules(json!({"policyTypes": ["Egress"], "egress": named}))[0].contains("10.0.0.2 . 1002"));
}
