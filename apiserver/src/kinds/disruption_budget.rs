//! PodDisruptionBudget: how many of a group of pods evictions must leave.

use serde_json::Value;

use super::{Check, Column, Kind, Rules, Subresource};
use crate::validation::{label_selector, update_limit};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["pdb".into()],
        subresources: vec![Subresource::Status],
        columns: vec![
            Column::name(),
            Column::computed("Min Available", |budget, _| bound_cell(&budget["spec"]["minAvailable"])),
            Column::computed("Max Unavailable", |budget, _| bound_cell(&budget["spec"]["maxUnavailable"])),
            Column::integer("Allowed Disruptions", "/status/disruptionsAllowed"),
            Column::age(),
        ],
        rules: Rules {
            validate,
            generation_counts: &["/spec"],
            put_needs_version: true,
            validate_status: crate::validation::status::full_conditions,
            name: crate::validation::path_segment,
            ..Rules::PLAIN
        },
        ..Kind::builtin("policy", "PodDisruptionBudget", "poddisruptionbudgets")
    }
}

fn bound_cell(bound: &Value) -> Value {
    match bound {
        Value::Null => "N/A".into(),
        Value::Number(pods) => pods.to_string().into(),
        percentage => percentage.clone(),
    }
}

fn validate(budget: &Check, _: Option<&Value>) {
    let spec = budget.at("spec");
    let bounds = [spec.at("minAvailable"), spec.at("maxUnavailable")];
    if bounds.iter().all(Check::is_set) {
        spec.invalid("minAvailable and maxUnavailable cannot be both set");
    }
    for bound in &bounds {
        update_limit(bound, 100);
    }
    label_selector(&spec.at("selector"));
}
