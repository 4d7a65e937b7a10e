use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use skiff_control::certificates::{CLIENT_SIGNER, SERVER_SIGNER};
use skiff_control::{Action, Loop};
use skiff_model::Timestamp;
use skiff_pki::{Identity, SigningRequest};

use super::approval::Approval;
use super::tunnels::{Lead, Observed, Tunnels};
use super::*;
use crate::settings::Tunnel;

fn subnets() -> Subnets {
    Subnets::around("10.128.0.0/16".parse().unwrap()).0
}

/// `age` orders them, oldest at 0.
fn node(age: i64, name: &str, machine: Option<&str>, pods: Option<&str>, has_run: bool) -> Arc<Node> {
    let (time, annotations) =
        (Timestamp::from_second(age).unwrap(), machine.map_or(json!({}), |it| json!({ADDRESS_ANNOTATION: it})));
    let ready = json!({"type": "Ready", "status": "Unknown", "lastHeartbeatTime": has_run.then_some(time)});
    let metadata = json!({"name": name, "creationTimestamp": time, "annotations": annotations});
    serde_json::from_value(json!({"metadata": metadata, "spec": {"podCIDR": pods}, "status": {"conditions": [ready]}}))
        .unwrap()
}

fn nodes() -> Vec<Arc<Node>> {
    vec![
        node(0, "local", None, Some("10.128.1.0/24"), true),
        node(1, "far.remote", Some("192.0.2.1"), Some("10.128.151.0/24"), true),
        node(2, "copycat.remote", Some("192.0.2.2"), Some("10.128.151.0/24"), true),
        node(3, "squatter.remote", Some("192.0.2.3"), Some("10.128.1.0/24"), true),
        node(4, "new.remote", Some("192.0.2.4"), None, false),
    ]
}

/// The requester is a node, or else holds a token.
fn decision(requester: Option<&str>, node: &str, address: Option<&str>) -> Value {
    let (request, _) =
        SigningRequest::make(&Identity::node(node), address.map(|it| it.parse().unwrap()), None).unwrap();
    let holder = Identity { name: "system:bootstrap:abcdef".into(), groups: vec!["system:bootstrappers".into()] };
    let Identity { name, groups } = requester.map_or(holder, Identity::node);
    let signer = if address.is_some() { SERVER_SIGNER } else { CLIENT_SIGNER };
    let spec =
        json!({"request": BASE64_STANDARD.encode(request), "signerName": signer, "username": name, "groups": groups});
    let plan = Approval::compare(
        &(serde_json::from_value(json!({"spec": spec})).unwrap(), nodes(), subnets()),
        Timestamp::UNIX_EPOCH,
    );
    let Some(Action::Patch { patch, .. }) = plan.actions().next() else { return "left".into() };
    patch["status"]["conditions"][0]["type"].clone()
}

#[test]
fn a_token_makes_a_new_node_and_takes_over_none_that_has_run() {
    assert_eq!(
        ["unheard-of.remote", "new.remote", "far.remote", "local"].map(|node| decision(None, node, None)),
        ["Approved", "Approved", "Denied", "left"]
    );
    assert_eq!(decision(None, "far.remote", Some("10.128.0.161")), "left");
}

#[test]
fn a_joined_node_gets_certificates_only_for_its_own_name_and_address() {
    assert_eq!(decision(Some("far.remote"), "far.remote", None), "Approved");
    assert_eq!(decision(Some("far.remote"), "far.remote", Some("10.128.0.161")), "Approved");
    assert_eq!(decision(Some("far.remote"), "far.remote", Some("10.128.0.1")), "left");
    assert_eq!(decision(Some("copycat.remote"), "far.remote", None), "left");
    assert_eq!(decision(Some("copycat.remote"), "copycat.remote", Some("10.128.0.161")), "left");
    assert_eq!(decision(Some("squatter.remote"), "squatter.remote", Some("10.128.0.11")), "left");
}

#[test]
fn a_newcomer_gets_the_first_free_number_and_only_a_rightful_node_a_link() {
    let to = |machine: [u8; 4]| Tunnel { machine: machine.into(), id: tunnel_id("") };
    let made = Subnets::JOINED.map(|number| (number, (number == 160).then(|| to([192, 0, 2, 9])))).collect();
    let plan = Tunnels::compare(&Observed { nodes: nodes(), subnets: subnets(), made }, Timestamp::UNIX_EPOCH);
    assert_eq!(
        Vec::from_iter(plan.patches().iter().map(|(name, it)| (*name, it["spec"]["podCIDR"].as_str()))),
        [("new.remote", Some("10.128.152.0/24"))]
    );
    let leads = plan.actions().filter_map(|action| if let Action::Local(lead) = action { Some(lead) } else { None });
    assert_eq!(
        Vec::from_iter(leads),
        [&Lead { number: 151, to: Some(to([192, 0, 2, 1])) }, &Lead { number: 160, to: None }]
    );
}
