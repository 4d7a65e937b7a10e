//! Schemas as OpenAPI definitions, which `kubectl explain` reads and `kubectl apply` computes patches by.

mod custom;
mod descriptions;
mod gnostic;

use descriptions::Descriptions;
pub use gnostic::v2_to_protobuf;
use serde_json::{Map, Value, json};

use crate::table::{Presence, Topology};
use crate::{Field, NAMED_SCALARS, Shape, Struct};

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    V2,
    V3,
}

/// The definitions of one document, gathered as its paths refer to them.
pub struct Definitions {
    version: Version,
    descriptions: Descriptions,
    pub by_name: Map<String, Value>,
}

impl Definitions {
    pub fn new(version: Version) -> Definitions {
        Definitions { version, descriptions: Descriptions::load(), by_name: Map::new() }
    }

    /// Defines `schema` as that of a kind, and returns a reference to it.
    pub fn kind(&mut self, schema: &Struct, group: &str, version: &str, kind: &str) -> Value {
        let reference = self.of_struct(schema);
        let identity = json!([{"group": group, "version": version, "kind": kind}]);
        self.by_name[&schema.name]["x-kubernetes-group-version-kind"] = identity;
        reference
    }

    /// Defines `schema` and all that it contains, and returns a reference to it.
    pub fn of_struct(&mut self, schema: &Struct) -> Value {
        self.define(&schema.name, |this| {
            if let Some(custom) = &schema.json_schema {
                return this.of_json_schema(&custom.json);
            }
            let properties: Value =
                schema.fields.iter().map(|field| (&field.name, this.of_field(schema, field))).collect();
            let required: Vec<_> =
                schema.fields.iter().filter(|field| field.facts.required).map(|field| &field.name).collect();
            let mut definition = json!({"type": "object", "properties": properties});
            set_if_any(&mut definition, "required", json!(required));
            set_if_any(&mut definition, "x-kubernetes-map-type", json!(schema.atomic.then_some(Topology::Atomic)));
            definition
        })
    }

    fn of_field(&mut self, owner: &Struct, Field { name, shape, facts }: &Field) -> Value {
        let mut schema = self.of_shape(shape);
        if self.version == Version::V3 {
            // Version 3 ignores whatever stands beside a reference.
            if schema.get("$ref").is_some() {
                schema = json!({"allOf": [schema]});
            }
            let zero = (facts.presence == Presence::Always).then(|| shape.zero());
            let is_key_like = matches!(shape, Shape::String | Shape::Int32 | Shape::Int64 | Shape::Bool);
            set_if_any(&mut schema, "default", json!(facts.default.clone().filter(|_| is_key_like).or(zero)));
        }
        let topology = if matches!(shape, Shape::List(_)) { "x-kubernetes-list-type" } else { "x-kubernetes-map-type" };
        set_if_any(&mut schema, topology, json!(facts.topology));
        set_if_any(&mut schema, "x-kubernetes-list-map-keys", json!(facts.keys));
        set_if_any(&mut schema, "x-kubernetes-patch-merge-key", json!(facts.merge_key));
        set_if_any(
            &mut schema,
            "x-kubernetes-patch-strategy",
            json!(Some(&facts.patch_strategy).filter(|s| !s.is_empty())),
        );
        set_if_any(&mut schema, "enum", json!(facts.choices));
        set_if_any(&mut schema, "description", self.descriptions.of_field(&owner.name, name));
        schema
    }

    fn of_shape(&mut self, shape: &Shape) -> Value {
        let either = |other| json!([{"type": "string"}, {"type": other}]);
        let schema = match (shape, self.version) {
            (Shape::Struct(schema), _) => return self.of_struct(schema),
            (Shape::Recursive(name), _) => return self.reference(name),
            (Shape::Either(choices), _) => return self.define(&choices.name, |_| json!({})),
            (Shape::Any, _) => json!({}),
            (Shape::Double, _) => json!({"type": "number", "format": "double"}),
            (Shape::List(item), _) => json!({"type": "array", "items": self.of_shape(item)}),
            (Shape::Map(value), _) => json!({"type": "object", "additionalProperties": self.of_shape(value)}),
            (Shape::String, _) | (Shape::Quantity, Version::V2) => json!({"type": "string"}),
            (Shape::Bool, _) => json!({"type": "boolean"}),
            (Shape::Int32, _) => json!({"type": "integer", "format": "int32"}),
            (Shape::Int64, _) => json!({"type": "integer", "format": "int64"}),
            (Shape::Bytes, _) => json!({"type": "string", "format": "byte"}),
            (Shape::Time | Shape::MicroTime, _) => json!({"type": "string", "format": "date-time"}),
            (Shape::Quantity, Version::V3) => json!({"oneOf": either("number")}),
            (Shape::IntOrString, Version::V2) => json!({"type": "string", "format": "int-or-string"}),
            (Shape::IntOrString, Version::V3) => json!({"oneOf": either("integer"), "format": "int-or-string"}),
            (Shape::Raw | Shape::FieldsV1, _) => json!({"type": "object"}),
        };
        let is_it = |(_, named): &(_, Shape)| std::mem::discriminant(named) == std::mem::discriminant(shape);
        match NAMED_SCALARS.into_iter().find(is_it) {
            Some((name, _)) => self.define(name, |_| schema),
            None => schema,
        }
    }

    fn define(&mut self, name: &str, build: impl FnOnce(&mut Self) -> Value) -> Value {
        if !self.by_name.contains_key(name) {
            let mut definition = build(self);
            set_if_any(&mut definition, "description", self.descriptions.of_type(name));
            self.by_name.insert(name.into(), definition);
        }
        self.reference(name)
    }

    fn reference(&self, name: &str) -> Value {
        let section = if self.version == Version::V2 { "definitions" } else { "components/schemas" };
        json!({"$ref": format!("#/{section}/{name}")})
    }
}

fn set_if_any(schema: &mut Value, key: &str, value: Value) {
    if !value.is_null() && value != json!([]) {
        schema[key] = value;
    }
}
