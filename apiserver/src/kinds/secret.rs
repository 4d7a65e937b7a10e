//! Secret. No error here shows a value.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::config_map::{data_column, decoded_length, validate_data};
use super::{Check, Column, Kind, Rules, Selectable, remove, text};

pub fn kind() -> Kind {
    Kind {
        columns: vec![Column::name(), Column::field("Type", "/type", ""), data_column(), Column::age()],
        selectable: Selectable::metadata_and([Selectable::new("type")]),
        rules: Rules { defaults, validate, ..Rules::PLAIN },
        ..Kind::builtin("", "Secret", "secrets")
    }
}

/// `stringData` is a way to write `data`, and is never stored.
fn defaults(secret: &mut Value) {
    if let Some(Value::Object(entries)) = remove(secret, "stringData") {
        for (key, value) in entries {
            secret["data"][key] = BASE64_STANDARD.encode(text(&value)).into();
        }
    }
}

fn validate(secret: &Check, old: Option<&Value>) {
    validate_data(secret, old, &[("data", decoded_length)]);
    secret.at("type").unchanged(old.map(|old| &old["type"]));
    let data = secret.at("data");
    let needed: &[_] = match secret.at("type").text() {
        "kubernetes.io/tls" => &["tls.crt", "tls.key"],
        "kubernetes.io/ssh-auth" => &["ssh-privatekey"],
        "kubernetes.io/dockercfg" => &[".dockercfg"],
        "kubernetes.io/dockerconfigjson" => &[".dockerconfigjson"],
        "kubernetes.io/basic-auth" if !data.key("password").is_set() => &["username"],
        _ => &[],
    };
    for (key, entry) in needed.iter().map(|key| (key, data.key(key))) {
        let is_json =
            || BASE64_STANDARD.decode(entry.text()).is_ok_and(|json| serde_json::from_slice::<Value>(&json).is_ok());
        if !entry.is_set() {
            entry.missing("");
        } else if key.starts_with(".docker") && !is_json() {
            entry.showing(&"<secret contents redacted>".into()).invalid("must be JSON");
        }
    }
}
