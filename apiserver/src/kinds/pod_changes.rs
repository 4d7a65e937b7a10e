//! Little of a pod can change once it exists: a few fields directly, and a few more through a subresource each.

use std::collections::HashSet;

use serde_json::Value;

use super::Check;
use super::json::{items, items_mut};
use super::pod::quality_of_service;
use super::template::CONTAINER_LISTS;
use crate::validation;

pub fn validate_update(spec: &Check, old: &Value) {
    let deadline = spec.at("activeDeadlineSeconds");
    if old["activeDeadlineSeconds"].as_i64().is_some_and(|old| !deadline.is_set() || deadline.count() > old) {
        deadline.invalid("must be less than or equal to previous value");
    }
    let identity = |toleration: &Value| ["key", "operator", "value", "effect"].map(|name| toleration[name].clone());
    let kept: HashSet<_> = items(&spec.value["tolerations"]).iter().map(identity).collect();
    if !items(&old["tolerations"]).iter().all(|toleration| kept.contains(&identity(toleration))) {
        spec.at("tolerations").forbidden("existing toleration can not be modified except its tolerationSeconds");
    }
    if !items(&spec.value["schedulingGates"]).iter().all(|gate| items(&old["schedulingGates"]).contains(gate)) {
        spec.at("schedulingGates").forbidden("only deletion is allowed");
    }
    let is_gated = old.get("schedulingGates").is_some();
    if is_gated {
        validate_narrowing(spec, old);
    }
    let fixed_part = |spec: &Value| {
        let mut fixed = spec.clone();
        if is_gated {
            (fixed["nodeSelector"], fixed["affinity"]["nodeAffinity"]) = (Value::Null, Value::Null);
        }
        ["activeDeadlineSeconds", "tolerations", "schedulingGates"].iter().for_each(|name| fixed[name] = Value::Null);
        for list in &CONTAINER_LISTS[..2] {
            items_mut(&mut fixed, list).iter_mut().for_each(|container| container["image"] = Value::Null);
        }
        fixed
    };
    if fixed_part(spec.value) != fixed_part(old) {
        spec.forbidden(
            "pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,\
             `spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations)",
        );
    }
}

/// Whoever holds a pod at a gate may narrow down its choice of nodes, and never widen it.
fn validate_narrowing(spec: &Check, old: &Value) {
    let selector = spec.at("nodeSelector");
    if old["nodeSelector"].as_object().into_iter().flatten().any(|(key, value)| selector.value[key] != *value) {
        selector.invalid("only additions to spec.nodeSelector are allowed (no mutations or deletions)");
    }
    let (affinity, required) = (spec.at("affinity"), "requiredDuringSchedulingIgnoredDuringExecution");
    let (nodes, before) =
        (affinity.at("nodeAffinity"), &old["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"]);
    let selector = nodes.at(required);
    let terms = selector.at("nodeSelectorTerms");
    if !before.is_null() && items(before).len() != items(terms.value).len() {
        return terms.invalid("no additions/deletions to non-empty NodeSelectorTerms list are allowed");
    }
    for (term, before) in terms.items().zip(items(before)) {
        let keeps = |list: &&str| items(&term.value[list]).starts_with(items(&before[list]));
        if *before == serde_json::json!({}) && term.value != before
            || !["matchExpressions", "matchFields"].iter().all(keeps)
        {
            term.invalid("only additions are allowed (no mutations or deletions)");
        }
    }
}

pub fn take_ephemeral_containers(spec: &mut Value, asked: &Value) {
    copy_field(spec, asked, "ephemeralContainers");
}

pub fn validate_ephemeral_containers(pod: &Check, old: Option<&Value>) {
    let spec = pod.at("spec");
    validation::pod_spec(&spec);
    let list = spec.at("ephemeralContainers");
    for earlier in old.map_or(&[][..], |old| items(&old["spec"]["ephemeralContainers"])) {
        if !items(list.value).contains(earlier) {
            list.forbidden(format!("existing ephemeral container {} may not be changed or removed", earlier["name"]));
        }
    }
}

pub fn take_resources(spec: &mut Value, asked: &Value) {
    for list in &CONTAINER_LISTS[..2] {
        for container in items_mut(spec, list) {
            if let Some(asked) = items(&asked[list]).iter().find(|asked| asked["name"] == container["name"]) {
                ["resources", "resizePolicy"].iter().for_each(|field| copy_field(container, asked, field));
            }
        }
    }
}

pub fn validate_resize(pod: &Check, old: Option<&Value>) {
    let (spec, Some(old)) = (pod.at("spec"), old) else { return };
    validation::pod_spec(&spec);
    if quality_of_service(spec.value) != quality_of_service(&old["spec"]) {
        spec.showing(&old["status"]["qosClass"]).invalid("Pod QOS Class may not change as a result of resizing");
    }
    for list in &CONTAINER_LISTS[..2] {
        for (container, old) in spec.at(list).items().zip(items(&old["spec"][list])) {
            let (resources, before) = (container.at("resources"), &old["resources"]);
            if *list == "initContainers" && old["restartPolicy"] != "Always" && resources.value != before {
                resources.forbidden("resources for non-sidecar init containers are immutable");
            }
            for side in ["limits", "requests"].map(|side| (resources.at(side), &before[side])) {
                validate_amounts(side);
            }
        }
    }
}

fn validate_amounts((amounts, before): (Check, &Value)) {
    if before.as_object().into_iter().flatten().any(|(name, _)| !amounts.key(name).is_set()) {
        amounts.forbidden("a resource cannot be removed");
    }
    if amounts.entries().any(|(name, amount)| !["cpu", "memory"].contains(&name) && *amount.value != before[name]) {
        amounts.forbidden("only cpu and memory resources are mutable");
    }
}

fn copy_field(to: &mut Value, from: &Value, name: &str) {
    match (to.as_object_mut(), from.get(name)) {
        (Some(fields), Some(value)) => drop(fields.insert(name.into(), value.clone())),
        (Some(fields), None) => drop(fields.remove(name)),
        (None, _) => {}
    }
}
