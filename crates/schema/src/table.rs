//! The table of facts about built-in types, `table.json`, which `skiff-schema-table` generates.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Field, Shape, Struct};

/// The type of this name, such as `io.k8s.api.core.v1.Pod`.
///
/// # Panics
/// If the table lacks it. Names come from the code, never from a request.
pub fn builtin(name: &str) -> Arc<Struct> {
    static TYPES: LazyLock<BTreeMap<String, Shape>> = LazyLock::new(|| {
        let mut rows: Table = serde_json::from_str(include_str!("../table.json")).expect("the table is well formed");
        let mut built = BTreeMap::new();
        while let Some(name) = rows.keys().next().cloned() {
            build(&name, &mut rows, &mut built);
        }
        built
    });
    let Some(Shape::Struct(schema)) = TYPES.get(name) else { panic!("{name} is not in the schema table") };
    schema.clone()
}

pub type Table = BTreeMap<String, TypeRow>;

#[derive(Default, Serialize, Deserialize)]
pub struct TypeRow {
    #[serde(default)]
    pub atomic: bool,
    /// Whether it is a [`Shape::Either`].
    #[serde(default)]
    pub either: bool,
    pub fields: BTreeMap<String, FieldRow>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct FieldRow {
    /// A scalar's name or a type's, behind `[]` for a list of it or `{}` for a map.
    #[serde(rename = "type")]
    pub shape: String,
    #[serde(flatten)]
    pub facts: Facts,
}

/// All about a field but its name and shape.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Facts {
    /// The protobuf field number. There are several if protobuf nests a message that JSON writes inline.
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Vec<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub required: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub presence: Presence,
    #[serde(skip_serializing_if = "is_default")]
    pub default: Option<Value>,
    #[serde(rename = "enum", skip_serializing_if = "is_default")]
    pub choices: Vec<String>,
    /// How field ownership divides a list or a map: `atomic`, `set` or `map`.
    #[serde(skip_serializing_if = "is_default")]
    pub topology: Option<Topology>,
    /// The fields that identify an item of a list whose topology is `map`.
    #[serde(skip_serializing_if = "is_default")]
    pub keys: Vec<String>,
    /// For strategic merge patches: `merge`, `retainKeys` or `replace`, with commas between.
    #[serde(skip_serializing_if = "is_default")]
    pub patch_strategy: String,
    #[serde(skip_serializing_if = "is_default")]
    pub merge_key: Option<String>,
}

/// How a field tells "not set" from its zero value (`""`, `0`, `false`).
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Presence {
    /// It doesn't, and is left out for both.
    #[default]
    OmitZero,
    /// It doesn't, and is written as zero for both.
    Always,
    /// Zero is written, and "not set" is left out.
    KeepZero,
    /// Zero is written, and "not set" is `null`.
    Nullable,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Topology {
    Atomic,
    Set,
    Map,
    Granular,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn build(name: &str, rows: &mut Table, built: &mut BTreeMap<String, Shape>) -> Shape {
    if let Some(row) = rows.remove(name) {
        let field =
            |(name, row): (String, FieldRow)| Field { name, shape: shape(&row.shape, rows, built), facts: row.facts };
        let fields = row.fields.into_iter().map(field).collect();
        let shape = if row.either { Shape::Either } else { Shape::Struct };
        built.insert(name.into(), shape(Arc::new(Struct::new(name, row.atomic, fields))));
    }
    // A type that has left the rows, and is not yet built, is being built.
    built.get(name).cloned().unwrap_or_else(|| Shape::Recursive(name.into()))
}

fn shape(spelled: &str, rows: &mut Table, built: &mut BTreeMap<String, Shape>) -> Shape {
    if let Some(item) = spelled.strip_prefix("[]") {
        return Shape::List(shape(item, rows, built).into());
    }
    if let Some(value) = spelled.strip_prefix("{}") {
        return Shape::Map(shape(value, rows, built).into());
    }
    Shape::scalar(spelled).unwrap_or_else(|| build(spelled, rows, built))
}
