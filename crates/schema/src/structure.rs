//! The structure that a custom kind's JSON schema gives its objects: which fields exist, their defaults, and how
//! lists merge. Whether the values are right is for validation to say, so here a wrong type is left as it is.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use bytes::Bytes;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use skiff_model::FieldPath;

use crate::canonical::{Walk, respell_numbers};
use crate::table::Topology;
use crate::{DEEPEST, Extent, Mismatch, Struct, builtin, depth};

/// Defaults multiply in a long list. More than this could not be stored anyway.
const MOST_DEFAULT_BYTES: usize = 3 << 20;

/// An `openAPIV3Schema`, which is read only when it is first needed.
#[derive(Debug)]
pub struct JsonSchema {
    pub json: Bytes,
    structure: OnceLock<Structure>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Structure {
    pub(crate) properties: BTreeMap<String, Structure>,
    #[serde(deserialize_with = "schema_or_bool")]
    pub(crate) additional_properties: Option<Box<Structure>>,
    pub(crate) items: Option<Box<Structure>>,
    pub(crate) default: Option<Value>,
    nullable: bool,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    keeps_unknown: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    pub(crate) is_embedded: bool,
    #[serde(rename = "x-kubernetes-list-type", alias = "x-kubernetes-map-type")]
    pub(crate) topology: Option<Topology>,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    pub(crate) keys: Vec<String>,
}

impl JsonSchema {
    pub(crate) fn new(json: Bytes) -> JsonSchema {
        JsonSchema { json, structure: OnceLock::new() }
    }

    pub(crate) fn structure(&self) -> &Structure {
        // It was validated before it was stored. Were it unreadable all the same, nothing may be pruned by it.
        let keep_all = |_| Structure { keeps_unknown: true, ..Structure::default() };
        let read = || serde_json::from_slice(&self.json).unwrap_or_else(keep_all);
        self.structure.get_or_init(|| Structure { is_embedded: true, ..read() })
    }
}

impl Structure {
    /// Prunes and fills in defaults. Returns the paths of the unknown fields that it removed.
    pub fn conform(&self, value: &mut Value, extent: Extent) -> Result<Vec<String>, Mismatch> {
        let mut pruning = Pruning { walk: Walk { extent, unknown: Vec::new() }, default_bytes: 0 };
        pruning.value(value, self, false, &FieldPath::Root)?;
        respell_numbers(value);
        // The record of who owns its fields is one level deeper than the object.
        if without_metadata(value).any(|part| depth(part) >= DEEPEST - 1) {
            let problem = format!("nested more than {} levels deep", DEEPEST - 1);
            return Err(Mismatch { path: "the body".into(), problem });
        }
        Ok(pruning.walk.unknown)
    }

    pub(crate) fn part(&self, name: &str) -> Option<&Structure> {
        self.properties.get(name).or(self.additional_properties.as_deref())
    }
}

fn without_metadata(object: &Value) -> impl Iterator<Item = &Value> {
    object.as_object().into_iter().flatten().filter(|(name, _)| *name != "metadata").map(|(_, part)| part)
}

/// Reads `additionalProperties`, where `true` stands for a schema that says nothing.
pub fn schema_or_bool<'de, T: Deserialize<'de> + Default, D: Deserializer<'de>>(
    source: D,
) -> Result<Option<T>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Either<T> {
        Bool(bool),
        Schema(T),
    }
    Ok(match Either::deserialize(source)? {
        Either::Bool(allowed) => allowed.then(T::default),
        Either::Schema(schema) => Some(schema),
    })
}

pub(crate) fn object_meta() -> &'static Struct {
    static META: OnceLock<std::sync::Arc<Struct>> = OnceLock::new();
    META.get_or_init(|| builtin("io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta"))
}

struct Pruning {
    walk: Walk,
    default_bytes: usize,
}

impl Pruning {
    /// `keeps_unknown` comes down from a list to its items.
    fn value(
        &mut self,
        value: &mut Value,
        of: &Structure,
        keeps_unknown: bool,
        path: &FieldPath,
    ) -> Result<(), Mismatch> {
        if value.is_null() && !of.nullable {
            *value = self.default(of, path)?.unwrap_or_default();
        }
        let keeps_unknown = keeps_unknown || of.keeps_unknown;
        match (value, &of.items) {
            (Value::Object(fields), _) => self.fields(fields, of, keeps_unknown, path),
            (Value::Array(items), Some(of)) => items
                .iter_mut()
                .enumerate()
                .try_for_each(|(at, item)| self.value(item, of, keeps_unknown, &path.item(at))),
            _ => Ok(()),
        }
    }

    fn fields(
        &mut self,
        fields: &mut Map<String, Value>,
        of: &Structure,
        keeps_unknown: bool,
        path: &FieldPath,
    ) -> Result<(), Mismatch> {
        for (name, part) in of.properties.iter().filter(|(_, part)| part.default.is_some()) {
            if !fields.contains_key(name) {
                fields.extend(self.default(part, path)?.map(|default| (name.clone(), default)));
            }
        }
        let mut outcome = Ok(());
        fields.retain(|name, value| {
            let kept = self.field(name, value, of, keeps_unknown, &path.field(name));
            kept.map_err(|error| outcome = Err(error)) == Ok(true)
        });
        outcome
    }

    /// Whether the field stays.
    fn field(
        &mut self,
        name: &str,
        value: &mut Value,
        owner: &Structure,
        keeps_unknown: bool,
        path: &FieldPath,
    ) -> Result<bool, Mismatch> {
        match (name, owner.part(name)) {
            ("apiVersion" | "kind", _) if owner.is_embedded => Ok(true),
            ("metadata", _) if owner.is_embedded => self.walk.object(value, object_meta(), path).map(|()| true),
            (_, Some(of)) => {
                self.value(value, of, false, path)?;
                Ok(of.nullable || !value.is_null())
            }
            (_, None) => {
                self.walk.unknown.extend((!keeps_unknown).then(|| path.to_string()));
                Ok(keeps_unknown)
            }
        }
    }

    fn default(&mut self, of: &Structure, path: &FieldPath) -> Result<Option<Value>, Mismatch> {
        let default = of.default.as_ref().filter(|_| self.walk.extent == Extent::Whole);
        self.default_bytes += default.map_or(0, least_bytes);
        if self.default_bytes > MOST_DEFAULT_BYTES {
            return Err(Mismatch { path: path.to_string(), problem: "its defaults make the object too large".into() });
        }
        Ok(default.cloned())
    }
}

fn least_bytes(value: &Value) -> usize {
    2 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(least_bytes).sum(),
        Value::Object(fields) => fields.iter().map(|(name, value)| name.len() + least_bytes(value)).sum(),
        _ => 0,
    }
}
