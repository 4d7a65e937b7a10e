//! How the schema divides a value into parts that can have different owners, and the walks over those parts.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::mem;

use serde::Serializer;
use serde_json::{Map, Value};

use super::set::{FieldSet, spell};
use crate::order::{NewItems, interleave};
use crate::structure::object_meta;
use crate::table::Topology;
use crate::{Field, Shape, Struct, Structure};

#[derive(Clone, Copy)]
pub(super) enum Layout<'a> {
    /// Owned whole.
    Leaf,
    Struct(&'a Struct),
    Map(&'a Shape),
    /// A list of scalars, each its own key.
    Set,
    /// A list of structs, told apart by these fields.
    Keyed(&'a Struct, &'a [String]),
    /// These two are [`Layout::Struct`] and [`Layout::Keyed`] for a custom kind.
    CustomObject(&'a Structure),
    CustomKeyed(&'a Structure, &'a [String]),
}

impl<'a> Layout<'a> {
    pub fn of_kind(schema: &'a Struct) -> Layout<'a> {
        schema.json_schema.as_ref().map_or(Layout::Struct(schema), |custom| Layout::CustomObject(custom.structure()))
    }

    /// The fields of `new` that `old` lacks, or has with another value.
    pub fn changes(self, old: Option<&Value>, new: &Value) -> FieldSet {
        if old == Some(new) {
            return FieldSet::default();
        }
        let mut set = FieldSet {
            member: old.is_none_or(|old| !old.is_null() && !self.divides(old)) || !self.divides(new),
            ..FieldSet::default()
        };
        if !self.divides(new) {
            return set;
        }
        for (name, value) in self.fields(new) {
            set.add_child(|| field_step(name), self.field(name).changes(old.and_then(|old| old.get(name)), value));
        }
        let old_items: HashMap<_, _> = old.into_iter().flat_map(|old| self.items(old)).collect();
        for (step, item) in self.items(new) {
            let changes = self.item().changes(old_items.get(&step).copied(), item);
            set.add_child(|| step, changes);
        }
        set
    }

    /// The fields that an applied configuration speaks for.
    pub fn claims(self, config: &Value) -> FieldSet {
        let is_empty = config.as_object().is_some_and(Map::is_empty);
        let mut set = FieldSet { member: is_empty || !self.divides(config), ..FieldSet::default() };
        for (name, value) in self.fields(config) {
            let claims = self.field(name).claims(value);
            set.add_child(|| field_step(name), FieldSet { member: claims.member || !self.declares(name), ..claims });
        }
        for (step, item) in self.items(config) {
            set.add_child(|| step, FieldSet { member: true, ..self.item().claims(item) });
        }
        set
    }

    /// The first item in `config` that cannot be told from the others: its path, and why.
    pub fn ambiguity(self, config: &Value) -> Option<String> {
        let mut seen = HashSet::new();
        let mut in_fields = self
            .fields(config)
            .filter_map(|(name, value)| Some(format!(".{name}{}", self.field(name).ambiguity(value)?)));
        let mut in_items = self.items(config).filter_map(|(step, item)| match self.item().ambiguity(item) {
            Some(inner) => Some(spell(&step) + &inner),
            None if step == "k:{}" => Some(": an item has none of the fields that are the list's keys".into()),
            None => seen.replace(step).map(|step| format!(": duplicate entries for key {}", spell(&step))),
        });
        in_fields.next().or_else(|| in_items.next())
    }

    /// Lays `config` over `live`.
    pub fn merge(self, live: &mut Value, config: &Value) {
        let (has_parts, is_by_parts) = (self.divides(live), self.divides(live) && self.divides(config));
        match &mut *live {
            Value::Object(fields) if is_by_parts => {
                for (name, value) in self.fields(config) {
                    self.field(name).merge(fields.entry(name).or_insert(Value::Null), value);
                }
            }
            Value::Array(items) if is_by_parts => {
                let mut positions: HashMap<_, _> =
                    items.iter().enumerate().map(|(at, item)| (self.step(item), at)).collect();
                let merged = self.items(config).map(|(step, change)| {
                    let position = positions.remove(&step);
                    let mut item = position.map(|position| items[position].take()).unwrap_or_default();
                    self.item().merge(&mut item, change);
                    (position, item)
                });
                let mentioned: Vec<_> = merged.collect();
                let unmentioned = mem::take(items).into_iter().enumerate().filter(|(_, item)| !item.is_null());
                *items = interleave(unmentioned, mentioned, NewItems::Last);
            }
            // Null says nothing of the parts, which may be other managers'.
            _ if config.is_null() && has_parts => {}
            _ => *live = config.clone(),
        }
    }

    /// Removes what a manager once claimed, in `claimed`, and nobody owns now.
    pub fn prune(self, value: &mut Value, claimed: &FieldSet, owned: &FieldSet) {
        let keep = |step: String, is_declared: bool, layout: Layout, part: &mut Value| {
            // A struct's field is held by whoever holds anything inside it. An item is held only in its own right.
            let holds = |set: &FieldSet| set.member || (is_declared && !set.is_empty());
            let Some(claimed) = claimed.children.get(&step) else { return true };
            let nothing = FieldSet::default();
            let owned = owned.children.get(&step).unwrap_or(&nothing);
            layout.prune(part, claimed, owned);
            holds(owned) || !holds(claimed)
        };
        match value {
            _ if !self.divides(value) => {}
            Value::Object(fields) => {
                fields.retain(|name, part| keep(field_step(name), self.declares(name), self.field(name), part))
            }
            Value::Array(items) => items.retain_mut(|item| keep(self.step(item), false, self.item(), item)),
            _ => {}
        }
    }

    /// Whether `value` has parts. A custom object's may be of another type than its schema says, or of any.
    fn divides(self, value: &Value) -> bool {
        match self {
            Layout::Leaf => false,
            Layout::Struct(_) | Layout::Map(_) | Layout::CustomObject(_) => value.is_object(),
            Layout::Set | Layout::Keyed(..) | Layout::CustomKeyed(..) => value.is_array(),
        }
    }

    /// Whether the schema has a field of this name, and does not just allow any.
    fn declares(self, name: &str) -> bool {
        match self {
            Layout::CustomObject(of) => of.properties.contains_key(name) || (of.is_embedded && name == "metadata"),
            _ => matches!(self, Layout::Struct(_)),
        }
    }

    fn of(shape: &'a Shape) -> Layout<'a> {
        match shape {
            Shape::Struct(schema) if !schema.atomic => Layout::Struct(schema),
            Shape::Map(values) => Layout::Map(values),
            Shape::Any => Layout::Map(shape),
            _ => Layout::Leaf,
        }
    }

    fn of_custom(of: &'a Structure) -> Layout<'a> {
        match (of.topology, &of.items) {
            (Some(Topology::Set), _) => Layout::Set,
            (Some(Topology::Map), Some(item)) => Layout::CustomKeyed(item, &of.keys),
            (Some(Topology::Atomic), _) => Layout::Leaf,
            _ => Layout::CustomObject(of),
        }
    }

    fn field(self, name: &str) -> Layout<'a> {
        let Field { shape, facts, .. } = match self {
            Layout::Map(values) => return Layout::of(values),
            Layout::CustomObject(of) if of.is_embedded && name == "metadata" => return Layout::Struct(object_meta()),
            Layout::CustomObject(of) => return of.part(name).map_or(Layout::Map(&Shape::Any), Layout::of_custom),
            Layout::Struct(schema) if let Some(field) = schema.field(name) => field,
            _ => return Layout::Leaf,
        };
        match (facts.topology, shape) {
            (Some(Topology::Atomic), _) => Layout::Leaf,
            (Some(Topology::Set), _) => Layout::Set,
            (Some(Topology::Granular), Shape::Struct(schema)) => Layout::Struct(schema),
            (Some(Topology::Map), Shape::List(item)) if let Shape::Struct(item) = &**item => {
                Layout::Keyed(item, &facts.keys)
            }
            _ => Layout::of(shape),
        }
    }

    fn item(self) -> Layout<'a> {
        match self {
            Layout::Keyed(schema, _) if !schema.atomic => Layout::Struct(schema),
            Layout::CustomKeyed(item, _) => Layout::of_custom(item),
            _ => Layout::Leaf,
        }
    }

    fn fields(self, value: &Value) -> impl Iterator<Item = (&String, &Value)> {
        value.as_object().filter(|_| self.divides(value)).into_iter().flatten()
    }

    fn items(self, value: &Value) -> impl Iterator<Item = (String, &Value)> {
        let items = value.as_array().filter(|_| self.divides(value));
        items.into_iter().flatten().map(move |item| (self.step(item), item))
    }

    fn step(self, item: &Value) -> String {
        let (Layout::Keyed(_, keys) | Layout::CustomKeyed(_, keys)) = self else { return format!("v:{item}") };
        let default = |key: &str| match self {
            Layout::Keyed(of, _) => {
                of.field(key).map(|field| field.facts.default.clone().unwrap_or(field.shape.zero()))
            }
            Layout::CustomKeyed(of, _) => of.part(key)?.default.clone(),
            _ => None,
        };
        let value = |key: &str| item.get(key).map(Cow::Borrowed).or_else(|| default(key).map(Cow::Owned));
        let mut parts: Vec<_> = keys.iter().filter_map(|key| Some((key, value(key)?))).collect();
        parts.sort_by_key(|(key, _)| *key);
        let mut step = Vec::with_capacity(64);
        step.extend(b"k:");
        serde_json::Serializer::new(&mut step).collect_map(parts).expect("a value is JSON");
        String::from_utf8(step).expect("JSON is text")
    }
}

pub(super) fn field_step(name: &str) -> String {
    ["f:", name].concat()
}
