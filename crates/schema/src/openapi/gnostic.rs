//! OpenAPI v2 as protobuf, which is how client-go asks for it. The field numbers are those of gnostic's `openapi.v2`.

use serde_json::Value;

use crate::protobuf::wire::Writer;

/// Encodes the parts of OpenAPI v2 that our documents use.
pub fn v2_to_protobuf(document: &Value) -> Vec<u8> {
    let mut out = Writer::default();
    texts(&mut out, document, &[("swagger", 1)]);
    out.message(2, |out| texts(out, &document["info"], &[("title", 1), ("version", 2)]));
    out.message(8, |out| named(out, 2, &document["paths"], path_item));
    out.message(9, |out| named(out, 1, &document["definitions"], schema));
    out.0
}

fn path_item(out: &mut Writer, item: &Value) {
    for (method, tag) in [("get", 2), ("put", 3), ("post", 4), ("delete", 5), ("patch", 8)] {
        optional(out, &[tag], item.get(method), operation);
    }
    each(&item["parameters"]).for_each(|one| out.nested(&[9, 1], |out| parameter(out, one)));
}

fn operation(out: &mut Writer, operation: &Value) {
    texts(out, operation, &[("tags", 1), ("description", 3), ("operationId", 5), ("produces", 6), ("consumes", 7)]);
    each(&operation["parameters"]).for_each(|one| out.nested(&[8, 1], |out| parameter(out, one)));
    let response = |out: &mut Writer, response: &Value| {
        out.message(1, |out| {
            texts(out, response, &[("description", 1)]);
            optional(out, &[2, 1], response.get("schema"), schema);
        });
    };
    out.message(9, |out| named(out, 1, &operation["responses"], response));
    extensions(out, 13, operation);
}

fn parameter(out: &mut Writer, parameter: &Value) {
    let (within, required, fields): (&[u32], _, &[_]) = match parameter["in"].as_str() {
        Some("body") => (&[1], 4, &[("name", 2), ("in", 3)]),
        Some("path") => (&[2, 4], 1, &[("in", 2), ("name", 4), ("type", 5)]),
        _ => (&[2, 3], 1, &[("in", 2), ("name", 4), ("type", 6)]),
    };
    out.nested(within, |out| {
        out.number(required, (parameter["required"] == true).into());
        texts(out, parameter, fields);
        optional(out, &[5], parameter.get("schema"), schema);
    });
}

fn schema(out: &mut Writer, json: &Value) {
    texts(out, json, &[("$ref", 1), ("format", 2), ("description", 4), ("required", 19)]);
    each(&json["enum"]).for_each(|choice| out.message(20, |out| any(out, choice)));
    optional(out, &[21, 1], json.get("additionalProperties"), schema);
    optional(out, &[22], json.get("type"), |out, _| texts(out, json, &[("type", 1)]));
    optional(out, &[23, 1], json.get("items"), schema);
    optional(out, &[25], json.get("properties"), |out, properties| named(out, 1, properties, schema));
    extensions(out, 31, json);
}

fn extensions(out: &mut Writer, tag: u32, json: &Value) {
    let extensions = json.as_object().into_iter().flatten().filter(|(key, _)| key.starts_with("x-"));
    named(out, tag, &extensions.map(|(key, value)| (key, value.clone())).collect(), any);
}

/// Any value travels as YAML, and JSON is YAML.
fn any(out: &mut Writer, value: &Value) {
    out.bytes(2, value.to_string());
}

/// A map travels as a list of pairs.
fn named(out: &mut Writer, tag: u32, map: &Value, write: impl Fn(&mut Writer, &Value)) {
    for (name, value) in map.as_object().into_iter().flatten() {
        out.message(tag, |out| {
            out.bytes(1, name);
            out.message(2, |out| write(out, value));
        });
    }
}

fn optional(out: &mut Writer, within: &[u32], value: Option<&Value>, write: impl FnOnce(&mut Writer, &Value)) {
    if let Some(value) = value {
        out.nested(within, |out| write(out, value));
    }
}

/// Writes fields that are a string or a list of strings.
fn texts(out: &mut Writer, json: &Value, fields: &[(&str, u32)]) {
    for &(name, tag) in fields {
        each(&json[name]).chain([&json[name]]).filter_map(Value::as_str).for_each(|text| out.bytes(tag, text));
    }
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
