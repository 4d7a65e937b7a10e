//! ConfigMap, and the rules that it shares with Secret.

use serde_json::Value;

use super::{Check, Column, Kind, Rules, text};
use crate::validation::config_key;

const LARGEST: usize = 1 << 20;

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["cm".into()],
        columns: vec![Column::name(), data_column(), Column::age()],
        rules: Rules { validate, ..Rules::PLAIN },
        ..Kind::builtin("", "ConfigMap", "configmaps")
    }
}

fn validate(map: &Check, old: Option<&Value>) {
    validate_data(map, old, &[("data", str::len), ("binaryData", decoded_length)]);
    for (key, entry) in map.at("data").entries().filter(|(key, _)| map.value["binaryData"].get(key).is_some()) {
        entry.showing(&key.into()).invalid("duplicate of key present in binaryData");
    }
}

pub fn data_column() -> Column {
    Column::computed("Data", |object, _| {
        ["data", "binaryData"]
            .iter()
            .filter_map(|field| object[field].as_object())
            .map(|map| map.len())
            .sum::<usize>()
            .into()
    })
}

/// How many bytes a value stands for.
type Size = fn(&str) -> usize;

pub fn validate_data(object: &Check, old: Option<&Value>, fields: &[(&str, Size)]) {
    let mut total = 0;
    for (field, size) in fields {
        for (key, entry) in object.at(field).entries() {
            entry.key_follows(key, config_key);
            total += size(text(entry.value));
        }
    }
    if total > LARGEST {
        object.at("data").too_long(LARGEST);
    }
    if let Some(old) = old.filter(|old| old["immutable"] == true) {
        for field in ["immutable", "data", "binaryData"].into_iter().filter(|field| object.value[field] != old[field]) {
            object.at(field).forbidden("field is immutable when `immutable` is set");
        }
    }
}

pub fn decoded_length(base64: &str) -> usize {
    base64.trim_end_matches('=').len() * 3 / 4
}
