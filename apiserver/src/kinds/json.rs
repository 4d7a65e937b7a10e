//! Reading canonical objects, in which an absent field and an empty one mean the same.

use serde_json::{Value, json};
use skiff_model::Timestamp;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn count(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Unlike indexing, this adds no field.
pub fn items_mut<'a>(object: &'a mut Value, list: &str) -> &'a mut [Value] {
    object.get_mut(list).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

pub fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// To the second, as metadata has it.
pub fn spell(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// Sets a field, unless it is set.
pub fn fill(object: &mut Value, name: &str, value: impl Into<Value>) {
    if object.get(name).is_none() {
        object[name] = value.into();
    }
}

pub fn remove(object: &mut Value, name: &str) -> Option<Value> {
    object.as_object_mut()?.remove(name)
}

/// Makes a field as it is in `old`, set or not.
pub fn restore(object: &mut Value, old: &Value, name: &str) {
    match old.get(name) {
        Some(value) => object[name] = value.clone(),
        None => drop(remove(object, name)),
    }
}

/// Adds to a list, which need not exist yet.
pub fn push(object: &mut Value, list: &str, item: Value) {
    match &mut object[list] {
        Value::Array(items) => items.push(item),
        unset => *unset = vec![item].into(),
    }
}

/// Keeps a field and the list that has succeeded it, such as `podIP` and `podIPs`, in step. The field wins.
/// `key` is where an item holds the value, unless it is the value itself.
pub fn mirror_first(object: &mut Value, single: &str, list: &str, key: Option<&str>) {
    let listed = items(&object[list]).first().map(|first| key.map_or(first, |key| &first[key]));
    let Some(first) = object.get(single).or(listed).filter(|first| *first != "").cloned() else { return };
    if listed != Some(&first) {
        object[list] = json!([key.map_or(first.clone(), |key| json!({key: first}))]);
    }
    object[single] = first;
}

/// Whether the object's status has this condition as `True`.
pub fn holds(object: &Value, condition: &str) -> bool {
    items(&object["status"]["conditions"]).iter().any(|one| one["type"] == condition && one["status"] == "True")
}

/// A cell of a table.
pub fn or_none(text: String) -> Value {
    if text.is_empty() { "<none>".into() } else { text.into() }
}
