//! Brings an object to the one form in which it is stored, however it was spelled or encoded.
//!
//! One walk checks types, prunes unknown fields, drops the zeros that mean "not set", fills in constant defaults,
//! and respells times and quantities. Keys are sorted because serde_json's maps are.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Map, Value};
use skiff_model::{FieldPath, Quantity};

use crate::table::Presence;
use crate::{Field, Shape, Struct, builtin};

/// Free-form JSON may nest this deep, which leaves room for a list around it within what parsers accept.
pub const DEEPEST: usize = 100;
/// The start of the year 0. RFC 3339 cannot spell an earlier time, and one would make clients fail on the whole list.
const EARLIEST: Timestamp = Timestamp::constant(-62_167_219_200, 0);

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Whole,
    /// Only the fields that one manager cares about, as in an apply. Nothing is filled in, and zeros are kept.
    Partial,
}

#[derive(Debug, thiserror::Error)]
#[error("{path}: {problem}")]
pub struct Mismatch {
    pub path: String,
    pub problem: String,
}

/// Returns the paths of the unknown fields that it removed.
pub fn canonicalize(object: &mut Value, schema: &Struct, extent: Extent) -> Result<Vec<String>, Mismatch> {
    let Value::Object(fields) = object else {
        return Err(Mismatch { path: "the body".into(), problem: expected("an object", object) });
    };
    if let Some(custom) = &schema.json_schema {
        fields.entry("metadata").or_insert(Value::Null);
        return custom.structure().conform(object, extent);
    }
    let mut walk = Walk { extent, unknown: Vec::new() };
    walk.fields(fields, schema, &FieldPath::Root)?;
    Ok(walk.unknown)
}

pub(crate) struct Walk {
    pub extent: Extent,
    pub unknown: Vec<String>,
}

impl Walk {
    pub fn object(&mut self, value: &mut Value, schema: &Struct, path: &FieldPath) -> Result<(), Mismatch> {
        if value.is_null() {
            *value = Value::Object(Map::new());
        }
        match value {
            Value::Object(fields) => self.fields(fields, schema, path),
            other => Err(Mismatch { path: path.to_string(), problem: expected("an object", other) }),
        }
    }

    fn fields(&mut self, fields: &mut Map<String, Value>, schema: &Struct, path: &FieldPath) -> Result<(), Mismatch> {
        let mut outcome = Ok(());
        fields.retain(|name, value| match schema.field(name) {
            None => {
                self.unknown.push(path.field(name).to_string());
                false
            }
            // To apply a null is to clear the field. In metadata, where generators leave them, it says nothing.
            Some(_) if value.is_null() => self.extent == Extent::Partial && schema.short_name() != "ObjectMeta",
            Some(field) => {
                self.field(value, field, &path.field(name)).map_err(|error| outcome = Err(error)) == Ok(true)
            }
        });
        outcome?;
        for field in schema.filled.iter().map(|&index| &schema.fields[index]) {
            if self.extent == Extent::Whole && !fields.contains_key(&field.name) {
                let mut value = field.facts.default.clone().unwrap_or_default();
                if field.facts.presence != Presence::Nullable {
                    self.value(&mut value, &field.shape, path)?;
                }
                fields.insert(field.name.clone(), value);
            }
        }
        Ok(())
    }

    /// Whether the field is set.
    fn field(&mut self, value: &mut Value, field: &Field, path: &FieldPath) -> Result<bool, Mismatch> {
        self.value(value, &field.shape, path)?;
        let zero_counts = matches!(field.facts.presence, Presence::KeepZero | Presence::Nullable);
        Ok(match (&field.shape, &*value) {
            (_, Value::Null) => false,
            _ if self.extent == Extent::Partial => true,
            (Shape::List(_), Value::Array(items)) => !items.is_empty(),
            (Shape::Map(_), Value::Object(entries)) => !entries.is_empty(),
            (Shape::String | Shape::Bytes, Value::String(text)) => zero_counts || !text.is_empty(),
            (Shape::Bool | Shape::Int32 | Shape::Int64, _) => zero_counts || *value != field.shape.zero(),
            _ => true,
        })
    }

    fn value(&mut self, value: &mut Value, shape: &Shape, path: &FieldPath) -> Result<(), Mismatch> {
        if value.is_null() {
            *value = shape.zero();
        }
        match (shape, value) {
            (Shape::Struct(schema), Value::Object(fields)) => self.fields(fields, schema, path),
            (Shape::Recursive(name), value) if depth(value) <= DEEPEST => self.object(value, &builtin(name), path),
            (Shape::Either(choices), value)
                if let Some(one) = choices.fields.iter().find(|it| it.shape.holds(value)) =>
            {
                self.value(value, &one.shape, path)
            }
            (Shape::List(shape), Value::Array(items)) => {
                items.iter_mut().enumerate().try_for_each(|(index, item)| self.value(item, shape, &path.item(index)))
            }
            (Shape::Map(shape), Value::Object(entries)) => entries.iter_mut().try_for_each(|(key, entry)| {
                match **shape {
                    // Resources are counted in thousandths.
                    Shape::Quantity if !entry.is_null() => quantity(entry, Quantity::rounded_to_milli)
                        .map_err(|problem| Mismatch { path: path.key(key).to_string(), problem }),
                    _ => self.value(entry, shape, &path.key(key)),
                }
            }),
            (_, value) => scalar(value, shape).map_err(|problem| Mismatch { path: path.to_string(), problem }),
        }
    }
}

fn scalar(value: &mut Value, shape: &Shape) -> Result<(), String> {
    let is_int32 = value.as_i64().is_some_and(|number| i32::try_from(number).is_ok());
    match (shape, &mut *value) {
        (Shape::Raw | Shape::Any | Shape::FieldsV1 | Shape::Recursive(_), any) if depth(any) > DEEPEST => {
            return Err(format!("nested more than {DEEPEST} levels deep"));
        }
        (_, Value::Null) | (Shape::Raw, _) | (Shape::FieldsV1, Value::Object(_)) => {}
        (Shape::String | Shape::IntOrString, Value::String(_)) | (Shape::Bool, Value::Bool(_)) => {}
        (Shape::Int32 | Shape::IntOrString, _) if is_int32 => {}
        (Shape::Int64, Value::Number(number)) if number.is_i64() => {}
        (Shape::Any, _) | (Shape::Double, Value::Number(_)) => respell_numbers(value),
        (Shape::Quantity, _) => quantity(value, |exact| exact)?,
        (Shape::Bytes, Value::String(text)) => {
            // `base64` breaks its output into lines, and people paste them.
            text.retain(|c| c != '\r' && c != '\n');
            BASE64_STANDARD.decode(&*text).map_err(|error| format!("illegal base64 data: {error}"))?;
        }
        (Shape::Time | Shape::MicroTime, Value::String(text)) if text == "0001-01-01T00:00:00Z" => *value = Value::Null,
        (Shape::Time | Shape::MicroTime, Value::String(text)) => {
            let time = text.parse().ok().filter(|time| *time >= EARLIEST);
            let time = time.ok_or_else(|| format!("{text:?} is not a time such as 2025-01-31T12:00:00Z"))?;
            *text = spell_time(time, shape);
        }
        (Shape::String | Shape::Bytes | Shape::Time | Shape::MicroTime, _) => return Err(expected("a string", value)),
        (Shape::Bool, _) => return Err(expected("true or false", value)),
        (Shape::Int32, _) => return Err(expected("a 32-bit integer", value)),
        (Shape::Int64, _) => return Err(expected("a 64-bit integer", value)),
        (Shape::Double, _) => return Err(expected("a number", value)),
        (Shape::IntOrString, _) => return Err(expected("a 32-bit integer or a string", value)),
        (Shape::List(_), _) => return Err(expected("a list", value)),
        (Shape::Map(_) | Shape::Struct(_) | Shape::Either(_) | Shape::Recursive(_) | Shape::FieldsV1, _) => {
            return Err(expected("an object", value));
        }
    }
    Ok(())
}

/// Makes `1.0` into `1`, as Go prints it.
pub(crate) fn respell_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(respell_numbers),
        Value::Object(fields) => fields.values_mut().for_each(respell_numbers),
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < i64::MAX as f64);
            whole.into_iter().for_each(|whole| *number = (whole as i64).into());
        }
        _ => {}
    }
}

pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn quantity(value: &mut Value, round: fn(Quantity) -> Quantity) -> Result<(), String> {
    let parsed = match &*value {
        Value::String(text) => text.trim().parse(),
        Value::Number(number) => number.to_string().parse(),
        other => return Err(expected("a quantity", other)),
    };
    *value = round(parsed.map_err(|error: skiff_model::QuantityError| error.to_string())?).to_string().into();
    Ok(())
}

pub(crate) fn spell_time(time: Timestamp, shape: &Shape) -> String {
    if matches!(shape, Shape::MicroTime) { format!("{time:.6}") } else { format!("{time:.0}") }
}

/// Never shows a string, which may be a secret.
fn expected(wanted: &str, found: &Value) -> String {
    let found = match found {
        Value::String(_) => "a string".into(),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "an object".into(),
        scalar => scalar.to_string(),
    };
    format!("expected {wanted}, found {found}")
}
