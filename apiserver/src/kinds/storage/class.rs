//! StorageClass: who makes volumes for a claim, when, and what becomes of them.

use serde_json::Value;
use skiff_model::names;
use skiff_model::storage::{DEFAULT_CLASS, NODE_FOLDER};

use super::unsupported;
use crate::kinds::{Check, Column, Deletion, Kind, Rules, text};

pub fn kind() -> Kind {
    Kind {
        namespaced: false,
        short_names: vec!["sc".into()],
        columns: vec![
            Column::name_with(|class, _| {
                let is_default = class["metadata"]["annotations"][DEFAULT_CLASS] == "true";
                [text(&class["metadata"]["name"]), if is_default { " (default)" } else { "" }].concat().into()
            }),
            Column::field("Provisioner", "/provisioner", ""),
            Column::field("ReclaimPolicy", "/reclaimPolicy", "Delete"),
            Column::field("VolumeBindingMode", "/volumeBindingMode", "Immediate"),
            Column::field("AllowVolumeExpansion", "/allowVolumeExpansion", false),
            Column::age(),
        ],
        rules: Rules {
            validate,
            warnings,
            deletion: Deletion { shows_object: true, ..Deletion::AT_ONCE },
            ..Rules::PLAIN
        },
        ..Kind::builtin("storage.k8s.io", "StorageClass", "storageclasses")
    }
}

fn validate(class: &Check, old: Option<&Value>) {
    class.at("provisioner").required().follows(|name| names::qualified_name(&name.to_lowercase()));
    class.at("reclaimPolicy").one_of(&["Delete", "Retain"]);
    if class.value["parameters"].get("").is_some() {
        class.at("parameters").showing(&"".into()).invalid("field can not be empty.");
    }
    for topology in class.at("allowedTopologies").items() {
        for label in topology.at("matchLabelExpressions").items() {
            label.at("values").required();
            label.at("key").required().follows(names::qualified_name);
        }
    }

    let Some(old) = old else { return };
    for field in ["parameters", "provisioner", "reclaimPolicy"] {
        if class.value[field] != old[field] {
            class.at(field).forbidden(format!("updates to {field} are forbidden."));
        }
    }
    class.at("volumeBindingMode").unchanged(Some(&old["volumeBindingMode"]));
}

fn warnings(class: &Value) -> Vec<String> {
    let mut warnings = unsupported(class, "", &[("allowVolumeExpansion", "no claim can be resized")]);
    if class["provisioner"] == NODE_FOLDER {
        warnings.extend(unsupported(class, "", &["mountOptions", "parameters"].map(|it| (it, "it has no effect"))));
        if class["volumeBindingMode"] == "Immediate" {
            warnings.push(format!("volumeBindingMode: {NODE_FOLDER} makes volumes only with WaitForFirstConsumer"));
        }
    }
    warnings
}
