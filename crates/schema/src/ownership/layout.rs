//! How the schema divides a value into parts that can have different owners, and the walks over those parts.

use std::collections::HashMap;
use std::mem;

use serde_json::{Map, Value};

use super::set::FieldSet;
use crate::order::{NewItems, interleave};
use crate::table::Topology;
use crate::{Field, Shape, Struct};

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
}

impl<'a> Layout<'a> {
    /// The fields of `new` that `old` lacks, or has with another value.
    pub fn changes(self, old: Option<&Value>, new: &Value) -> FieldSet {
        if old == Some(new) {
            return FieldSet::default();
        }
        let mut set = FieldSet { member: old.is_none() || matches!(self, Layout::Leaf), ..FieldSet::default() };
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
        let mut set = FieldSet { member: is_empty || matches!(self, Layout::Leaf), ..FieldSet::default() };
        for (name, value) in self.fields(config) {
            set.add_child(|| field_step(name), self.field(name).claims(value));
        }
        for (step, item) in self.items(config) {
            set.add_child(|| step, FieldSet { member: true, ..self.item().claims(item) });
        }
        set
    }

    /// Lays `config` over `live`.
    pub fn merge(self, live: &mut Value, config: &Value) {
        match (self, &mut *live) {
            (Layout::Struct(_) | Layout::Map(_), Value::Object(fields)) => {
                for (name, value) in self.fields(config) {
                    self.field(name).merge(fields.entry(name).or_insert(Value::Null), value);
                }
            }
            (Layout::Set | Layout::Keyed(..), Value::Array(items)) => {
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
            _ => *live = config.clone(),
        }
    }

    /// Removes what a manager once claimed, in `claimed`, and nobody owns now.
    pub fn prune(self, value: &mut Value, claimed: &FieldSet, owned: &FieldSet) {
        // A struct's field is held by whoever holds anything inside it. An item is held only in its own right.
        let holds = |set: &FieldSet| set.member || (matches!(self, Layout::Struct(_)) && !set.is_empty());
        let keep = |step: String, layout: Layout, part: &mut Value| {
            let Some(claimed) = claimed.children.get(&step) else { return true };
            let nothing = FieldSet::default();
            let owned = owned.children.get(&step).unwrap_or(&nothing);
            layout.prune(part, claimed, owned);
            holds(owned) || !holds(claimed)
        };
        match (self, value) {
            (Layout::Leaf, _) => {}
            (_, Value::Object(fields)) => fields.retain(|name, part| keep(field_step(name), self.field(name), part)),
            (_, Value::Array(items)) => items.retain_mut(|item| keep(self.step(item), self.item(), item)),
            _ => {}
        }
    }

    fn of(shape: &'a Shape) -> Layout<'a> {
        match shape {
            Shape::Struct(schema) if !schema.atomic => Layout::Struct(schema),
            Shape::Map(values) => Layout::Map(values),
            _ => Layout::Leaf,
        }
    }

    fn field(self, name: &str) -> Layout<'a> {
        let Field { shape, facts, .. } = match self {
            Layout::Map(values) => return Layout::of(values),
            Layout::Struct(schema) if let Some(field) = schema.field(name) => field,
            _ => return Layout::Leaf,
        };
        match (facts.topology, shape) {
            (Some(Topology::Atomic), _) => Layout::Leaf,
            (Some(Topology::Set), _) => Layout::Set,
            (Some(Topology::Map), Shape::List(item)) if let Shape::Struct(item) = &**item => {
                Layout::Keyed(item, &facts.keys)
            }
            _ => Layout::of(shape),
        }
    }

    fn item(self) -> Layout<'a> {
        match self {
            Layout::Keyed(schema, _) if !schema.atomic => Layout::Struct(schema),
            _ => Layout::Leaf,
        }
    }

    fn fields(self, value: &Value) -> impl Iterator<Item = (&String, &Value)> {
        value.as_object().filter(|_| !matches!(self, Layout::Leaf)).into_iter().flatten()
    }

    fn items(self, value: &Value) -> impl Iterator<Item = (String, &Value)> {
        let items = value.as_array().filter(|_| !matches!(self, Layout::Leaf));
        items.into_iter().flatten().map(move |item| (self.step(item), item))
    }

    fn step(self, item: &Value) -> String {
        let Layout::Keyed(schema, keys) = self else { return format!("v:{item}") };
        let default =
            |key: &str| schema.field(key).map(|field| field.facts.default.clone().unwrap_or(field.shape.zero()));
        let key: Value = keys.iter().map(|key| (key, item.get(key).cloned().or_else(|| default(key)))).collect();
        format!("k:{key}")
    }
}

pub(super) fn field_step(name: &str) -> String {
    ["f:", name].concat()
}
