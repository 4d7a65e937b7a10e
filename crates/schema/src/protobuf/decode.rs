//! Protobuf to JSON. Go sends a zero for every plain field; `canonicalize` later drops those that mean "not set".

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use prost::encoding::decode_varint;
use serde_json::{Map, Value};

use super::wire::{Wire, next_field};
use super::{MAGIC, Malformed, malformed};
use crate::canonical::spell_time;
use crate::{DEEPEST, Shape, Struct, builtin};

pub fn decode(body: &[u8], schema: &Struct) -> Result<Value, Malformed> {
    let envelope = Wire::Bytes(body.strip_prefix(MAGIC).ok_or_else(|| malformed("the body does not start with k8s"))?);
    let mut object = Map::new();
    let type_meta = envelope.get(1)?.unwrap_or(Wire::Bytes(&[]));
    for (tag, name) in [(1, "apiVersion"), (2, "kind")] {
        object.insert(name.into(), text(type_meta, tag)?.into());
    }
    fields(envelope.get(2)?.map_or(Ok(&[][..]), Wire::bytes)?, schema, &[], &mut object, 0)?;
    Ok(Value::Object(object))
}

/// What the envelope says that it holds.
pub fn kind_of(body: &[u8]) -> Option<String> {
    text(Wire::Bytes(body.strip_prefix(MAGIC)?).get(1).ok()??, 2).ok()
}

/// `within` names the inline message being read, by the tags that lead to it.
fn fields(
    mut message: &[u8],
    schema: &Struct,
    within: &[u32],
    into: &mut Map<String, Value>,
    depth: usize,
) -> Result<(), Malformed> {
    if depth > DEEPEST {
        return Err(malformed(format!("nested more than {DEEPEST} levels deep")));
    }
    while let Some((tag, wire)) = next_field(&mut message)? {
        let leads_to = |tags: &[u32]| tags.get(within.len()) == Some(&tag) && tags.starts_with(within);
        let Some(field) = schema.fields.iter().find(|field| leads_to(&field.facts.tags)) else { continue };
        if field.facts.tags.len() > within.len() + 1 {
            fields(wire.bytes()?, schema, &field.facts.tags[..=within.len()], into, depth)?;
        } else {
            let slot = into.entry(&field.name).or_insert(Value::Null);
            add(slot, wire, &field.shape, depth + 1)
                .map_err(|Malformed(cause)| Malformed(format!("{}: {cause}", field.name)))?;
        }
    }
    Ok(())
}

/// Adds one occurrence of a field to what earlier ones gave.
fn add(slot: &mut Value, wire: Wire, shape: &Shape, depth: usize) -> Result<(), Malformed> {
    if slot.is_null() {
        *slot = if matches!(shape, Shape::List(_)) { Value::Array(Vec::new()) } else { Value::Object(Map::new()) };
    }
    match (shape, slot, wire) {
        (Shape::Struct(schema), Value::Object(into), _) => fields(wire.bytes()?, schema, &[], into, depth)?,
        (Shape::Recursive(name), Value::Object(into), _) => fields(wire.bytes()?, &builtin(name), &[], into, depth)?,
        (Shape::Either(choices), slot, _) => {
            let mut given = Map::new();
            fields(wire.bytes()?, choices, &[], &mut given, depth)?;
            // Go sends the flag `allows` beside a schema too.
            *slot = given.into_iter().map(|(_, value)| value).max_by_key(Value::is_object).unwrap_or_default();
        }
        (Shape::List(item), Value::Array(items), Wire::Bytes(mut packed))
            if matches!(**item, Shape::Int32 | Shape::Int64 | Shape::Bool) =>
        {
            while !packed.is_empty() {
                items.push(scalar(Wire::Number(decode_varint(&mut packed).map_err(malformed)?), item)?);
            }
        }
        (Shape::List(item), Value::Array(items), _) => add(items.push_mut(Value::Null), wire, item, depth)?,
        // An entry cannot repeat, so a list has a message around it.
        (Shape::Map(list), Value::Object(entries), _) if matches!(**list, Shape::List(_)) => {
            let entry = entries.entry(text(wire, 1)?).or_insert(Value::Null);
            let mut items = wire.get(2)?.map_or(Ok(&[][..]), Wire::bytes)?;
            while let Some((_, item)) = next_field(&mut items)? {
                add(entry, item, list, depth)?;
            }
        }
        (Shape::Map(shape), Value::Object(entries), _) => {
            let entry = entries.entry(text(wire, 1)?).or_insert(Value::Null);
            wire.get(2)?.map_or(Ok(()), |value| add(entry, value, shape, depth))?;
        }
        (_, slot, _) => *slot = scalar(wire, shape)?,
    }
    Ok(())
}

fn scalar(wire: Wire, shape: &Shape) -> Result<Value, Malformed> {
    Ok(match shape {
        Shape::String => wire.text()?.into(),
        Shape::Bytes => BASE64_STANDARD.encode(wire.bytes()?).into(),
        Shape::Bool => (wire.number()? != 0).into(),
        Shape::Int32 | Shape::Int64 => wire.number()?.into(),
        Shape::Double => f64::from_le_bytes(wire.bytes()?.try_into().map_err(malformed)?).into(),
        Shape::Quantity => wire.get(1)?.map(Wire::text).transpose()?.into(),
        Shape::IntOrString if number(wire, 1)? == 0 => number(wire, 2)?.into(),
        Shape::IntOrString => text(wire, 3)?.into(),
        Shape::Time | Shape::MicroTime if wire.bytes()?.is_empty() => Value::Null,
        Shape::Time | Shape::MicroTime => {
            let nanoseconds = i32::try_from(number(wire, 2)?).map_err(malformed)?;
            spell_time(Timestamp::new(number(wire, 1)?, nanoseconds).map_err(malformed)?, shape).into()
        }
        Shape::Raw | Shape::Any | Shape::FieldsV1 => match wire.get(1)?.map(Wire::bytes).transpose()? {
            None | Some([]) => Value::Null,
            Some(json) => serde_json::from_slice(json).map_err(malformed)?,
        },
        Shape::List(_) | Shape::Map(_) | Shape::Struct(_) | Shape::Either(_) | Shape::Recursive(_) => {
            return Err(malformed("expected a scalar"));
        }
    })
}

fn text(message: Wire, tag: u32) -> Result<String, Malformed> {
    message.get(tag)?.map_or(Ok(String::new()), Wire::text)
}

fn number(message: Wire, tag: u32) -> Result<i64, Malformed> {
    message.get(tag)?.map_or(Ok(0), Wire::number)
}
