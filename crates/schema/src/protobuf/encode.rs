//! Canonical JSON to protobuf. It is written as the JSON is read, so stored bytes need not become values first.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::MAGIC;
use super::wire::Writer;
use crate::{Field, Shape, Struct, builtin};

const CANONICAL: &str = "canonical JSON has the shape of its schema";

pub fn encode(object: &Value, schema: &Struct) -> Vec<u8> {
    envelope(object, |out| object.deserialize_map(Fields { out, schema }).expect(CANONICAL))
}

/// The same from text. `head` has the `apiVersion` and `kind`.
pub fn encode_json(head: &Value, json: &[u8], schema: &Struct) -> Vec<u8> {
    envelope(head, |out| transcode(out, json, schema))
}

/// All of a list but its items, which follow it and take `items_length` bytes.
pub fn list_head(head: &Value, items_length: usize) -> Vec<u8> {
    let (mut out, mut metadata) = (envelope_head(head), Writer::default());
    let schema = builtin("io.k8s.apimachinery.pkg.apis.meta.v1.ListMeta");
    metadata.message(1, |out| transcode(out, head["metadata"].to_string().as_bytes(), &schema));
    out.announce(2, metadata.0.len() + items_length);
    [out.0, metadata.0].concat()
}

/// Adds an item of a list to `out`.
pub fn list_item(out: &mut Vec<u8>, json: &[u8], schema: &Struct) {
    let mut writer = Writer(std::mem::take(out));
    writer.message(2, |out| transcode(out, json, schema));
    *out = writer.0;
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

fn envelope(head: &Value, write: impl FnOnce(&mut Writer)) -> Vec<u8> {
    let mut out = envelope_head(head);
    out.message(2, write);
    out.0
}

fn envelope_head(head: &Value) -> Writer {
    let mut out = Writer(Vec::with_capacity(4096));
    out.0.extend(MAGIC);
    out.message(1, |out| {
        for (tag, name) in [(1, "apiVersion"), (2, "kind")] {
            head[name].as_str().inspect(|text| out.bytes(tag, text));
        }
    });
    out
}

fn transcode(out: &mut Writer, json: &[u8], schema: &Struct) {
    // Checked whole, which is much quicker than the check of each string that bytes would get.
    let json = str::from_utf8(json).expect(CANONICAL);
    serde_json::Deserializer::from_str(json).deserialize_map(Fields { out, schema }).expect(CANONICAL);
}

/// Writes the fields of a message.
struct Fields<'a> {
    out: &'a mut Writer,
    schema: &'a Struct,
}

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<(), A::Error> {
        while let Some(field) = source.next_key_seed(NameIn(self.schema))? {
            match field.and_then(|field| Some((&field.shape, field.facts.tags.split_last()?))) {
                // An inline message is written once for each of its fields. Readers merge the occurrences.
                Some((shape, (&tag, inline))) => {
                    self.out.nested(inline, |out| source.next_value_seed(Slot { out, tag, shape }))?
                }
                None => _ = source.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

/// Reads a key as the field that it names, without copying it.
struct NameIn<'a>(&'a Struct);

impl<'de, 'a> DeserializeSeed<'de> for NameIn<'a> {
    type Value = Option<&'a Field>;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Self::Value, D::Error> {
        source.deserialize_str(self)
    }
}

impl<'a> Visitor<'_> for NameIn<'a> {
    type Value = Option<&'a Field>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a field's name")
    }

    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        Ok(self.0.field(name))
    }
}

/// Writes one value under its tag.
struct Slot<'a> {
    out: &'a mut Writer,
    tag: u32,
    shape: &'a Shape,
}

impl<'de> DeserializeSeed<'de> for Slot<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<(), D::Error> {
        let Slot { out, tag, shape } = self;
        match shape {
            Shape::Raw | Shape::Any | Shape::FieldsV1 => {
                let json = Box::<RawValue>::deserialize(source)?;
                if json.get() != "null" || matches!(shape, Shape::Any) {
                    out.message(tag, |out| out.bytes(1, json.get()));
                }
                Ok(())
            }
            Shape::Either(choices) => match Value::deserialize(source)? {
                Value::Null => Ok(()),
                content => out.message(tag, |out| either(out, &content, choices)).map_err(D::Error::custom),
            },
            _ => source.deserialize_any(Slot { out, tag, shape }),
        }
    }
}

fn either(out: &mut Writer, content: &Value, choices: &Struct) -> serde_json::Result<()> {
    for Field { shape, facts, .. } in &choices.fields {
        match shape {
            _ if shape.holds(content) => Slot { out, tag: facts.tags[0], shape }.deserialize(content)?,
            Shape::Bool => out.number(facts.tags[0], 1),
            _ => {}
        }
    }
    Ok(())
}

impl<'de> Visitor<'de> for Slot<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value of the schema's shape")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, flag: bool) -> Result<(), E> {
        self.out.number(self.tag, flag.into());
        Ok(())
    }

    fn visit_f64<E>(self, number: f64) -> Result<(), E> {
        self.out.double(self.tag, number);
        Ok(())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        match i64::try_from(number) {
            Ok(number) => self.visit_i64(number),
            Err(_) => self.visit_f64(number as f64),
        }
    }

    fn visit_i64<E>(self, number: i64) -> Result<(), E> {
        match self.shape {
            Shape::Double => self.out.double(self.tag, number as f64),
            Shape::IntOrString => self.out.message(self.tag, |out| {
                out.number(1, 0);
                out.number(2, number);
            }),
            _ => self.out.number(self.tag, number),
        }
        Ok(())
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        let Slot { out, tag, shape } = self;
        match shape {
            Shape::IntOrString => out.message(tag, |out| {
                out.number(1, 1);
                out.bytes(3, text);
            }),
            Shape::Quantity => out.message(tag, |out| out.bytes(1, text)),
            Shape::Time | Shape::MicroTime => out.message(tag, |out| {
                let time: Timestamp = text.parse().unwrap_or_default();
                out.number(1, time.as_second());
                out.number(2, time.subsec_nanosecond().into());
            }),
            Shape::Bytes => out.bytes(tag, BASE64_STANDARD.decode(text).unwrap_or_default()),
            _ => out.bytes(tag, text),
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<(), A::Error> {
        let Slot { out, tag, shape } = self;
        let shape = if let Shape::List(item) = shape { item } else { shape };
        while source.next_element_seed(Slot { out, tag, shape })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<(), A::Error> {
        let Slot { out, tag, shape } = self;
        match shape {
            Shape::Struct(schema) => out.message(tag, |out| Fields { out, schema }.visit_map(source)),
            Shape::Recursive(name) => out.message(tag, |out| Fields { out, schema: &builtin(name) }.visit_map(source)),
            Shape::Map(shape) => {
                while let Some(key) = source.next_key::<String>()? {
                    out.message(tag, |out| {
                        out.bytes(1, key);
                        // An entry cannot repeat, so a list has a message around it.
                        let (around, tag) = if let Shape::List(_) = **shape { (&[2][..], 1) } else { (&[][..], 2) };
                        out.nested(around, |out| source.next_value_seed(Slot { out, tag, shape }))
                    })?;
                }
                Ok(())
            }
            _ => IgnoredAny.visit_map(source).map(drop),
        }
    }
}
