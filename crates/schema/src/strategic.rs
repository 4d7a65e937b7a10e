//! Strategic merge patch: a merge patch in which the schema says which lists merge, and by what key.

use std::collections::{HashMap, HashSet};
use std::mem;

use serde_json::{Map, Value};

use crate::order::{NewItems, interleave};
use crate::{Field, Shape, Struct};

#[derive(Debug, thiserror::Error)]
#[error("invalid strategic merge patch: {0}")]
pub struct BadPatch(String);

const DIRECTIVE: &str = "$patch";

pub fn merge(object: &mut Value, patch: &Value, schema: &Struct) -> Result<(), BadPatch> {
    let patch = patch.as_object().ok_or_else(|| BadPatch("it is not an object".into()))?;
    merge_object(object, patch, Some(schema))
}

/// Without a schema, as in a map or an unknown field, no list merges.
fn merge_object(target: &mut Value, patch: &Map<String, Value>, schema: Option<&Struct>) -> Result<(), BadPatch> {
    let mut fields = match (target.take(), directive(patch)?) {
        (_, Directive::Delete) => return Ok(()),
        (Value::Object(fields), Directive::Merge) => fields,
        _ => Map::new(),
    };
    if let Some(kept) = patch.get("$retainKeys").and_then(Value::as_array) {
        let kept: HashSet<_> = kept.iter().filter_map(Value::as_str).collect();
        fields.retain(|name, _| kept.contains(name.as_str()));
    }
    let mut merged_lists = HashSet::new();
    for (key, change) in patch.iter().filter(|(key, _)| *key != DIRECTIVE && *key != "$retainKeys") {
        let name =
            key.strip_prefix("$setElementOrder/").or(key.strip_prefix("$deleteFromPrimitiveList/")).unwrap_or(key);
        let field = schema.and_then(|schema| schema.field(name));
        let slot = fields.entry(name).or_insert(Value::Null);
        match (field, change) {
            (Some(field), Value::Array(_)) if field.facts.has_strategy("merge") => {
                if merged_lists.insert(name) {
                    merge_list(slot, patch, field)?;
                }
            }
            _ if name != key => {}
            (_, Value::Object(change)) => {
                if field.is_some_and(|field| field.facts.has_strategy("replace")) {
                    slot.take();
                }
                merge_object(slot, change, field.and_then(|field| struct_of(&field.shape)))?;
            }
            _ => *slot = change.clone(),
        }
        if slot.is_null() {
            fields.remove(name);
        }
    }
    *target = Value::Object(fields);
    Ok(())
}

/// Applies all that `patch`, the object around the list, says about it.
fn merge_list(target: &mut Value, patch: &Map<String, Value>, field: &Field) -> Result<(), BadPatch> {
    let part = |prefix| patch.get(&format!("{prefix}{}", field.name)).and_then(Value::as_array).map_or(&[][..], |p| p);
    let key_of = |item: &Value| match &field.facts.merge_key {
        None => Ok(item.clone()),
        Some(key) => item.get(key).cloned().ok_or_else(|| BadPatch(format!("an item of {} has no {key}", field.name))),
    };

    let mut items = target.as_array_mut().map(mem::take).unwrap_or_default();
    let mut deleted: HashSet<_> = part("$deleteFromPrimitiveList/").iter().cloned().collect();
    let mut changes = Vec::new();
    for change in part("") {
        match change.as_object().map_or(Ok(Directive::Merge), directive)? {
            Directive::Replace => items.clear(),
            Directive::Delete => drop(deleted.insert(key_of(change)?)),
            Directive::Merge => changes.push(change),
        }
    }
    items.retain(|item| !key_of(item).is_ok_and(|key| deleted.contains(&key)));

    let old_length = items.len();
    let mut positions: HashMap<_, _> =
        items.iter().enumerate().rev().filter_map(|(at, item)| Some((key_of(item).ok()?, at))).collect();
    for &change in &changes {
        let position = *positions.entry(key_of(change)?).or_insert(items.len());
        items.resize(items.len().max(position + 1), Value::Null);
        match change {
            Value::Object(change) => merge_object(&mut items[position], change, struct_of(&field.shape))?,
            scalar => items[position] = scalar.clone(),
        }
    }

    let mut ranks = HashMap::new();
    for item in part("$setElementOrder/").iter().chain(changes) {
        let next = ranks.len();
        ranks.entry(key_of(item)?).or_insert(next);
    }
    let rank = |(_, item): &(usize, Value)| key_of(item).ok().and_then(|key| ranks.get(&key).copied());
    let (mut mentioned, unmentioned): (Vec<_>, Vec<_>) =
        items.into_iter().enumerate().partition(|one| rank(one).is_some());
    mentioned.sort_by_cached_key(rank);
    let mentioned = mentioned.into_iter().map(|(position, item)| ((position < old_length).then_some(position), item));
    *target = interleave(unmentioned, mentioned, NewItems::First).into();
    Ok(())
}

enum Directive {
    Merge,
    Replace,
    Delete,
}

fn directive(patch: &Map<String, Value>) -> Result<Directive, BadPatch> {
    match patch.get(DIRECTIVE).map(|directive| (directive.as_str(), directive)) {
        None | Some((Some("merge"), _)) => Ok(Directive::Merge),
        Some((Some("replace"), _)) => Ok(Directive::Replace),
        Some((Some("delete"), _)) => Ok(Directive::Delete),
        Some((_, other)) => Err(BadPatch(format!("unknown {DIRECTIVE} directive {other}"))),
    }
}

fn struct_of(shape: &Shape) -> Option<&Struct> {
    match shape {
        Shape::Struct(schema) => Some(schema),
        Shape::List(item) => struct_of(item),
        _ => None,
    }
}
