//! StatefulSet.

use serde_json::{Value, json};
use skiff_model::names;

use super::json::{count, fill, items, items_mut, push};
use super::{Check, Column, Kind, Rules, Subresource, template};
use crate::validation;

const CHANGEABLE: [&str; 7] = [
    "replicas",
    "ordinals",
    "template",
    "updateStrategy",
    "revisionHistoryLimit",
    "persistentVolumeClaimRetentionPolicy",
    "minReadySeconds",
];

pub fn kind() -> Kind {
    let ready = Column::computed("Ready", |set, _| {
        format!("{}/{}", count(&set["status"]["readyReplicas"]), set["spec"]["replicas"]).into()
    });
    Kind {
        short_names: vec!["sts".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Scale, Subresource::Status],
        columns: [Column::name(), ready, Column::age()]
            .into_iter()
            .chain(template::containers().map(Column::wide))
            .collect(),
        rules: Rules {
            name: names::dns_label,
            defaults,
            validate,
            warnings,
            generation_counts: &["/spec"],
            validate_status: crate::validation::status::replicas,
            ..Rules::PLAIN
        },
        ..Kind::builtin("apps", "StatefulSet", "statefulsets")
    }
}

fn defaults(set: &mut Value) {
    template::defaults(set);
    let strategy = &mut set["spec"]["updateStrategy"];
    if strategy.get("type").is_none() {
        strategy["type"] = "RollingUpdate".into();
        fill(strategy, "rollingUpdate", json!({"partition": 0}));
    }
    for claim in items_mut(&mut set["spec"], "volumeClaimTemplates") {
        (claim["apiVersion"], claim["kind"]) = ("v1".into(), "PersistentVolumeClaim".into());
    }
}

fn validate(set: &Check, old: Option<&Value>) {
    // Each claim template is a volume that the containers may mount.
    let mut complete = set.value.clone();
    let claims = items(&set.value["spec"]["volumeClaimTemplates"]).iter();
    for name in claims.map(|claim| &claim["metadata"]["name"]).filter(|name| name.is_string()) {
        let pod = &mut complete["spec"]["template"]["spec"];
        if !items(&pod["volumes"]).iter().any(|volume| volume["name"] == *name) {
            push(pod, "volumes", json!({"name": name, "emptyDir": {}}));
        }
    }
    template::validate_long_running(&set.showing(&complete), old);

    let spec = set.at("spec");
    spec.at("serviceName").follows(names::dns_label);
    spec.at("ordinals").at("start").non_negative();
    let strategy = spec.at("updateStrategy");
    let rolling = strategy.at("rollingUpdate");
    rolling.at("partition").non_negative();
    if rolling.is_set() && strategy.at("type").text() == "OnDelete" {
        rolling.invalid("only allowed for updateStrategy 'RollingUpdate'");
    }
    for when in ["whenDeleted", "whenScaled"] {
        spec.at("persistentVolumeClaimRetentionPolicy").at(when).one_of(&["Retain", "Delete"]);
    }
    for claim in spec.at("volumeClaimTemplates").items() {
        claim.at("metadata").at("name").required();
        validation::claim_spec(&claim.at("spec"));
    }
    let fixed = |spec: &Value| {
        let mut fields = spec.as_object().cloned().unwrap_or_default();
        fields.retain(|name, _| !CHANGEABLE.contains(&name.as_str()));
        fields
    };
    if old.is_some_and(|old| fixed(&old["spec"]) != fixed(spec.value)) {
        let [others @ .., last] = CHANGEABLE.map(|name| format!("'{name}'"));
        let others = others.join(", ");
        spec.forbidden(format!("updates to statefulset spec for fields other than {others} and {last} are forbidden"));
    }
}

fn warnings(set: &Value) -> Vec<String> {
    let limit = set["spec"]["updateStrategy"]["rollingUpdate"].get("maxUnavailable");
    let ignored = "spec.updateStrategy.rollingUpdate.maxUnavailable: not supported by skiff: it has no effect";
    limit.map(|_| ignored.to_owned()).into_iter().chain(template::warnings(set)).collect()
}
