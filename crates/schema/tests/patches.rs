//! Strategic merge patches, field ownership and server-side apply.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use skiff_schema::ownership::{Conflict, Refusal, Write};
use skiff_schema::{Struct, builtin, strategic};

static POD: LazyLock<Arc<Struct>> = LazyLock::new(|| builtin("io.k8s.api.core.v1.Pod"));

fn patched(spec: Value, patch: Value) -> Value {
    let mut pod = json!({"spec": spec});
    strategic::merge(&mut pod, &json!({"spec": patch}), &POD).unwrap();
    pod["spec"].take()
}

fn named(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"name": name})).collect()
}

#[test]
fn a_list_with_a_merge_key_merges_and_any_other_is_replaced() {
    let spec = json!({"containers": [{"name": "a", "image": "1", "args": ["x"]}, {"name": "b"}], "hostname": "h"});
    let patch = json!({"containers": [{"name": "a", "args": ["y"]}], "hostname": null});
    assert_eq!(
        patched(spec, patch),
        json!({"containers": [{"name": "a", "image": "1", "args": ["y"]}, {"name": "b"}]})
    );
}

#[test]
fn a_new_item_goes_first_unless_the_patch_gives_an_order() {
    let spec = json!({"containers": named(&["a", "b"])});
    assert_eq!(patched(spec.clone(), json!({"containers": named(&["c"])}))["containers"], named(&["c", "a", "b"]));
    let ordered = json!({"containers": named(&["c"]), "$setElementOrder/containers": named(&["b", "c", "a"])});
    assert_eq!(patched(spec, ordered)["containers"], named(&["b", "c", "a"]));
}

#[test]
fn directives_delete_replace_and_retain() {
    let spec = json!({"containers": named(&["a", "b"]), "nodeSelector": {"x": "1"},
        "initContainers": named(&["i"]), "volumes": [{"name": "v", "emptyDir": {}}]});
    let patch = json!({"containers": [{"name": "a", "$patch": "delete"}], "nodeSelector": {"$patch": "replace", "y": "2"},
        "initContainers": [{"name": "j"}, {"$patch": "replace"}],
        "volumes": [{"name": "v", "secret": {}, "$retainKeys": ["name", "secret"]}]});
    let expected = json!({"containers": named(&["b"]), "nodeSelector": {"y": "2"},
        "initContainers": named(&["j"]), "volumes": [{"name": "v", "secret": {}}]});
    assert_eq!(patched(spec, patch), expected);
}

#[test]
fn a_list_of_scalars_merges_as_a_set() {
    let mut pod = json!({"metadata": {"finalizers": ["a", "b"]}});
    let patch = json!({"metadata": {"finalizers": ["b", "c"], "$deleteFromPrimitiveList/finalizers": ["a"]}});
    strategic::merge(&mut pod, &patch, &POD).unwrap();
    assert_eq!(pod["metadata"]["finalizers"], json!(["b", "c"]));
}

#[test]
fn an_item_without_its_merge_key_is_refused() {
    let error = strategic::merge(&mut json!({}), &json!({"spec": {"containers": [{"image": "x"}]}}), &POD).unwrap_err();
    assert_eq!(error.to_string(), "invalid strategic merge patch: an item of containers has no name");
}

fn by(manager: &str) -> Write<'_> {
    let time = "2025-01-01T00:00:00Z";
    Write { schema: &POD, manager, api_version: "v1", subresource: "", time, out_of_reach: Some("status") }
}

fn owned<'a>(pod: &'a Value, manager: &str) -> &'a Value {
    let entries = pod["metadata"]["managedFields"].as_array().unwrap();
    entries.iter().find(|entry| entry["manager"] == manager).map_or(&Value::Null, |entry| &entry["fieldsV1"])
}

fn config(containers: Value) -> Value {
    json!({"metadata": {"name": "p"}, "spec": {"containers": containers}})
}

#[test]
fn an_update_takes_over_the_fields_it_changes() {
    let mut pod =
        json!({"metadata": {"name": "p", "labels": {"a": "1", "b": "1"}}, "spec": {"containers": named(&["c"])}});
    by("first").record_update(&POD.blank(), &mut pod);
    let mut edited = pod.clone();
    edited["metadata"]["labels"]["b"] = json!("2");
    by("second").record_update(&pod, &mut edited);

    let containers = json!({"f:containers": {r#"k:{"name":"c"}"#: {".": {}, "f:name": {}}}});
    assert_eq!(
        *owned(&edited, "first"),
        json!({"f:metadata": {"f:labels": {".": {}, "f:a": {}}}, "f:spec": containers})
    );
    assert_eq!(*owned(&edited, "second"), json!({"f:metadata": {"f:labels": {"f:b": {}}}}));
}

#[test]
fn an_apply_removes_what_it_no_longer_says_unless_another_manager_does() {
    let pod = by("one").apply(&POD.blank(), &config(named(&["a", "b", "c"])), false).unwrap();
    let pod = by("two").apply(&pod, &config(named(&["b", "d"])), false).unwrap();
    let pod = by("one").apply(&pod, &config(named(&["a"])), false).unwrap();
    assert_eq!(pod["spec"]["containers"], named(&["a", "b", "d"]));
}

#[test]
fn an_apply_changes_another_managers_field_only_by_force() {
    let pod = by("one").apply(&POD.blank(), &config(json!([{"name": "a", "image": "1"}])), false).unwrap();
    let change = config(json!([{"name": "a", "image": "2"}]));
    let conflict = Conflict { owner: r#""one""#.into(), path: r#".spec.containers[name="a"].image"#.into() };
    assert_eq!(by("two").apply(&pod, &change, false).unwrap_err(), Refusal::Conflicts(vec![conflict]));

    let forced = by("two").apply(&pod, &change, true).unwrap();
    assert_eq!(forced["spec"]["containers"][0]["image"], "2");
    assert_eq!(owned(&forced, "one")["f:spec"]["f:containers"][r#"k:{"name":"a"}"#], json!({".": {}, "f:name": {}}));
}

#[test]
fn the_same_apply_later_changes_nothing() {
    let pod = by("one").apply(&POD.blank(), &config(named(&["a"])), false).unwrap();
    let later = Write { time: "2026-01-01T00:00:00Z", ..by("one") };
    assert_eq!(later.apply(&pod, &config(named(&["a"])), false).unwrap(), pod);
}
