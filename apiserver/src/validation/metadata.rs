//! Rules for what every object has: a name, labels, annotations, owners and finalizers.

use std::collections::HashSet;

use serde_json::Value;
use skiff_model::names;

use super::Check;
use crate::kinds::{items, text};

const LARGEST_ANNOTATIONS: usize = 256 << 10;
const STANDARD_FINALIZERS: [&str; 3] = ["kubernetes", "orphan", "foregroundDeletion"];

pub fn metadata(metadata: &Check, old: Option<&Value>, name_rule: fn(&str) -> Vec<String>) {
    match old {
        None if metadata.at("name").text().is_empty() => {
            metadata.at("name").missing("name or generateName is required")
        }
        None => {
            // A prefix may end in a dash, since more follows it.
            if !name_rule(&format!("{}a", metadata.at("generateName").text().trim_end_matches('-'))).is_empty() {
                metadata.at("generateName").follows(name_rule);
            }
            metadata.at("name").follows(name_rule);
        }
        Some(old) => {
            metadata.at("uid").unchanged(Some(&old["uid"]));
            metadata.at("generateName").follows(|prefix| super::path_segment(&format!("{prefix}a")));
        }
    }
    labels(&metadata.at("labels"));
    annotations(&metadata.at("annotations"));
    owners(&metadata.at("ownerReferences"));
    any_finalizers(&metadata.at("finalizers"));

    if let Some(old) = old.filter(|old| old.get("deletionTimestamp").is_some()) {
        let before: HashSet<_> = items(&old["finalizers"]).iter().collect();
        let added: Value =
            items(&metadata.value["finalizers"]).iter().filter(|name| !before.contains(name)).cloned().collect();
        if !items(&added).is_empty() {
            let why =
                format!("no new finalizers can be added if the object is being deleted, found new finalizers {added}");
            metadata.at("finalizers").forbidden(why);
        }
    }
}

/// For the metadata of a template from which objects are made that must be free to take their own.
pub fn only_labels_and_annotations(metadata: &Check) {
    for (field, _) in metadata.entries().filter(|(_, value)| value.is_set()) {
        match field {
            "labels" => labels(&metadata.at(field)),
            "annotations" => annotations(&metadata.at(field)),
            _ => metadata.at(field).forbidden("cannot be set"),
        }
    }
}

pub fn labels(labels: &Check) {
    for (key, value) in labels.entries() {
        key_of(labels, key);
        labels.showing(value.value).follows(names::label_value);
    }
}

pub fn annotations(annotations: &Check) {
    annotations.entries().for_each(|(key, _)| key_of(annotations, &key.to_lowercase()));
    if annotations.entries().map(|(key, value)| key.len() + value.text().len()).sum::<usize>() > LARGEST_ANNOTATIONS {
        annotations.too_long(LARGEST_ANNOTATIONS);
    }
}

fn key_of(map: &Check, key: &str) {
    map.key_follows(key, names::qualified_name);
}

fn owners(owners: &Check) {
    // Kubernetes leaves out the index, here and for a finalizer's form.
    for owner in items(owners.value).iter().map(|owner| owners.showing(owner)) {
        let version = owner.at("apiVersion");
        if version.text().ends_with('/') || version.text().matches('/').count() > 1 {
            version.invalid("must be a version, or a group and a version");
        }
        for field in ["apiVersion", "kind", "name", "uid"].into_iter().filter(|field| owner.value[field] == "") {
            owner.at(field).invalid("must not be empty");
        }
    }
    if owners.items().filter(|owner| owner.value["controller"] == true).count() > 1 {
        owners.invalid("Only one reference can have Controller set to true");
    }
}

pub fn finalizers(finalizers: &Check) {
    any_finalizers(finalizers);
    items(finalizers.value).iter().for_each(|name| standard_finalizer(&finalizers.showing(name)));
}

/// A custom object is only warned of this.
pub fn standard_finalizers(finalizers: &Check) {
    finalizers.items().for_each(|finalizer| standard_finalizer(&finalizer));
}

fn standard_finalizer(finalizer: &Check) {
    if !is_qualified_finalizer(finalizer.text()) {
        finalizer.invalid("name is neither a standard finalizer name nor is it fully qualified");
    }
}

pub fn is_qualified_finalizer(name: &str) -> bool {
    name.contains('/') || STANDARD_FINALIZERS.contains(&name) || name == crate::kinds::CLEANUP
}

fn any_finalizers(finalizers: &Check) {
    items(finalizers.value).iter().for_each(|name| key_of(finalizers, text(name)));
    if ["orphan", "foregroundDeletion"].iter().all(|name| finalizers.items().any(|own| own.text() == *name)) {
        finalizers.invalid("finalizer orphan and foregroundDeletion cannot be both set");
    }
}

pub fn label_selector(selector: &Check) {
    labels(&selector.at("matchLabels"));
    for requirement in selector.at("matchExpressions").items() {
        self::requirement(&requirement);
        requirement.at("values").items().for_each(|value| value.follows(names::label_value));
        if !["In", "NotIn", "Exists", "DoesNotExist"].contains(&requirement.at("operator").text()) {
            requirement.at("operator").invalid("not a valid selector operator");
        }
    }
}

/// One of the `matchExpressions` of a label selector or a node selector.
pub fn requirement(requirement: &Check) {
    requirement.at("key").required().follows(names::qualified_name);
    let values = requirement.at("values");
    match (requirement.at("operator").text(), items(values.value)) {
        ("In" | "NotIn", []) => values.missing("must be specified when `operator` is 'In' or 'NotIn'"),
        ("Exists" | "DoesNotExist", [_, ..]) => {
            values.forbidden("may not be specified when `operator` is 'Exists' or 'DoesNotExist'")
        }
        ("Gt" | "Lt", [] | [_, _, ..]) => {
            values.missing("must be specified single value when `operator` is 'Lt' or 'Gt'")
        }
        _ => {}
    }
}
