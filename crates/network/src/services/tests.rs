use serde_json::{Value, from_value, json};

use super::*;

fn node() -> Place {
    Place::Node { name: "here".into(), address: [10, 0, 0, 11].into(), pods: "10.0.1.0/30".parse().unwrap() }
}

fn service(mut spec: Value) -> Service {
    spec["clusterIP"] = spec.get("clusterIP").cloned().unwrap_or(json!("10.0.224.5"));
    spec["ports"] = json!([{"port": 80, "targetPort": 8080, "nodePort": 30080}]);
    from_value(json!({"metadata": {"name": "web"}, "spec": spec})).unwrap()
}

/// Each endpoint is the last byte of its address, its node and its conditions.
fn slices(endpoints: &[(u8, &str, Value)]) -> Vec<Arc<EndpointSlice>> {
    let endpoint = |(byte, node, conditions): &(u8, &str, Value)| json!({"addresses": [format!("10.0.1.{byte}")], "nodeName": node, "conditions": conditions});
    let endpoints: Value = endpoints.iter().map(endpoint).collect();
    vec![from_value::<EndpointSlice>(json!({"ports": [{"port": 8080}], "endpoints": endpoints})).unwrap().into()]
}

/// For each front its port, the last bytes of its endpoints, and whether it masquerades.
fn summary(spec: Value, endpoints: &[(u8, &str, Value)]) -> Vec<(u16, Vec<u8>, bool)> {
    let bytes = |backing: &Backing| backing.endpoints.iter().map(|to| to.ip().octets()[3]).collect();
    let fronts = fronts::of(&service(spec), &slices(endpoints), &node());
    fronts.iter().map(|(front, backing)| (front.port, bytes(backing), backing.masquerade)).collect()
}

#[test]
fn a_local_policy_keeps_to_this_node_and_hides_no_client() {
    let endpoints = [(2, "here", json!({})), (3, "there", json!({}))];
    assert_eq!(
        summary(json!({"externalTrafficPolicy": "Local"}), &endpoints),
        [(80, vec![2, 3], false), (30080, vec![2], false)]
    );
    assert_eq!(
        summary(json!({"internalTrafficPolicy": "Local"}), &endpoints),
        [(80, vec![2], false), (30080, vec![2, 3], true)]
    );
}

#[test]
fn a_terminating_endpoint_is_used_only_when_none_is_ready() {
    let draining = (2, "here", json!({"ready": false, "serving": true, "terminating": true}));
    assert_eq!(summary(json!({}), &[draining.clone(), (3, "here", json!({}))])[0].1, [3]);
    assert_eq!(summary(json!({}), &[draining, (3, "here", json!({"ready": false}))])[0].1, [2]);
}

#[test]
fn an_external_address_cannot_take_over_another_services_own() {
    let (mut claims, endpoints) = (Claims::default(), slices(&[(2, "here", json!({}))]));
    let thief = service(json!({"clusterIP": "10.0.224.6", "externalIPs": ["10.0.224.5"]}));
    claims.replace(Key::new("", "a-thief"), fronts::of(&thief, &[], &Place::Hub));
    let owned = claims.replace(Key::new("", "owner"), fronts::of(&service(json!({})), &endpoints, &Place::Hub));
    assert_eq!(claims.get(&owned[0]).unwrap().endpoints.len(), 1);
}

#[test]
fn a_change_touches_its_own_front_alone_and_a_picker_goes_with_its_last_user() {
    let backing = |endpoints: &[_]| fronts::of(&service(json!({})), &slices(endpoints), &Place::Hub).remove(0);
    let ((front, old), (_, new)) = (backing(&[(2, "", json!({}))]), backing(&[]));
    let changes = vec![Change { front, old: Some(old.into()), new: Some(new.into()) }];
    let (script, pickers) = script::write(&Observed {
        place: node().into(),
        pickers: Some([(1, 1), (3, 2000)].into()),
        changes,
        wanted: 2001,
    });
    assert_eq!(pickers, [(3, 2000)].into());
    assert_eq!(
        script.replace(" ip skiff-services", "").lines().collect::<Vec<_>>(),
        [
            "delete element fronts { 10.0.224.5 . tcp . 80 }",
            "delete element endpoints-1 { 10.0.224.5 . tcp . 80 . 0 }",
            "add element fronts { 10.0.224.5 . tcp . 80 : goto refuse }",
            "delete chain pick-1",
            "delete map endpoints-1",
        ]
    );
}
