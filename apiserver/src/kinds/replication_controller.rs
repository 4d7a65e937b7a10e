//! ReplicationController: the ReplicaSet's elder, whose selector is a plain map, and may change.

use serde_json::Value;

use super::json::fill;
use super::{Check, Kind, Rules, replica_set, template};

pub fn kind() -> Kind {
    let Kind { categories, subresources, columns, selectable, rules, .. } = replica_set::kind();
    Kind {
        short_names: vec!["rc".into()],
        categories,
        subresources,
        columns,
        selectable,
        rules: Rules { defaults, validate, ..rules },
        ..Kind::builtin("", "ReplicationController", "replicationcontrollers")
    }
}

fn defaults(controller: &mut Value) {
    let Some(template) = controller["spec"].get("template") else { return };
    if let Some(labels) = template["metadata"].get("labels").cloned() {
        fill(&mut controller["spec"], "selector", labels.clone());
        fill(&mut controller["metadata"], "labels", labels);
    }
    template::defaults(controller);
}

fn validate(controller: &Check, _: Option<&Value>) {
    let spec = controller.at("spec");
    if !spec.at("template").required().is_set() {
        spec.at("selector").required();
        return;
    }
    let mut as_set = controller.value.clone();
    as_set["spec"]["selector"] = template::selector(controller.value);
    template::validate_long_running(&controller.showing(&as_set), None);
}
