//! Going from `kubectl apply` to `kubectl apply --server-side`, and back.
//!
//! A client-side apply keeps its configuration in an annotation. What that says counts as kubectl's own.

use serde_json::Value;

use super::layout::Layout;
use super::set::FieldSet;

pub const KUBECTL: &str = "kubectl";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const LARGEST_ANNOTATIONS: usize = 256 << 10;

/// The fields that a client-side apply set, and that nobody has changed since.
pub fn still_as_applied(layout: Layout, live: &Value) -> FieldSet {
    let annotation = live["metadata"]["annotations"][LAST_APPLIED].as_str();
    let applied = annotation.and_then(|json| serde_json::from_str::<Value>(json).ok());
    let Some(applied) = applied.filter(|applied| applied["apiVersion"] == live["apiVersion"]) else {
        return FieldSet::default();
    };
    let mut fields = layout.claims(&applied);
    fields.subtract(&layout.changes(Some(live), &applied));
    fields
}

/// So that the next client-side apply knows which fields to remove.
pub fn keep_annotation_current(config: &Value, merged: &mut Value) {
    if merged["metadata"]["annotations"].get(LAST_APPLIED).is_none() {
        return;
    }
    let mut config = config.clone();
    config.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut).map(|all| all.remove(LAST_APPLIED));
    merged["metadata"]["annotations"][LAST_APPLIED] = format!("{config}\n").into();
    if let Value::Object(all) = &mut merged["metadata"]["annotations"]
        && all.iter().map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum::<usize>()
            > LARGEST_ANNOTATIONS
    {
        all.remove(LAST_APPLIED);
    }
}
