//! A custom kind's own schema, as it is published.

use serde_json::{Value, json};

use super::{Definitions, Version};
use crate::{Struct, builtin};

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
/// Any kind's descriptions of `apiVersion`, `kind` and `metadata` will do.
const ANY_KIND: &str = "io.k8s.api.core.v1.ConfigMap";

impl Definitions {
    pub(super) fn of_json_schema(&mut self, json: &[u8]) -> Value {
        let mut schema: Value = serde_json::from_slice(json).unwrap_or_default();
        if self.version == Version::V2 && schema[KEEPS_UNKNOWN] == true {
            return json!({"type": "object"});
        }
        self.publish(&mut schema);
        self.add_envelope(&mut schema, &builtin(ANY_KIND));
        if self.version == Version::V2 {
            lower_to_v2(&mut schema);
        }
        schema
    }

    fn publish(&mut self, schema: &mut Value) {
        let Some(keywords) = schema.as_object_mut() else { return };
        for (keyword, inner) in keywords {
            match (keyword.as_str(), inner) {
                ("properties", Value::Object(all)) => {
                    all.values_mut().for_each(|property| self.publish(property));
                }
                ("items" | "additionalProperties", inner) => self.publish(inner),
                _ => {}
            }
        }
        let is_open = self.version == Version::V2 && schema[KEEPS_UNKNOWN] == true;
        if schema["x-kubernetes-embedded-resource"] == true && !is_open {
            self.add_envelope(schema, &builtin(ANY_KIND));
            let own = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let others = own.filter(|name| !["kind", "apiVersion"].contains(name));
            schema["required"] = others.chain(["kind", "apiVersion"]).collect();
        }
        if schema["x-kubernetes-int-or-string"] == true && schema.get("anyOf").is_none() {
            schema["anyOf"] = json!([{"type": "integer"}, {"type": "string"}]);
        }
    }

    fn add_envelope(&mut self, schema: &mut Value, like: &Struct) {
        for field in ["apiVersion", "kind", "metadata"].into_iter().filter_map(|name| like.field(name)) {
            let mut property = self.of_field(like, field);
            property.as_object_mut().map(|keywords| keywords.remove("default"));
            schema["properties"][&field.name] = property;
        }
    }
}

/// Leaves out what version 2 cannot say, so that a client which validates by it refuses no valid object.
fn lower_to_v2(schema: &mut Value) {
    let is_nullable = |schema: &Value| schema["nullable"] == true;
    let may_be_null = |name: &&Value| {
        is_nullable(&schema["properties"][name.as_str().unwrap_or_default()])
            || is_nullable(&schema["additionalProperties"])
    };
    let required: Vec<_> =
        schema["required"].as_array().into_iter().flatten().filter(|it| !may_be_null(it)).cloned().collect();
    let is_loose = is_nullable(schema) || schema[KEEPS_UNKNOWN] == true;
    let keeps_type = !is_nullable(schema) && schema["type"] != "object" && schema["type"] != "array";
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, inner| match keyword.as_str() {
        "allOf" | "anyOf" | "oneOf" | "not" | "nullable" | "default" | "required" => false,
        "type" => !is_loose || keeps_type,
        "items" | "properties" if is_loose => false,
        "properties" => {
            inner.as_object_mut().into_iter().flat_map(|all| all.values_mut()).for_each(lower_to_v2);
            true
        }
        "items" | "additionalProperties" => {
            lower_to_v2(inner);
            true
        }
        _ => true,
    });
    super::set_if_any(schema, "required", required.into());
}
