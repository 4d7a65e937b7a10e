//! Rules for a definition's versions, each with its schema, subresources, columns and selectable fields.

use std::collections::HashSet;

use serde_json::Value;

use super::schema;
use crate::custom::json_path::JsonPath;
use crate::kinds::{Check, items};
use crate::validation::formats::dns_1035_label;

const COLUMN_TYPES: [&str; 5] = ["boolean", "date", "integer", "number", "string"];
const COLUMN_FORMATS: [&str; 8] = ["byte", "date", "date-time", "double", "float", "int32", "int64", "password"];
const MOST_SELECTABLE: usize = 8;
const LONGEST_WARNING: usize = 256;
const SIMPLE_PATH: &str = "must be a simple json path starting with .";

pub fn validate(spec: &Check) {
    let versions = spec.at("versions");
    let names: Value = versions.items().map(|version| version.value["name"].clone()).collect();
    if versions.items().filter(|version| version.value["storage"] == true).count() != 1 {
        versions.showing(&names).invalid("must have exactly one version marked as storage version");
    }
    if items(&names).iter().collect::<HashSet<_>>().len() < items(&names).len() {
        versions.showing(&names).invalid("must contain unique version names");
    }
    spec.at("version").showing(&names[0]).follows(dns_1035_label);
    for version in versions.items() {
        dns_1035_label(version.at("name").text()).into_iter().for_each(|why| version.at("name").invalid(why));
        version.at("schema").at("openAPIV3Schema").required();
        deprecation(&version.at("deprecationWarning"), version.value["deprecated"] == true);
    }
    let has_status = versions.items().any(|version| version.value["subresources"].get("status").is_some());
    each(spec, "schema", "validation", |it, _| schema::validate(&it.at("openAPIV3Schema"), has_status));
    each(spec, "subresources", "subresources", |it, _| scale(&it.at("scale")));
    each(spec, "additionalPrinterColumns", "additionalPrinterColumns", |it, _| it.items().for_each(|it| column(&it)));
    each(spec, "selectableFields", "selectableFields", selectable);
}

/// Checks a field of each version. If all have the same, Kubernetes reports it once, as the spec's `shared`.
fn each(spec: &Check, field: &str, shared: &str, rule: impl Fn(&Check, &Value)) {
    let versions = spec.at("versions");
    match items(versions.value) {
        [first, others @ ..] if others.iter().all(|other| other[field] == first[field]) => {
            rule(&spec.at(shared).showing(&first[field]), first);
        }
        _ => versions.items().for_each(|version| rule(&version.at(field), version.value)),
    }
}

fn deprecation(warning: &Check, is_deprecated: bool) {
    match warning.text() {
        _ if !warning.is_set() => {}
        _ if !is_deprecated => warning.invalid("can only be set for deprecated versions"),
        "" => warning.invalid("must not be an empty string"),
        text if text.len() > LONGEST_WARNING => {
            warning.invalid(format!("must be <= {LONGEST_WARNING} characters long"))
        }
        text if text.contains(char::is_control) => warning.invalid("must only contain printable UTF-8 characters"),
        _ => {}
    }
}

fn scale(scale: &Check) {
    let under = |path: &Check, parts: &[&str], description: &str| match path.text() {
        "" => {}
        text if !text.starts_with('.') || text.matches('.').count() > 32 => path.invalid(SIMPLE_PATH),
        text if parts.iter().any(|part| text.starts_with(part)) => {}
        _ => path.invalid(format!("should be a json path under {description}")),
    };
    if scale.is_set() {
        under(scale.at("specReplicasPath").required(), &[".spec."], ".spec");
        under(scale.at("statusReplicasPath").required(), &[".status."], ".status");
        under(&scale.at("labelSelectorPath"), &[".spec.", ".status."], "either .spec or .status");
    }
}

fn column(column: &Check) {
    column.at("name").required();
    let (kind, format, path) = (column.at("type"), column.at("format"), column.at("JSONPath"));
    match kind.text() {
        "" => kind.missing(format!("must be one of {}", COLUMN_TYPES.join(","))),
        name if !COLUMN_TYPES.contains(&name) => kind.invalid(format!("must be one of {}", COLUMN_TYPES.join(","))),
        _ => {}
    }
    if format.is_set() && !COLUMN_FORMATS.contains(&format.text()) {
        format.invalid(format!("must be one of {}", COLUMN_FORMATS.join(",")));
    }
    let path = path.showing(&column.value["jsonPath"]);
    path.required().follows(|path| crate::validation::broken([(path.starts_with('.'), SIMPLE_PATH)]));
}

fn selectable(fields: &Check, version: &Value) {
    let mut seen = HashSet::new();
    for field in fields.items() {
        let path = field.at("jsonPath");
        let found =
            JsonPath::parse(path.text()).and_then(|path| schema::at(&version["schema"]["openAPIV3Schema"], &path));
        match found.map(|schema| schema["type"].as_str()) {
            _ if path.required().text().is_empty() => {}
            _ if path.text().contains('[') => path.invalid("is an invalid path: array notation is not allowed"),
            None => path.invalid("is an invalid path: does not refer to a valid field"),
            _ if path.text().starts_with(".metadata") => path.invalid("must not point to fields in metadata"),
            Some(Some("string" | "boolean" | "integer")) if seen.insert(path.text().to_owned()) => {}
            Some(Some("string" | "boolean" | "integer")) => path.duplicate(),
            Some(_) => path.invalid("must point to a field of type string, boolean or integer. Enum string fields and strings with formats are allowed."),
        }
    }
    if seen.len() > MOST_SELECTABLE {
        fields.report(
            "FieldValueTooMany",
            "Too many",
            format!("{}: must have at most {MOST_SELECTABLE} items", seen.len()),
        );
    }
}
