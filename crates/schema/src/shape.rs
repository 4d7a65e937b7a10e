//! What a schema is: a tree of shapes, which everything else in this crate walks beside a JSON value.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};

use crate::JsonSchema;
use crate::table::{Facts, Presence, builtin};

#[derive(Clone, Debug)]
pub enum Shape {
    String,
    Bool,
    Int32,
    Int64,
    Double,
    /// Base64 in JSON.
    Bytes,
    Time,
    MicroTime,
    Quantity,
    IntOrString,
    /// An object of any kind, kept as it is.
    Raw,
    /// Any JSON.
    Any,
    /// The set of fields that a manager owns.
    FieldsV1,
    List(Box<Shape>),
    Map(Box<Shape>),
    Struct(Arc<Struct>),
    /// In JSON the value of one of these fields, and in protobuf a message with that field.
    Either(Arc<Struct>),
    /// A struct that contains this place, by its name in the table.
    Recursive(Arc<str>),
}

/// The scalars that Kubernetes defines as types of their own, by their names in OpenAPI.
pub const NAMED_SCALARS: [(&str, Shape); 7] = [
    ("io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.JSON", Shape::Any),
    ("io.k8s.apimachinery.pkg.apis.meta.v1.Time", Shape::Time),
    ("io.k8s.apimachinery.pkg.apis.meta.v1.MicroTime", Shape::MicroTime),
    ("io.k8s.apimachinery.pkg.api.resource.Quantity", Shape::Quantity),
    ("io.k8s.apimachinery.pkg.util.intstr.IntOrString", Shape::IntOrString),
    ("io.k8s.apimachinery.pkg.runtime.RawExtension", Shape::Raw),
    ("io.k8s.apimachinery.pkg.apis.meta.v1.FieldsV1", Shape::FieldsV1),
];

impl Shape {
    /// The scalar that the table spells so.
    pub fn scalar(spelled: &str) -> Option<Shape> {
        match spelled {
            "string" => Some(Shape::String),
            "boolean" => Some(Shape::Bool),
            "int32" => Some(Shape::Int32),
            "int64" => Some(Shape::Int64),
            "double" => Some(Shape::Double),
            "byte" => Some(Shape::Bytes),
            _ => NAMED_SCALARS.into_iter().find(|(name, _)| *name == spelled).map(|(_, shape)| shape),
        }
    }

    pub fn zero(&self) -> Value {
        match self {
            Shape::String | Shape::Bytes => json!(""),
            Shape::Bool => json!(false),
            Shape::Int32 | Shape::Int64 | Shape::IntOrString => json!(0),
            Shape::Quantity => json!("0"),
            Shape::Struct(_) => json!({}),
            _ => Value::Null,
        }
    }

    /// Whether this, of the shapes in a [`Shape::Either`], is the one for `value`.
    pub(crate) fn holds(&self, value: &Value) -> bool {
        match self {
            Shape::List(_) => value.is_array(),
            Shape::Bool => value.is_boolean(),
            _ => value.is_object(),
        }
    }
}

#[derive(Debug)]
pub struct Struct {
    /// As in OpenAPI.
    pub name: String,
    /// Whether a manager owns it whole or not at all.
    pub atomic: bool,
    /// Sorted by name.
    pub fields: Vec<Field>,
    /// Set for a custom kind. It takes the place of `fields`, which then has only those of every kind.
    pub json_schema: Option<JsonSchema>,
    /// The fields that are written even if not set.
    pub(crate) filled: Vec<usize>,
    /// Of each field's name. Every walk looks up every name, and numbers are quicker to search than text.
    sketches: Vec<u32>,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub shape: Shape,
    pub facts: Facts,
}

impl Struct {
    pub fn new(name: &str, atomic: bool, mut fields: Vec<Field>) -> Struct {
        fields.sort_by(|a, b| a.name.cmp(&b.name));
        let is_filled = |facts: &Facts| facts.default.is_some() || facts.is_always_written();
        let filled = (0..fields.len()).filter(|&index| is_filled(&fields[index].facts)).collect();
        let sketches = fields.iter().map(|field| sketch(&field.name)).collect();
        Struct { name: name.into(), atomic, fields, json_schema: None, filled, sketches }
    }

    /// The type of a custom kind, from its `openAPIV3Schema`.
    pub fn custom(name: &str, json: Bytes) -> Struct {
        Struct { json_schema: Some(JsonSchema::new(json)), ..Struct::with_metadata(name, "ObjectMeta", None) }
    }

    /// The type of a list of `item`.
    pub fn list_of(item: &Arc<Struct>) -> Struct {
        let items = Facts { tags: vec![2], required: true, ..Facts::default() };
        let items =
            Field { name: "items".into(), shape: Shape::List(Shape::Struct(item.clone()).into()), facts: items };
        Struct::with_metadata(&format!("{}List", item.name), "ListMeta", Some(items))
    }

    /// The type of an object with all but its metadata cut away.
    pub fn metadata_only() -> Struct {
        Struct::with_metadata("io.k8s.apimachinery.pkg.apis.meta.v1.PartialObjectMetadata", "ObjectMeta", None)
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        let wanted = sketch(name);
        let mut all = self.sketches.iter().zip(&self.fields);
        all.find(|(sketch, field)| **sketch == wanted && field.name == name).map(|(_, field)| field)
    }

    /// The value with nothing set and no defaults: only the fields that are always written.
    pub fn blank(&self) -> Value {
        let blank = |field: &Field| match (field.facts.presence, &field.shape) {
            (Presence::Nullable, _) => Value::Null,
            (_, Shape::Struct(inner)) => inner.blank(),
            (_, shape) => shape.zero(),
        };
        let written = self.fields.iter().filter(|field| field.facts.is_always_written());
        written.map(|field| (&field.name, blank(field))).collect()
    }

    /// `Pod`, of `io.k8s.api.core.v1.Pod`.
    pub fn short_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    fn with_metadata(name: &str, metadata: &str, content: Option<Field>) -> Struct {
        let text = |name: &str| Field { name: name.into(), shape: Shape::String, facts: Facts::default() };
        let metadata = Field {
            name: "metadata".into(),
            shape: Shape::Struct(builtin(&format!("io.k8s.apimachinery.pkg.apis.meta.v1.{metadata}"))),
            facts: Facts { tags: vec![1], presence: Presence::Always, ..Facts::default() },
        };
        Struct::new(name, false, [text("apiVersion"), text("kind"), metadata].into_iter().chain(content).collect())
    }
}

/// Tells most names apart, by their length and ends.
fn sketch(name: &str) -> u32 {
    let [first, last] = [name.as_bytes().first(), name.as_bytes().last()].map(|byte| byte.copied().unwrap_or_default());
    u32::from_le_bytes([first, last, name.len() as u8, 0])
}

impl Facts {
    pub(crate) fn is_always_written(&self) -> bool {
        matches!(self.presence, Presence::Always | Presence::Nullable)
    }

    pub(crate) fn has_strategy(&self, strategy: &str) -> bool {
        self.patch_strategy.split(',').any(|one| one == strategy)
    }
}
