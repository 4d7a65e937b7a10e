//! Which volume a claim gets, and what it is told if none.

use serde_json::Value;
use skiff_model::storage::{DEFAULT_CLASS, NODE_FOLDER, SELECTED_NODE};

use super::*;
use crate::fixtures::*;
use crate::storage::fixtures::*;

fn plan<const N: usize>(claim: Draft, volumes: [Draft; N], class: Option<Draft>) -> Plan {
    let claim: Arc<Claim> = claim.build();
    let node = (claim.selected_node() == Some("a")).then(|| node("a").build());
    Binding::compare(&Observed { claim, volumes: build(volumes), classes: build(class), node }, NOON)
}

fn class(provisioner: &str) -> Draft {
    let fields =
        json!({"provisioner": provisioner, "reclaimPolicy": "Delete", "volumeBindingMode": "WaitForFirstConsumer"});
    Draft::named("disk").with(fields)
}

fn patched(plan: &Plan) -> Vec<&str> {
    plan.patches().into_iter().map(|(name, _)| name).collect()
}

#[test]
fn a_claim_gets_the_smallest_free_volume_that_fits_and_the_volume_is_written_first() {
    let read_only = volume("read-only", "2Gi").with(json!({"spec": {"accessModes": ["ReadOnlyMany"]}}));
    let volumes = [
        volume("small", "1Gi"),
        read_only,
        kept(volume("old", "2Gi"), "gone"),
        volume("large", "9Gi"),
        volume("fit", "3Gi"),
    ];
    let plan = plan(claim("2Gi"), volumes, None);
    assert_eq!(patched(&plan), ["fit", "data"]);
    assert!(plan.status_of("data").is_null());
}

#[test]
fn a_volume_that_is_kept_for_the_claim_wins_even_before_there_is_a_consumer() {
    let volumes = || [volume("free", "1Gi"), kept(volume("kept", "9Gi"), "")];
    assert_eq!(patched(&plan(claim("1Gi"), volumes(), None)), ["kept", "data"]);
    assert_eq!(patched(&plan(claim("1Gi"), volumes(), Some(class(NODE_FOLDER)))), ["kept", "data"]);
}

#[test]
fn a_claim_that_cannot_bind_says_why() {
    let placed = || claim("1Gi").annotation(SELECTED_NODE, "a");
    let asking = || naming(claim("2Gi"), "v");
    for (plan, why) in [
        (plan(claim("1Gi"), [], None), r#""disk" not found"#),
        (plan(claim("1Gi"), [volume("free", "1Gi")], Some(class(NODE_FOLDER))), "waiting for first consumer"),
        (plan(claim("1Gi").with(json!({"spec": {"storageClassName": ""}})), [], None), "no persistent volumes"),
        (plan(asking(), [], None), r#"volume "v" not found"#),
        (plan(asking(), [volume("v", "1Gi")], None), "too small"),
        (plan(asking(), [kept(volume("v", "2Gi"), "other")], None), "already bound"),
        (plan(placed().with(json!({"spec": {"volumeMode": "Block"}})), [], Some(class(NODE_FOLDER))), "Block"),
    ] {
        assert!(plan.steps.is_empty() && plan.events[0].message.contains(why), "{plan:?}");
    }
}

#[test]
fn a_folder_is_provisioned_on_the_selected_node() {
    let plan = plan(claim("1Gi").annotation(SELECTED_NODE, "a"), [], Some(class(NODE_FOLDER)));
    let made: Volume = serde_json::from_value(plan.creations()[0].clone()).unwrap();
    assert_eq!(made.home(), Some("a"));
    assert!(made.can_serve(&claim("1Gi").build()) && made.spec.claim_ref.is_some());
}

#[test]
fn the_scheduler_chooses_again_if_its_node_is_gone_or_ruled_out() {
    let elsewhere = json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": "zone", "values": ["far"]}]}]});
    for (node, class) in [("gone", class(NODE_FOLDER)), ("a", class(NODE_FOLDER).with(elsewhere))] {
        let plan = plan(claim("1Gi").annotation(SELECTED_NODE, node), [], Some(class));
        assert_eq!(plan.patches()[0].1["metadata"]["annotations"].get(SELECTED_NODE), Some(&Value::Null));
        assert!(plan.creations().is_empty());
    }
}

#[test]
fn a_claim_that_left_its_class_open_gets_a_default_that_comes_later() {
    let default = || Some(class(NODE_FOLDER).annotation(DEFAULT_CLASS, "true"));
    let with_class = |name: Value| claim("1Gi").with(json!({"spec": {"storageClassName": name}}));
    assert_eq!(plan(with_class(Value::Null), [], default()).patches()[0].1["spec"]["storageClassName"], "disk");
    assert!(plan(with_class("".into()), [], default()).steps.is_empty());
}

#[test]
fn a_bound_claim_is_lost_while_its_volume_is_missing_or_anothers() {
    let bound = || naming(claim("1Gi"), "v").annotation(BIND_COMPLETED, "yes");
    assert_eq!(plan(bound(), [], None).status_of("data")["phase"], "Lost");
    assert_eq!(plan(bound(), [kept(volume("v", "1Gi"), "other")], None).status_of("data")["phase"], "Lost");
    let found = plan(bound().phase("Lost"), [kept(volume("v", "5Gi"), "data")], None);
    assert_eq!([&found.status_of("data")["phase"], &found.status_of("data")["capacity"]["storage"]], ["Bound", "5Gi"]);
}
