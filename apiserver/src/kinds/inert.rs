//! The kinds that are stored and validated, though nothing in skiff acts on them. Whoever makes one is told so.

mod addresses;
mod csi;
mod devices;

use serde_json::Value;

use super::{Check, Column, Kind, Rules, text};

pub fn kinds() -> Vec<Kind> {
    let component_status = Kind {
        namespaced: false,
        short_names: vec!["cs".into()],
        verbs: &["get", "list"],
        columns: ["Status", "Message", "Error"].into_iter().fold(vec![Column::name()], |mut all, name| {
            all.push(Column::field(name, "/conditions", ""));
            all
        }),
        ..Kind::builtin("", "ComponentStatus", "componentstatuses")
    };
    [component_status].into_iter().chain(addresses::kinds()).chain(devices::kinds()).chain(csi::kinds()).collect()
}

/// Cluster-wide, with `columns` between its name and its age.
fn kind<const N: usize>(
    group: &str,
    name: &str,
    plural: &str,
    columns: [Column; N],
    validate: fn(&Check, Option<&Value>),
) -> Kind {
    let warnings = |object: &Value| vec![format!("{}: stored, but nothing in skiff acts on it", text(&object["kind"]))];
    Kind {
        namespaced: false,
        columns: [Column::name()].into_iter().chain(columns).chain([Column::age()]).collect(),
        rules: Rules { validate, warnings, ..Rules::PLAIN },
        ..Kind::builtin(group, name, plural)
    }
}

fn joined(list: &Value, unset: &str) -> Value {
    let words: Vec<_> = super::items(list).iter().map(|item| text(item.get("audience").unwrap_or(item))).collect();
    if words.is_empty() { unset.into() } else { words.join(",").into() }
}

/// The name of a CSI or device driver, in which case does not matter.
fn driver_name(name: &Check) {
    name.required().at_most_bytes(63);
    name.follows(|name| skiff_model::names::dns_subdomain(&name.to_lowercase()));
}

fn unchanged(object: &Check, old: Option<&Value>, field: &str) {
    object.at(field).unchanged(old.map(|old| &old[field]));
}
