//! Rules for a custom kind's schema. Above all it must be structural: give every field's type, and give it outside
//! of `allOf`, `anyOf`, `oneOf` and `not`, so that pruning and defaults have one tree to follow.

mod content;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::custom::json_path::JsonPath;
use crate::kinds::{Check, items, text};
use crate::validation::{formats, pattern};

const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];
const UNSUPPORTED: [&str; 6] = ["$ref", "additionalItems", "definitions", "dependencies", "id", "patternProperties"];
const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
const EMBEDDED: &str = "x-kubernetes-embedded-resource";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const LIST_TYPE: &str = "x-kubernetes-list-type";
const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
const MAP_TYPE: &str = "x-kubernetes-map-type";
const RULES: &str = "x-kubernetes-validations";

/// What a schema inside a combination may not say, and how that is put.
const ONLY_OUTSIDE: [(&str, &str); 13] = [
    ("additionalProperties", "undefined"),
    ("default", "undefined"),
    ("description", "empty"),
    ("nullable", "false"),
    ("title", "empty"),
    ("type", "empty"),
    (EMBEDDED, "false"),
    (INT_OR_STRING, "false"),
    (KEEPS_UNKNOWN, "false"),
    (LIST_KEYS, "empty"),
    (LIST_TYPE, "undefined"),
    (MAP_TYPE, "undefined"),
    (RULES, "empty"),
];

/// Each stage may take the one before it for granted.
pub fn validate(schema: &Check, has_status: bool) {
    if schema.is_set() && schema.passes(|root| everywhere(root, &keywords)) {
        let is_structural = schema.passes(|schema| {
            root(schema, has_status);
            structural(schema, "at the root");
            everywhere(schema, &topology);
        });
        if is_structural {
            content::validate(schema);
        }
    }
}

/// The schema of the field that `path` names.
pub fn at<'a>(schema: &'a Value, path: &JsonPath) -> Option<&'a Value> {
    let part = |schema: &'a Value, name| schema["properties"].get(name).or(schema.get("additionalProperties"));
    path.fields()?.into_iter().try_fold(schema, part)
}

pub fn unknown_formats(definition: &Value) -> Vec<String> {
    let found = std::cell::RefCell::new(BTreeSet::new());
    let note = |schema: &Check| {
        let format = schema.at("format").text();
        if schema.value["type"] == "string" && !format.is_empty() && !formats::is_known(format) {
            found.borrow_mut().insert(format!("unrecognized format {format:?}"));
        }
    };
    for version in items(&definition["spec"]["versions"]) {
        _ = Check::run(&version["schema"]["openAPIV3Schema"], |schema| everywhere(schema, &note));
    }
    found.into_inner().into_iter().collect()
}

fn everywhere(schema: &Check, rule: &dyn Fn(&Check)) {
    rule(schema);
    parts(schema, |part, _| everywhere(part, rule));
    combined(schema, |inner| everywhere(inner, rule));
}

/// Visits the schemas of fields and items. A property's has a name.
fn parts(schema: &Check, mut visit: impl FnMut(&Check, Option<&str>)) {
    schema.at("properties").entries().for_each(|(name, property)| visit(&property, Some(name)));
    for inner in ["items", "additionalProperties"].map(|keyword| schema.at(keyword)) {
        if inner.value.is_object() {
            visit(&inner, None);
        }
    }
}

fn combined(schema: &Check, mut visit: impl FnMut(&Check)) {
    ["allOf", "anyOf", "oneOf"].into_iter().for_each(|keyword| schema.at(keyword).items().for_each(|it| visit(&it)));
    if schema.at("not").is_set() {
        visit(&schema.at("not"));
    }
}

fn keywords(schema: &Check) {
    schema.at("type").one_of(&TYPES);
    for (keyword, _) in schema.entries() {
        let it = schema.at(keyword);
        match keyword {
            "type" if it.text() == "null" => it.forbidden("type cannot be set to null, use nullable as an alternative"),
            "$schema" => schema.showing(it.value).invalid("OpenAPIV3Schema 'schema' is not supported"),
            "uniqueItems" => {
                it.forbidden("uniqueItems cannot be set to true since the runtime complexity becomes quadratic")
            }
            "items" if it.value.is_array() => it.forbidden("items must be a schema object and not an array"),
            "additionalProperties" if *it.value != true && schema.at("properties").is_set() => {
                it.forbidden("additionalProperties and properties are mutual exclusive");
            }
            KEEPS_UNKNOWN if *it.value == false => it.invalid("must be true or undefined"),
            _ if UNSUPPORTED.contains(&keyword) => it.forbidden(format!("{keyword} is not supported")),
            _ => {}
        }
    }
}

fn root(schema: &Check, has_status: bool) {
    if !matches!(schema.at("type").text(), "" | "object") {
        schema.at("type").invalid("must be object at the root");
    }
    if schema.at("nullable").is_set() {
        schema.at("nullable").forbidden("nullable cannot be true at the root");
    }
    if schema.at("additionalProperties").is_set() {
        schema.at("additionalProperties").forbidden("must not be used at the root");
    }
    // A status is validated apart from the rest, which these would tie it to.
    let tying = ["allOf", "anyOf", "oneOf", "not", "default", "minProperties", "maxProperties", "enum"];
    if let Some(keyword) = tying.into_iter().find(|keyword| has_status && schema.at(keyword).is_set()) {
        schema
            .showing(&keyword.into())
            .invalid("is not allowed at the root of the schema if the status subresource is enabled");
    }
    envelope(schema);
    let properties = schema.at("properties");
    let metadata = properties.key("metadata");
    let fields = metadata.at("properties");
    let says_more = metadata.entries().any(|(keyword, _)| !["type", "properties", "default"].contains(&keyword));
    if says_more || fields.entries().any(|(name, _)| !["name", "generateName"].contains(&name)) {
        metadata.forbidden(
            "must not specify anything other than name and generateName, but metadata is implicitly specified",
        );
    }
    let no_default = |schema: &Check| {
        if schema.at("default").is_set() {
            schema.at("default").forbidden("must not be set in top-level metadata");
        }
    };
    everywhere(&metadata, &no_default);
}

fn envelope(schema: &Check) {
    let properties = schema.at("properties");
    for (name, wanted) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        if properties.key(name).is_set() && properties.key(name).at("type").text() != wanted {
            properties.key(name).at("type").invalid(format!("must be {wanted}"));
        }
    }
}

/// `place` is as in `at the root`.
fn structural(schema: &Check, place: &str) {
    let (kind, has) = (schema.at("type"), |keyword| schema.value.get(keyword).is_some());
    if has(EMBEDDED) {
        has_type(schema, "object", &format!("if {EMBEDDED} is true"));
        envelope(schema);
        if !has(KEEPS_UNKNOWN) && !has("properties") {
            schema.at("properties").missing(format!("must not be empty if {EMBEDDED} is true without {KEEPS_UNKNOWN}"));
        }
        if has("additionalProperties") {
            schema.at("additionalProperties").forbidden(format!("must not be used if {EMBEDDED} is set"));
        }
    } else if !kind.is_set() && !has(INT_OR_STRING) && !has(KEEPS_UNKNOWN) {
        kind.missing(format!("must not be empty {place}"));
    }
    if kind.text() == "array" && !has("items") {
        schema.at("items").missing("must be specified");
    }
    for keyword in [KEEPS_UNKNOWN, EMBEDDED].into_iter().filter(|keyword| has(INT_OR_STRING) && has(keyword)) {
        schema.at(keyword).invalid(format!("must be false if {INT_OR_STRING} is true"));
    }
    compiles(&schema.at("pattern"));
    let place_of_parts =
        if kind.text() == "array" { "for specified array items" } else { "for specified object fields" };
    parts(schema, |part, _| structural(part, place_of_parts));

    // The one way in which a combination may give types, by itself or as the first of `allOf`.
    let int_or_string = json!([{"type": "integer"}, {"type": "string"}]);
    let spells_it = |schema: &Value| schema["anyOf"] == int_or_string;
    let is_excused = |inner: &Value| {
        let is_choice = spells_it(schema.value) && items(&int_or_string).contains(inner);
        is_choice || (spells_it(inner) && *inner == schema.value["allOf"][0])
    };
    combined(schema, |inner| {
        if !is_excused(inner.value) {
            only_constrains(inner);
        }
        if place == "at the root" {
            is_declared(inner, schema);
        }
    });
}

fn only_constrains(schema: &Check) {
    for (keyword, wanted) in ONLY_OUTSIDE.into_iter().filter(|(keyword, _)| schema.at(keyword).is_set()) {
        schema.at(keyword).forbidden(format!("must be {wanted} to be structural"));
    }
    if schema.value["properties"].get("metadata").is_some() {
        schema.at("properties").key("metadata").forbidden("must not be specified in a nested context");
    }
    compiles(&schema.at("pattern"));
    parts(schema, |part, _| only_constrains(part));
    combined(schema, only_constrains);
}

/// Whatever `inner`, in a combination, speaks of must be in the structure around it.
fn is_declared(inner: &Check, outer: &Check) {
    if !outer.is_set() {
        return outer.missing(format!("because it is defined in {}", inner.path()));
    }
    inner.at("properties").entries().for_each(|(name, it)| is_declared(&it, &outer.at("properties").key(name)));
    if inner.at("items").is_set() {
        is_declared(&inner.at("items"), &outer.at("items"));
    }
    combined(inner, |deeper| is_declared(deeper, outer));
}

fn compiles(source: &Check) {
    if let Some(Err(error)) = source.value.as_str().map(pattern::of_schema) {
        source.invalid(format!("must be a valid regular expression, but isn't: {error}"));
    }
}

fn has_type(schema: &Check, wanted: &str, when: &str) {
    match schema.at("type").text() {
        "" => schema.at("type").missing(format!("must be {wanted} {when}")),
        found if found != wanted => schema.at("type").invalid(format!("must be {wanted} {when}")),
        _ => {}
    }
}

/// How lists and maps merge.
fn topology(schema: &Check) {
    let (list_type, keys, item) = (schema.at(LIST_TYPE), schema.at(LIST_KEYS), schema.at("items"));
    list_type.one_of(&["atomic", "set", "map"]);
    schema.at(MAP_TYPE).one_of(&["atomic", "granular"]);
    for (keyword, wanted) in [(LIST_TYPE, "array"), (MAP_TYPE, "object")] {
        if schema.at(keyword).is_set() {
            has_type(schema, wanted, &format!("if {keyword} is specified"));
        }
    }
    let needs_map = format_args!("must be map if {LIST_KEYS} is non-empty");
    let in_set = format_args!("must be atomic as item of a list with {LIST_TYPE}=set");
    match (list_type.text(), item.at("type").text()) {
        ("map", _) => keyed(&keys, &item),
        ("", _) if keys.is_set() => list_type.missing(needs_map),
        _ if keys.is_set() => list_type.invalid(needs_map),
        ("set", "object") if item.at(MAP_TYPE).text() != "atomic" => item.at(MAP_TYPE).invalid(in_set),
        ("set", "array") if !matches!(item.at(LIST_TYPE).text(), "" | "atomic") => item.at(LIST_TYPE).invalid(in_set),
        _ => {}
    }
    if matches!(list_type.text(), "set" | "map") && item.at("nullable").is_set() {
        item.at("nullable").forbidden(format!("cannot be nullable when {LIST_TYPE} is {}", list_type.text()));
    }
}

fn keyed(keys: &Check, item: &Check) {
    if !keys.is_set() {
        keys.missing(format!("must not be empty if {LIST_TYPE} is map"));
    }
    if item.at("type").text() != "object" {
        return item.at("type").invalid(format!("must be object if parent array's {LIST_TYPE} is map"));
    }
    let (properties, mut seen) = (item.at("properties"), BTreeSet::new());
    for name in items(keys.value) {
        let key = properties.key(text(name));
        if !seen.insert(text(name)) {
            keys.invalid("must not contain duplicate entries");
        } else if !key.is_set() {
            keys.invalid("entries must all be names of item properties");
        } else if !key.at("default").is_set() && !items(&item.value["required"]).contains(name) {
            key.at("default").missing(format!(
                "this property is in {LIST_KEYS}, so it must have a default or be a required property"
            ));
        }
        if matches!(key.at("type").text(), "array" | "object") {
            key.at("type").invalid(format!("must be a scalar type if parent array's {LIST_TYPE} is map"));
        }
        if key.at("nullable").is_set() {
            key.at("nullable").forbidden(format!("this property is in {LIST_KEYS}, so it cannot be nullable"));
        }
    }
}
