//! What is known of a value before there is one, and the way from JSON to CEL's values and back.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use cel::ExecutionError;
use cel::common::types::*;
use cel::common::value::Val;
use serde_json::Value;

use crate::validation::formats;

/// The numbers are the greatest lengths, or 0 where none is known.
#[derive(Clone, Debug, Default)]
pub enum Type {
    #[default]
    Any,
    Bool,
    Int,
    Uint,
    Double,
    Text(u64),
    Bytes,
    Time,
    Duration,
    List(Arc<Type>, u64),
    Map(Arc<Type>, u64),
    Object(Arc<BTreeMap<String, Type>>),
    Optional(Arc<Type>),
}

impl Type {
    /// Whether a value of this type could be one of `other`.
    pub fn may_be(&self, other: &Type) -> bool {
        matches!(self, Type::Any) || matches!(other, Type::Any) || self.name() == other.name()
    }

    pub fn name(&self) -> &'static str {
        match self {
            Type::Any => "dyn",
            Type::Bool => "bool",
            Type::Int => "int",
            Type::Uint => "uint",
            Type::Double => "double",
            Type::Text(_) => "string",
            Type::Bytes => "bytes",
            Type::Time => "timestamp",
            Type::Duration => "duration",
            Type::List(..) => "list",
            Type::Map(..) | Type::Object(_) => "map",
            Type::Optional(_) => "optional_type",
        }
    }

    pub(super) fn longest(&self) -> u64 {
        match self {
            Type::Text(length) | Type::List(_, length) | Type::Map(_, length) => *length,
            _ => 0,
        }
    }

    /// The type that the library declares for an argument or a result.
    pub(super) fn declared(kind: Kind) -> Type {
        match kind {
            Kind::Boolean => Type::Bool,
            Kind::Int => Type::Int,
            Kind::UInt => Type::Uint,
            Kind::Double => Type::Double,
            Kind::String => Type::Text(0),
            Kind::Bytes => Type::Bytes,
            Kind::Timestamp => Type::Time,
            Kind::Duration => Type::Duration,
            Kind::List => Type::List(Arc::default(), 0),
            Kind::Map => Type::Map(Arc::default(), 0),
            _ => Type::Any,
        }
    }

    /// Strings are borrowed, not copied.
    pub(super) fn read<'a>(&self, json: &'a Value) -> Box<dyn Val + 'a> {
        match (json, self) {
            (Value::Null, _) => Box::new(CelNull),
            (Value::Bool(flag), _) => Box::new(CelBool::from(*flag)),
            (Value::Number(number), _) => match number.as_i64().filter(|_| !matches!(self, Type::Double)) {
                Some(whole) => Box::new(CelInt::from(whole)),
                None => Box::new(CelDouble::from(number.as_f64().unwrap_or_default())),
            },
            (Value::String(text), _) => self.parse(text).unwrap_or_else(|| Box::new(CelString::from(text.as_str()))),
            (Value::Array(items), _) => {
                Box::new(CelList::from(items.iter().map(|item| self.element().read(item)).collect::<Vec<_>>()))
            }
            (Value::Object(fields), _) => {
                let read = |(name, value): (&'a String, &'a Value)| {
                    let of = match self {
                        // A field that is null counts as absent. One that is unknown still counts for `==`.
                        Type::Object(known) if let Some(of) = known.get(name) => (!value.is_null()).then_some(of)?,
                        _ => self.element(),
                    };
                    Some((CelMapKey::String(CelString::from(name.as_str())), of.read(value)))
                };
                Box::new(CelMap::from(fields.iter().filter_map(read).collect::<HashMap<_, _>>()))
            }
        }
    }

    pub(super) fn element(&self) -> &Type {
        match self {
            Type::List(element, _) | Type::Map(element, _) | Type::Optional(element) => element,
            _ => &Type::Any,
        }
    }

    fn parse(&self, text: &str) -> Option<Box<dyn Val>> {
        Some(match self {
            Type::Bytes => Box::new(CelBytes::from(BASE64_STANDARD.decode(text).ok()?)),
            Type::Duration => Box::new(CelDuration::from(chrono::Duration::nanoseconds(formats::nanoseconds(text)?))),
            Type::Time => {
                let parse = chrono::DateTime::parse_from_rfc3339;
                Box::new(CelTimestamp::from(parse(text).or_else(|_| parse(&format!("{text}T00:00:00Z"))).ok()?))
            }
            _ => return None,
        })
    }
}

pub(super) fn to_json(value: &cel::Value) -> Result<Value, ExecutionError> {
    use cel::Value::*;
    Ok(match value {
        Null => Value::Null,
        Bool(flag) => (*flag).into(),
        Int(number) => (*number).into(),
        UInt(number) => (*number).into(),
        Float(number) => (*number).into(),
        String(text) => text.as_str().into(),
        List(items) => items.iter().map(to_json).collect::<Result<_, _>>()?,
        Map(map) => {
            let entries = map.map.iter().map(|(key, value)| Ok((key.to_string(), to_json(value)?)));
            entries.collect::<Result<_, ExecutionError>>()?
        }
        other => return Err(ExecutionError::UnexpectedType { got: other.type_of().to_string(), want: "JSON".into() }),
    })
}
