//! LimitRange: defaults and bounds for what each container, pod and claim in a namespace asks for.

use serde::Deserialize;
use serde_json::Value;
use skiff_model::Quantity;
use skiff_model::quota::{can_be_overcommitted, counted_by};

use crate::kinds::json::{fill, items_mut};
use crate::kinds::{Check, Column, Kind, Rules};
use crate::validation::resource_name;

const FIELDS: [&str; 5] = ["min", "defaultRequest", "default", "max", "maxLimitRequestRatio"];

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["limits".into()],
        columns: vec![Column::name(), Column::field("Created At", "/metadata/creationTimestamp", "")],
        rules: Rules { defaults, prepare, validate, put_creates: true, ..Rules::PLAIN },
        ..Kind::builtin("", "LimitRange", "limitranges")
    }
}

fn defaults(range: &mut Value) {
    for limit in items_mut(&mut range["spec"], "limits").iter_mut().filter(|limit| limit["type"] == "Container") {
        for (to, from) in [("default", "max"), ("defaultRequest", "default"), ("defaultRequest", "min")] {
            for (resource, amount) in limit.get(from).and_then(Value::as_object).cloned().unwrap_or_default() {
                fill(&mut limit[to], &resource, amount);
            }
        }
    }
}

/// The one kind that needs no name.
fn prepare(range: &mut Value, _: Option<&Value>) {
    let uid = range["metadata"]["uid"].clone();
    fill(&mut range["metadata"], "name", uid);
}

fn validate(range: &Check, _: Option<&Value>) {
    let spec = range.at("spec");
    spec.at("limits").unique_by("type");
    spec.at("limits").items().for_each(|limit| validate_limit(&limit));
}

fn validate_limit(limit: &Check) {
    let fields @ [min, request, default, max, ratio] = FIELDS.map(|field| limit.at(field));
    match limit.at("type").text() {
        "Pod" => (fields[1..3].iter().filter(|it| it.is_set()))
            .for_each(|it| it.forbidden("may not be specified when `type` is 'Pod'")),
        "PersistentVolumeClaim" if !min.key("storage").is_set() && !max.key("storage").is_set() => {
            limit.at("limits").missing("either minimum or maximum storage value is required, but neither was provided")
        }
        "Container" | "PersistentVolumeClaim" => {}
        other if other.contains('/') => limit.at("type").follows(skiff_model::names::qualified_name),
        _ => limit.at("type").invalid("must be a standard limit type or fully qualified"),
    }
    let is_for_pods = matches!(limit.at("type").text(), "Container" | "Pod");
    for (name, amount) in fields.iter().flat_map(Check::entries) {
        if is_for_pods || (name != "storage" && counted_by(name).is_none()) {
            amount.showing(&name.into()).follows(resource_name);
        }
    }

    let amount = |field: &Check, resource: &str| Quantity::deserialize(&field.value[resource]).ok();
    // The smaller, the larger, and which is blamed.
    let orders = [
        (("min", min), ("max", max), min),
        (("min", min), ("default request", request), request),
        (("default request", request), ("max", max), request),
        (("default request", request), ("default limit", default), request),
        (("min", min), ("default", default), default),
        (("default", default), ("max", max), default),
    ];
    for ((lesser, small), (greater, large), blamed) in orders {
        for (resource, _) in small.entries() {
            if let Some((small, large)) = amount(&small, resource).zip(amount(&large, resource)).filter(|(a, b)| a > b)
            {
                blamed.key(resource).invalid(format!("{lesser} value {small} is greater than {greater} value {large}"));
            }
        }
    }
    for (resource, field) in ratio.entries() {
        let [ratio, min, max] = [ratio, min, max].map(|it| amount(&it, resource).map(|it| it.milli() as f64 / 1000.0));
        if ratio < Some(1.0) {
            field.invalid(format!("ratio {} is less than 1", field.text()));
        }
        if let Some(widest) = max.zip(min).map(|(max, min)| max / min).filter(|widest| ratio > Some(*widest)) {
            field.invalid(format!("ratio {} is greater than max/min = {widest:.6}", field.text()));
        }
    }
    for (resource, field) in request.entries().filter(|(resource, _)| !can_be_overcommitted(resource)) {
        if let Some(limit) = amount(&default, resource).filter(|limit| Some(*limit) != amount(&request, resource)) {
            let request = field.text();
            field.invalid(format!("default value {limit} must equal to defaultRequest value {request} in {resource}"));
        }
    }
}
