//! Deployment.

use serde_json::Value;

use super::json::{count, fill, restore};
use super::{Check, Column, Kind, Rules, Subresource, template};
use crate::validation::update_limit;

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["deploy".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Scale, Subresource::Status],
        columns: template::columns([
            Column::name(),
            Column::computed("Ready", |it, _| {
                format!("{}/{}", count(&it["status"]["readyReplicas"]), it["spec"]["replicas"]).into()
            }),
            Column::field("Up-to-date", "/status/updatedReplicas", 0),
            Column::field("Available", "/status/availableReplicas", 0),
        ]),
        rules: Rules {
            defaults,
            validate,
            warnings: template::warnings,
            // Annotations are copied to the ReplicaSet, so the controller has work to do when they change.
            generation_counts: &["/spec", "/metadata/annotations"],
            confine_status: |new, old| restore(&mut new["metadata"], &old["metadata"], "labels"),
            validate_status: crate::validation::status::replicas,
            ..Rules::PLAIN
        },
        ..Kind::builtin("apps", "Deployment", "deployments")
    }
}

fn defaults(deployment: &mut Value) {
    template::defaults(deployment);
    let strategy = &mut deployment["spec"]["strategy"];
    if strategy["type"] == "RollingUpdate" {
        fill(strategy, "rollingUpdate", serde_json::json!({"maxSurge": "25%", "maxUnavailable": "25%"}));
    }
}

fn validate(deployment: &Check, old: Option<&Value>) {
    template::validate_long_running(deployment, old);
    let spec = deployment.at("spec");
    let strategy = spec.at("strategy");
    let rolling = strategy.at("rollingUpdate");
    if rolling.is_set() && strategy.at("type").text() == "Recreate" {
        rolling.forbidden("may not be specified when strategy `type` is 'Recreate'");
    }
    let (surge, unavailable) = (rolling.at("maxSurge"), rolling.at("maxUnavailable"));
    if (update_limit(&surge, i64::MAX), update_limit(&unavailable, 100)) == (Some(0), Some(0)) {
        unavailable.invalid("may not be 0 when `maxSurge` is 0");
    }
    if spec.at("progressDeadlineSeconds").count() <= spec.at("minReadySeconds").count() {
        spec.at("progressDeadlineSeconds").invalid("must be greater than minReadySeconds");
    }
}
