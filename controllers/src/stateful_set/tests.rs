//! What the StatefulSet controller decides. It wants three pods, and is on its way from `v1` to `v2`.

use serde_json::{Value, json};

use super::*;
use crate::fixtures::*;

/// A ready pod.
fn member(ordinal: usize, image: &str) -> Draft {
    unready(ordinal, image).ready()
}

fn unready(ordinal: usize, image: &str) -> Draft {
    pod(&format!("web-{ordinal}")).label(REVISION_LABEL, image)
}

fn all(image: &str) -> [Draft; 3] {
    [0, 1, 2].map(|ordinal| member(ordinal, image))
}

fn plan(spec: Value, pods: impl IntoIterator<Item = Draft>) -> Plan {
    plan_with_claims(spec, pods, [])
}

fn plan_with_claims<const N: usize>(spec: Value, pods: impl IntoIterator<Item = Draft>, claims: [Draft; N]) -> Plan {
    let set = workload(json!({"replicas": 3, "revisionHistoryLimit": 10, "serviceName": "all"}));
    let set = set.with(json!({"spec": spec, "status": {"currentRevision": "v1"}})).build::<StatefulSet>();
    let revisions = Claim::sort(&*set, build([revision("v1", 1), revision("v2", 2)]));
    let pods = build::<Pod>(pods);
    let observed = Observed {
        taken: pods.iter().filter_map(|pod| set.ordinal_of(pod)).collect(),
        pods: Claim::sort(&*set, pods),
        history: History { revisions, is_name_taken: false },
        claims: Claims::sort(build(claims)),
        set,
    };
    StatefulSets::compare(&observed, NOON)
}

fn made(plan: &Plan) -> Vec<&str> {
    plan.creations().into_iter().map(|object| object["metadata"]["name"].as_str().unwrap()).collect()
}

fn parallel() -> Value {
    json!({"podManagementPolicy": "Parallel"})
}

fn with_data(replicas: usize, retention: Value) -> Value {
    let templates = json!([{"metadata": {"name": "data"}}]);
    json!({"replicas": replicas, "volumeClaimTemplates": templates, "persistentVolumeClaimRetentionPolicy": retention})
}

#[test]
fn a_pod_waits_for_those_below_it_unless_the_set_is_parallel() {
    assert_eq!(made(&plan(json!({}), [member(0, "v2")])), ["web-1"]);
    assert!(made(&plan(json!({}), [unready(0, "v2")])).is_empty());
    assert_eq!(made(&plan(parallel(), [unready(0, "v2")])), ["web-1", "web-2"]);
}

#[test]
fn a_pod_gets_its_claims_first_and_a_name_in_the_service() {
    let plan = plan(with_data(1, json!({})), []);
    assert_eq!(made(&plan), ["data-web-0", "web-0"]);
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data-web-0"}});
    let spec = &plan.creations()[1]["spec"];
    assert_eq!(json!([spec["hostname"], spec["subdomain"], spec["volumes"]]), json!(["web-0", "all", [volume]]));
}

#[test]
fn scaling_down_goes_from_the_top_and_halts_among_unready_pods() {
    assert_eq!(plan(json!({"replicas": 0}), all("v2")).deletions(), ["web-2"]);
    assert!(plan(json!({"replicas": 0}), [member(0, "v2"), member(1, "v2").deleting()]).deletions().is_empty());
    assert!(plan(json!({"replicas": 0}), [unready(0, "v2"), unready(1, "v2")]).deletions().is_empty());
    assert_eq!(plan(json!({"replicas": 1}), [member(0, "v2"), unready(1, "v2")]).deletions(), ["web-1"]);
}

#[test]
fn a_new_start_ordinal_fills_its_range_before_the_old_pods_go() {
    let plan = plan(json!({"ordinals": {"start": 1}}), all("v2"));
    assert_eq!((made(&plan), plan.deletions()), (vec!["web-3"], vec![]));
}

#[test]
fn a_pod_that_has_ended_makes_way() {
    assert_eq!(plan(json!({}), [unready(0, "v2").phase("Failed")]).deletions(), ["web-0"]);
}

#[test]
fn an_update_goes_from_the_top_and_waits_for_each_new_pod() {
    for policy in [json!({}), parallel()] {
        assert_eq!(plan(policy.clone(), all("v1")).deletions(), ["web-2"]);
        assert!(plan(policy, [member(0, "v1"), member(1, "v1"), unready(2, "v2")]).deletions().is_empty());
    }
    assert!(plan(json!({"updateStrategy": {"type": "OnDelete"}}), all("v1")).deletions().is_empty());
}

#[test]
fn below_the_partition_even_a_new_pod_has_the_old_template() {
    let canary = || json!({"updateStrategy": {"rollingUpdate": {"partition": 2}}});
    assert!(plan(canary(), [member(0, "v1"), member(1, "v1"), member(2, "v2")]).deletions().is_empty());
    assert_eq!(plan(canary(), []).creations()[0]["spec"]["containers"][0]["image"], "v1");
}

#[test]
fn the_current_revision_moves_on_when_every_pod_is_updated_and_ready() {
    let current = |last| plan(json!({}), [member(0, "v2"), member(1, "v2"), last]).status_of("web").clone();
    assert!(current(unready(2, "v2"))["currentRevision"].is_null());
    assert_eq!(current(member(2, "v2"))["currentRevision"], "v2");
}

#[test]
fn a_claim_belongs_to_what_it_is_to_go_with() {
    let owner = |replicas, retention, claim| {
        let plan = plan_with_claims(with_data(replicas, retention), [member(0, "v2")], [claim]);
        plan.patches().first().map(|(_, patch)| patch["metadata"]["ownerReferences"][0]["name"].clone())
    };
    let (free, owned) = (|| Draft::named("data-web-0"), dependent("data-web-0"));
    assert_eq!(owner(0, json!({}), free()), None);
    assert_eq!(owner(1, json!({"whenScaled": "Delete"}), free()), None);
    assert_eq!(owner(0, json!({"whenScaled": "Delete"}), free()), Some("web-0".into()));
    assert_eq!(owner(0, json!({"whenDeleted": "Delete"}), free()), Some("web".into()));
    assert_eq!(owner(1, json!({}), owned), Some(Value::Null));
}

#[test]
fn a_new_pod_says_what_is_in_its_way() {
    let blocked = [
        plan_with_claims(with_data(1, json!({})), [], [Draft::named("data-web-0").deleting()]),
        plan(json!({}), [Draft::named("web-0")]),
    ];
    assert!(blocked.iter().all(|plan| made(plan).is_empty() && plan.events.len() == 1));
}
