//! Canonical JSON to protobuf.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::Value;

use super::MAGIC;
use super::wire::Writer;
use crate::{Shape, Struct, builtin};

pub fn encode(object: &Value, schema: &Struct) -> Vec<u8> {
    envelope(object, |out| fields(out, object, schema))
}

/// Encodes `head`, a list without items, and `items`, so that only one item at a time need be a value.
pub fn encode_list(head: &Value, items: impl Iterator<Item = Value>, item_schema: &Struct) -> Vec<u8> {
    envelope(head, |out| {
        out.message(1, |out| fields(out, &head["metadata"], &builtin("io.k8s.apimachinery.pkg.apis.meta.v1.ListMeta")));
        items.for_each(|item| out.message(2, |out| fields(out, &item, item_schema)));
    })
}

/// One event of a watch, behind its length. `object` is from [`encode`].
pub fn watch_frame(event_type: &str, object: &[u8]) -> Vec<u8> {
    let mut out = Writer(vec![0; 4]);
    out.bytes(1, event_type);
    out.message(2, |out| out.bytes(1, object));
    let length = u32::try_from(out.0.len() - 4).unwrap_or(u32::MAX);
    out.0[..4].copy_from_slice(&length.to_be_bytes());
    out.0
}

fn envelope(object: &Value, write: impl FnOnce(&mut Writer)) -> Vec<u8> {
    let mut out = Writer(MAGIC.to_vec());
    out.message(1, |out| {
        value(out, 1, &object["apiVersion"], &Shape::String);
        value(out, 2, &object["kind"], &Shape::String);
    });
    out.message(2, write);
    out.0
}

fn fields(out: &mut Writer, object: &Value, schema: &Struct) {
    for (name, content) in object.as_object().into_iter().flatten() {
        // An inline message is written once for each of its fields. Readers merge the occurrences.
        if let Some(field) = schema.field(name)
            && let Some((&tag, inline)) = field.facts.tags.split_last()
        {
            out.nested(inline, |out| value(out, tag, content, &field.shape));
        }
    }
}

fn value(out: &mut Writer, tag: u32, content: &Value, shape: &Shape) {
    match (shape, content) {
        (_, Value::Null) if !matches!(shape, Shape::Any) => {}
        (Shape::Raw | Shape::Any | Shape::FieldsV1, _) => out.message(tag, |out| out.bytes(1, content.to_string())),
        (Shape::Struct(schema), _) => out.message(tag, |out| fields(out, content, schema)),
        (Shape::Recursive(name), _) => out.message(tag, |out| fields(out, content, &builtin(name))),
        (Shape::Either(choices), _) => out.message(tag, |out| {
            for choice in &choices.fields {
                match choice.shape {
                    _ if choice.shape.holds(content) => value(out, choice.facts.tags[0], content, &choice.shape),
                    Shape::Bool => out.number(choice.facts.tags[0], 1),
                    _ => {}
                }
            }
        }),
        (Shape::Double, _) => out.double(tag, content.as_f64().unwrap_or_default()),
        (Shape::List(shape), Value::Array(items)) => items.iter().for_each(|item| value(out, tag, item, shape)),
        (Shape::Map(shape), Value::Object(entries)) => entries.iter().for_each(|(key, entry)| {
            out.message(tag, |out| {
                out.bytes(1, key);
                match **shape {
                    // An entry cannot repeat, so a list has a message around it.
                    Shape::List(_) => out.message(2, |out| value(out, 1, entry, shape)),
                    _ => value(out, 2, entry, shape),
                }
            });
        }),
        (Shape::IntOrString, _) => out.message(tag, |out| {
            out.number(1, content.is_string().into());
            value(out, if content.is_string() { 3 } else { 2 }, content, &Shape::String);
        }),
        (Shape::Quantity, _) => out.message(tag, |out| value(out, 1, content, &Shape::String)),
        (Shape::Time | Shape::MicroTime, Value::String(text)) => out.message(tag, |out| {
            let time: Timestamp = text.parse().unwrap_or_default();
            out.number(1, time.as_second());
            out.number(2, time.subsec_nanosecond().into());
        }),
        (Shape::Bytes, Value::String(text)) => out.bytes(tag, BASE64_STANDARD.decode(text).unwrap_or_default()),
        (_, Value::String(text)) => out.bytes(tag, text),
        (_, Value::Bool(flag)) => out.number(tag, (*flag).into()),
        (_, other) => out.number(tag, other.as_i64().unwrap_or_default()),
    }
}
