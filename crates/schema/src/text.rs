//! Reads JSON and YAML into values, and notes the keys that are given twice.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Value};
use skiff_model::FieldPath;

pub struct Document {
    pub value: Value,
    /// The paths of keys that stood more than once. The last value counts.
    pub duplicates: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum SyntaxError {
    #[error("error decoding JSON: {0}")]
    Json(serde_json::Error),
    #[error("error decoding YAML: {0}")]
    Yaml(Box<serde_saphyr::Error>),
    #[error("error decoding YAML: expected one document, found {0}")]
    Documents(usize),
}

pub fn from_json(bytes: &[u8]) -> Result<Document, SyntaxError> {
    from_json_without(bytes, &[])
}

/// Passes over the fields that are named in `skipped`, at any depth.
pub fn from_json_without(bytes: &[u8], skipped: &[&str]) -> Result<Document, SyntaxError> {
    let text = str::from_utf8(bytes).map_err(|error| SyntaxError::Json(serde::de::Error::custom(error)))?;
    let (mut json, mut duplicates) =
        (serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')), Vec::new());
    let value = Reader { path: FieldPath::Root, duplicates: &mut duplicates, skipped }.deserialize(&mut json);
    let value = value.and_then(|value| json.end().map(|()| value)).map_err(SyntaxError::Json)?;
    Ok(Document { value, duplicates })
}

/// Reads YAML 1.1, as Kubernetes does: `0644` is octal and `yes` is true. A key that stands twice is an error.
pub fn from_yaml(bytes: &[u8]) -> Result<Document, SyntaxError> {
    // kubectl sends JSON under YAML's media type, and JSON's parser is many times faster.
    from_json(bytes).or_else(|_| {
        let [value] = <[Value; 1]>::try_from(all_from_yaml(bytes)?).map_err(|all| SyntaxError::Documents(all.len()))?;
        Ok(Document { value, duplicates: Vec::new() })
    })
}

/// Every document in a YAML stream, by the same rules.
pub fn all_from_yaml(bytes: &[u8]) -> Result<Vec<Value>, SyntaxError> {
    // Only aliases can make more of a text than its size, so only what they add is limited.
    let alias_limits = serde_saphyr::alias_limits! { max_total_replayed_events: 20_000 + bytes.len() / 8 };
    let budget = serde_saphyr::budget! {
        max_documents: usize::MAX,
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        enforce_alias_anchor_ratio: false,
    };
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        alias_limits: alias_limits,
        budget: budget,
    };
    serde_saphyr::from_slice_multiple_with_options(bytes, options).map_err(|error| SyntaxError::Yaml(error.into()))
}

pub fn to_yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).expect("YAML can express all JSON")
}

struct Reader<'a> {
    path: FieldPath<'a>,
    duplicates: &'a mut Vec<String>,
    skipped: &'a [&'a str],
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_scalars {
    ($($method:ident($scalar:ty)),*) => {$(
        fn $method<E>(self, scalar: $scalar) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any JSON value")
    }

    visit_scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let Reader { path, duplicates, skipped } = self;
        let mut items = Vec::new();
        while let Some(item) = source.next_element_seed(Reader { path: path.item(items.len()), duplicates, skipped })? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let Reader { path, duplicates, skipped } = self;
        let mut fields = Map::new();
        while let Some(name) = source.next_key::<String>()? {
            if skipped.contains(&name.as_str()) {
                source.next_value::<IgnoredAny>()?;
                continue;
            }
            let value = source.next_value_seed(Reader { path: path.field(&name), duplicates, skipped })?;
            match fields.entry(name) {
                Entry::Vacant(slot) => drop(slot.insert(value)),
                Entry::Occupied(mut slot) => {
                    duplicates.push(path.field(slot.key()).to_string());
                    slot.insert(value);
                }
            }
        }
        Ok(Value::Object(fields))
    }
}
