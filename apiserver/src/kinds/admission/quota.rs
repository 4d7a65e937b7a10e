//! ResourceQuota: bounds on what all the objects of a namespace take together.

use serde::Deserialize;
use serde_json::Value;
use skiff_model::quota::{CLAIMS, PODS, counted_by};
use skiff_model::{Quantity, names};

use crate::kinds::{Check, Column, Deletion, Kind, Rules, Subresource, items, text};

/// Those that a pod is in or not. The others have the name of a class as their value.
const PLAIN_SCOPES: [&str; 5] =
    ["BestEffort", "NotBestEffort", "Terminating", "NotTerminating", "CrossNamespacePodAffinity"];

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["quota".into()],
        subresources: vec![Subresource::Status],
        columns: vec![
            Column::name(),
            Column::computed("Request", |quota, _| usage_cell(quota, |name| !name.starts_with("limits."))),
            Column::computed("Limit", |quota, _| usage_cell(quota, |name| name.starts_with("limits."))),
            Column::age(),
        ],
        rules: Rules {
            validate,
            validate_status: |quota, _| {
                ["hard", "used"].iter().for_each(|field| validate_amounts(&quota.at("status").at(field)))
            },
            warnings,
            deletion: Deletion { shows_object: true, ..Deletion::AT_ONCE },
            ..Rules::PLAIN
        },
        ..Kind::builtin("", "ResourceQuota", "resourcequotas")
    }
}

fn usage_cell(quota: &Value, is_shown: fn(&str) -> bool) -> Value {
    let status = &quota["status"];
    let bounds = status["hard"].as_object().into_iter().flatten().filter(|(name, _)| is_shown(name));
    let used = |name: &str| status["used"][name].as_str().unwrap_or("0");
    bounds.map(|(name, hard)| format!("{name}: {}/{}", used(name), text(hard))).collect::<Vec<_>>().join(", ").into()
}

fn validate(quota: &Check, old: Option<&Value>) {
    let spec = quota.at("spec");
    let (hard, scopes, selector) = (spec.at("hard"), spec.at("scopes"), spec.at("scopeSelector"));
    validate_amounts(&hard);
    scopes.unchanged(old.map(|old| &old["spec"]["scopes"]));
    validate_scopes(&scopes, items(scopes.value).iter().map(text).collect(), &hard);

    let requirements = selector.at("matchExpressions");
    validate_scopes(&requirements, items(requirements.value).iter().map(|it| text(&it["scopeName"])).collect(), &hard);
    for requirement in items(requirements.value).iter().map(|requirement| requirements.showing(requirement)) {
        let (operator, values) = (requirement.at("operator"), requirement.at("values"));
        let scope = requirement.at("scopeName").text();
        if PLAIN_SCOPES.contains(&scope) && operator.text() != "Exists" {
            operator.invalid(format!("must be 'Exists' when scope is {scope}"));
        }
        match (operator.required().text(), values.is_set()) {
            ("In" | "NotIn", false) => {
                values.missing("must be at least one value when `operator` is 'In' or 'NotIn' for scope selector")
            }
            ("Exists" | "DoesNotExist", true) => {
                values.invalid("must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector")
            }
            _ => {}
        }
    }
}

fn validate_amounts(amounts: &Check) {
    for (name, amount) in amounts.entries() {
        let key = name.into();
        amount.key_follows(name, names::qualified_name);
        if !name.contains('/') && counted_by(name).is_none() {
            amount.showing(&key).invalid("must be a standard resource for quota");
        }
        let quantity = Quantity::deserialize(amount.value).unwrap_or_default();
        if quantity.is_negative() {
            amount.invalid("must be greater than or equal to 0");
        }
        let is_extended = name.contains('/') && !name.contains("kubernetes.io/") && !name.starts_with("requests.");
        let is_count = counted_by(name) == Some(name) || name.starts_with("services.") || is_extended;
        if is_count && quantity.milli() % 1000 != 0 {
            amount.invalid("must be an integer");
        }
    }
}

fn validate_scopes(field: &Check, scopes: Vec<&str>, hard: &Check) {
    let can_bound = |scope: &str, name: &str| match scope {
        "BestEffort" => name == PODS,
        "VolumeAttributesClass" => counted_by(name) == Some(CLAIMS),
        _ => name == PODS || name.ends_with("cpu") || name.ends_with("memory"),
    };
    let is_standard = |name: &str| !name.contains('/') && counted_by(name).is_some();
    if scopes.iter().any(|scope| hard.entries().any(|(name, _)| is_standard(name) && !can_bound(scope, name))) {
        field.invalid("unsupported scope applied to resource");
    }
    if scopes.iter().any(|it| !PLAIN_SCOPES.contains(it) && !["PriorityClass", "VolumeAttributesClass"].contains(it)) {
        field.invalid("unsupported scope");
    }
    if scopes.iter().any(|scope| scope.strip_prefix("Not").is_some_and(|opposite| scopes.contains(&opposite))) {
        field.invalid("conflicting scopes");
    }
}

fn warnings(quota: &Value) -> Vec<String> {
    let names = quota["spec"]["hard"].as_object().into_iter().flat_map(|hard| hard.keys());
    let idle = names.filter(|name| counted_by(name).is_none());
    idle.map(|name| format!("spec.hard[{name}]: nothing counts against this name, so it has no effect")).collect()
}
