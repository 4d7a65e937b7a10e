//! ControllerRevision: one past template of a DaemonSet.

use serde_json::Value;
use skiff_model::Timestamp;

use super::json::{items, or_none, text};
use super::{Check, Column, Kind, Rules};

pub fn kind() -> Kind {
    Kind {
        columns: vec![
            Column::name(),
            Column::computed("Controller", controller),
            Column::field("Revision", "/revision", 0),
            Column::age(),
        ],
        rules: Rules { validate, ..Rules::PLAIN },
        ..Kind::builtin("apps", "ControllerRevision", "controllerrevisions")
    }
}

fn validate(revision: &Check, old: Option<&Value>) {
    revision.at("revision").non_negative();
    revision.at("data").required().unchanged(old.map(|old| &old["data"]));
}

/// As in `daemonset.apps/logger`.
fn controller(revision: &Value, _: Timestamp) -> Value {
    let owner = items(&revision["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true);
    or_none(owner.map_or_else(String::new, |owner| {
        let group = text(&owner["apiVersion"]).split_once('/').map(|(group, _)| format!(".{group}"));
        format!("{}{}/{}", text(&owner["kind"]).to_lowercase(), group.unwrap_or_default(), text(&owner["name"]))
    }))
}
