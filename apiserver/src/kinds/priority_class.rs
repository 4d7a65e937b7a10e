//! PriorityClass: a name for a priority, which a pod takes when it is created.

use serde_json::{Value, json};
use skiff_store::{FieldTest, Selection};

use super::{Check, Column, Context, Deletion, Kind, Rules, count, fill, text};
use crate::ApiServer;

/// The classes that every cluster has, above any that a user can make.
pub const SYSTEM_CLASSES: [(&str, i64); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];
const HIGHEST_FOR_USERS: i64 = 1_000_000_000;
const COLLECTION: &str = "priorityclasses.scheduling.k8s.io";

pub fn kind() -> Kind {
    Kind {
        namespaced: false,
        short_names: vec!["pc".into()],
        columns: vec![
            Column::name(),
            Column::integer("Value", "/value"),
            Column::field("Global-Default", "/globalDefault", false),
            Column::age(),
            Column::field("PreemptionPolicy", "/preemptionPolicy", ""),
        ],
        rules: Rules {
            permit,
            validate,
            generation_counts: &["/value"],
            deletion: Deletion { never: &[SYSTEM_CLASSES[0].0, SYSTEM_CLASSES[1].0], ..Deletion::AT_ONCE },
            ..Rules::PLAIN
        },
        ..Kind::builtin("scheduling.k8s.io", "PriorityClass", "priorityclasses")
    }
}

fn permit(server: &Context, class: &Value, _: Option<&Value>) -> Result<(), String> {
    let is_rival =
        |other: &Value| class["globalDefault"] == true && other["metadata"]["name"] != class["metadata"]["name"];
    default_class(server).filter(is_rival).map_or(Ok(()), |other| {
        let name = text(&other["metadata"]["name"]);
        Err(format!("PriorityClass {name} is already marked as default. Only one default can exist"))
    })
}

fn validate(class: &Check, old: Option<&Value>) {
    let (metadata, value) = (class.at("metadata"), class.at("value"));
    let name = metadata.at("name");
    if !name.text().starts_with("system-") {
        if value.count() > HIGHEST_FOR_USERS {
            value.forbidden(format!("maximum allowed value of a user defined priority is {HIGHEST_FOR_USERS}"));
        }
    } else if !SYSTEM_CLASSES.contains(&(name.text(), value.count())) || class.at("globalDefault").is_set() {
        name.forbidden("priority class names with 'system-' prefix are reserved for system use only");
    }
    if old.is_some_and(|old| count(&old["value"]) != value.count()) {
        value.forbidden("may not be changed in an update.");
    }
    class.at("preemptionPolicy").unchanged(old.map(|old| &old["preemptionPolicy"]));
}

/// Copies the terms of a new pod's class into its `spec`. A pod cannot name its own.
pub fn give_priority(server: &ApiServer, spec: &mut Value) -> Result<(), String> {
    let class = match spec["priorityClassName"].as_str() {
        Some(name) => {
            server.look_up(COLLECTION, "", name).ok_or(format!("no PriorityClass with name {name} was found"))?
        }
        None => {
            default_class(server).unwrap_or_else(|| json!({"value": 0, "preemptionPolicy": "PreemptLowerPriority"}))
        }
    };
    class["metadata"].get("name").inspect(|&name| spec["priorityClassName"] = name.clone());
    for (field, given) in [("priority", &class["value"]), ("preemptionPolicy", &class["preemptionPolicy"])] {
        fill(spec, field, given.clone());
        if spec[field] != *given {
            return Err(format!(
                "spec.{field} is {}, but it must be left to the PriorityClass, which gives {given}",
                spec[field]
            ));
        }
    }
    Ok(())
}

/// If a race has left two, the lower.
fn default_class(server: &ApiServer) -> Option<Value> {
    let is_default = FieldTest { pointer: "/globalDefault".into(), unset: "false", value: "true".into(), equal: true };
    let selection = Selection { collection: COLLECTION.into(), fields: vec![is_default], ..Selection::default() };
    let defaults = server.store.list(&selection, None, None).ok()?.objects.into_iter();
    defaults.filter_map(|class| class.decode::<Value>().ok()).min_by_key(|it| count(&it["value"]))
}
