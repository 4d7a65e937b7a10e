//! DaemonSet.

use serde_json::{Value, json};

use super::json::fill;
use super::{Check, Column, Kind, Rules, Subresource, template};
use crate::validation::update_limit;

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["ds".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Status],
        columns: template::columns([
            Column::name(),
            Column::integer("Desired", "/status/desiredNumberScheduled"),
            Column::integer("Current", "/status/currentNumberScheduled"),
            Column::integer("Ready", "/status/numberReady"),
            Column::integer("Up-to-date", "/status/updatedNumberScheduled"),
            Column::integer("Available", "/status/numberAvailable"),
            Column::computed("Node Selector", |set, _| {
                template::labels_cell(&set["spec"]["template"]["spec"]["nodeSelector"])
            }),
        ]),
        rules: Rules {
            defaults,
            validate,
            warnings: template::warnings,
            generation_counts: &["/spec"],
            ..Rules::PLAIN
        },
        ..Kind::builtin("apps", "DaemonSet", "daemonsets")
    }
}

fn defaults(set: &mut Value) {
    template::defaults(set);
    let strategy = &mut set["spec"]["updateStrategy"];
    if strategy["type"] == "RollingUpdate" {
        fill(strategy, "rollingUpdate", json!({"maxSurge": 0, "maxUnavailable": 1}));
    }
}

fn validate(set: &Check, old: Option<&Value>) {
    template::validate_long_running(set, old);
    let spec = set.at("spec");
    let strategy = spec.at("updateStrategy");
    let rolling = strategy.at("rollingUpdate");
    let (surge, unavailable) = (rolling.at("maxSurge"), rolling.at("maxUnavailable"));
    match (update_limit(&surge, 100), update_limit(&unavailable, 100)) {
        _ if strategy.at("type").text() != "RollingUpdate" => {}
        (Some(0), Some(0)) => unavailable.missing("cannot be 0 when maxSurge is 0"),
        (Some(1..), Some(1..)) => surge.invalid("may not be set when maxUnavailable is non-zero"),
        _ => {}
    }
}
