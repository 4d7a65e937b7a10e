//! What a pod's spec means wherever it stands, and what the kinds that hold a pod template share.

use serde_json::{Value, json};
use skiff_model::support::{Unsupported, unsupported_pod_fields};
use skiff_model::{LabelSelector, Labels};

use super::json::{fill, items, items_mut, or_none, text};
use super::{Check, Column};
use crate::validation;

pub const CONTAINER_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];

pub fn default_pod_spec(spec: &mut Value) {
    for list in CONTAINER_LISTS {
        for container in items_mut(spec, list) {
            fill(container, "imagePullPolicy", pull_policy(text(&container["image"])));
        }
    }
    for volume in items_mut(spec, "volumes") {
        if volume.as_object().is_some_and(|fields| fields.len() == 1) {
            volume["emptyDir"] = json!({});
        }
        if let Some(source) = volume.get_mut("image") {
            fill(source, "pullPolicy", pull_policy(text(&source["reference"])));
        }
    }
    // The second is the old name of the first.
    if let Some(account) = spec.get("serviceAccountName").or(spec.get("serviceAccount")).cloned() {
        (spec["serviceAccountName"], spec["serviceAccount"]) = (account.clone(), account);
    }
}

/// `latest`, named or implied, may move at any time.
fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').map_or((image, None), |(name, digest)| (name, Some(digest)));
    // Only the registry before the first slash may have capitals.
    let path =
        name.split_once('/').filter(|(registry, _)| registry.contains(['.', ':'])).map_or(name, |(_, path)| path);
    let is_word = |word: &str| {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        word.starts_with(is_plain) && word.ends_with(is_plain) && word.chars().all(|c| is_plain(c) || "._-".contains(c))
    };
    let is_digest = name.len() == 64 && name.chars().all(|c| c.is_ascii_hexdigit());
    let is_name = name.len() <= 247 && !is_digest && path.split('/').all(is_word);
    match (name.rsplit('/').next().and_then(|last| last.split_once(':')), digest) {
        (Some((_, "latest")), _) => "Always",
        (None, None) if is_name => "Always",
        _ => "IfNotPresent",
    }
}

pub fn pod_spec_warnings(spec: &Value, path: &str) -> Vec<String> {
    let warn = |Unsupported { path: field, holds_pod }| {
        let effect = if holds_pod { "a pod that sets it does not start" } else { "it has no effect" };
        format!("{path}.{field}: not supported by skiff: {effect}")
    };
    unsupported_pod_fields(spec).into_iter().map(warn).collect()
}

pub fn defaults(workload: &mut Value) {
    default_pod_spec(&mut workload["spec"]["template"]["spec"]);
}

pub fn warnings(workload: &Value) -> Vec<String> {
    pod_spec_warnings(&workload["spec"]["template"]["spec"], "spec.template.spec")
}

/// Checks the selector and the template of a workload.
pub fn validate(workload: &Check, old: Option<&Value>) {
    let spec = workload.at("spec");
    let (selector, template) = (spec.at("selector"), spec.at("template"));
    let metadata = template.at("metadata");
    let is_valid = selector.required().passes(validation::label_selector);
    let parsed = serde_json::from_value::<LabelSelector>(selector.value.clone());
    let labels: Labels = serde_json::from_value(metadata.value["labels"].clone()).unwrap_or_default();
    match parsed {
        // A ReplicationController's selector need only match.
        _ if !is_valid && workload.value["kind"] != "ReplicationController" => {
            selector.invalid("invalid label selector")
        }
        Ok(parsed) if parsed.is_empty() && selector.is_set() => {
            selector.invalid("an empty selector would select every pod")
        }
        Ok(parsed) if selector.is_set() && parsed.matches_labels(&labels) => {}
        _ => metadata.at("labels").invalid("`selector` does not match template `labels`"),
    }
    validate_template(&template);
    selector.unchanged(old.map(|old| &old["spec"]["selector"]));
}

pub fn validate_template(template: &Check) {
    let (metadata, pod) = (template.at("metadata"), template.at("spec"));
    validation::labels(&metadata.at("labels"));
    validation::annotations(&metadata.at("annotations"));
    validation::pod_spec(&pod);
    if pod.at("ephemeralContainers").is_set() {
        pod.at("ephemeralContainers").forbidden("ephemeral containers not allowed in pod template");
    }
}

/// [`validate`], for a workload whose pods never finish.
pub fn validate_long_running(workload: &Check, old: Option<&Value>) {
    validate(workload, old);
    let spec = workload.at("spec");
    ["replicas", "minReadySeconds", "revisionHistoryLimit"].iter().for_each(|name| spec.at(name).non_negative());
    let template = spec.at("template");
    let pod = template.at("spec");
    pod.at("restartPolicy").one_of(&["Always"]);
    if pod.at("activeDeadlineSeconds").is_set() {
        pod.at("activeDeadlineSeconds")
            .forbidden("activeDeadlineSeconds is not supported for pods that are always restarted");
    }
}

/// `first`, and then the wide columns that every workload has.
pub fn columns(first: impl IntoIterator<Item = Column>) -> Vec<Column> {
    let selector = Column::computed("Selector", |workload, _| selector_cell(selector(workload)));
    let wide = containers().into_iter().chain([selector]).map(Column::wide);
    first.into_iter().chain([Column::age()]).chain(wide).collect()
}

/// The columns about the containers of a pod template, wherever the kind keeps it.
pub fn containers() -> [Column; 2] {
    fn cell(holder: &Value, field: &str) -> Value {
        let places = ["/spec/template", "/spec/jobTemplate/spec/template", "/template"];
        let template = places.iter().find_map(|place| holder.pointer(place)).unwrap_or(&Value::Null);
        let containers = items(&template["spec"]["containers"]);
        containers.iter().map(|container| text(&container[field])).collect::<Vec<_>>().join(",").into()
    }
    [Column::computed("Containers", |it, _| cell(it, "name")), Column::computed("Images", |it, _| cell(it, "image"))]
}

/// A workload's selector, in the form that all but ReplicationControllers give it.
pub fn selector(workload: &Value) -> Value {
    match &workload["spec"]["selector"] {
        labels @ Value::Object(_) if workload["kind"] == "ReplicationController" => json!({"matchLabels": labels}),
        selector => selector.clone(),
    }
}

pub fn labels_cell(labels: &Value) -> Value {
    selector_cell(json!({"matchLabels": labels.as_object().cloned().unwrap_or_default()}))
}

pub fn selector_cell(selector: Value) -> Value {
    or_none(serde_json::from_value::<LabelSelector>(selector).unwrap_or_default().to_string())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_an_image_that_may_move_is_always_pulled() {
        let images = ["app", "app:latest", "host:5000/app", "app:1", "host:5000/app:1", "app@sha256:00"];
        assert_eq!(images.map(|image| super::pull_policy(image) == "Always"), [true, true, true, false, false, false]);
    }
}
