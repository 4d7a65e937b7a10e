//! A set of fields, as a tree. Its steps are spelled as in `fieldsV1`: `f:name`, `k:{"key":…}` and `v:value`.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct FieldSet {
    /// Whether this field is itself in the set, and not only on the way to some that are.
    pub member: bool,
    /// None is empty.
    pub children: BTreeMap<String, FieldSet>,
}

impl FieldSet {
    pub fn is_empty(&self) -> bool {
        !self.member && self.children.is_empty()
    }

    pub fn add_child(&mut self, step: impl FnOnce() -> String, child: FieldSet) {
        if !child.is_empty() {
            self.children.insert(step(), child);
        }
    }

    pub fn add(&mut self, other: FieldSet) {
        if self.is_empty() {
            *self = other;
            return;
        }
        self.member |= other.member;
        for (step, child) in other.children {
            self.children.entry(step).or_default().add(child);
        }
    }

    pub fn subtract(&mut self, other: &FieldSet) {
        self.member &= !other.member;
        self.children.retain(|step, child| {
            other.children.get(step).inspect(|other| child.subtract(other));
            !child.is_empty()
        });
    }

    /// The members of both sets, each as `.spec.containers[name="web"].image`.
    pub fn shared_paths(&self, other: &FieldSet, path: &str, found: &mut Vec<String>) {
        if self.member && other.member {
            found.push(path.into());
        }
        for (step, child) in &self.children {
            if let Some(other) = other.children.get(step) {
                child.shared_paths(other, &format!("{path}{}", spell(step)), found);
            }
        }
    }

    /// Reads `fieldsV1`, where a member is an empty object or one with the key `.`.
    pub fn from_json(json: &Value) -> FieldSet {
        let steps = json.as_object().into_iter().flatten().filter(|(step, _)| *step != ".");
        let child = |json: &Value| {
            let set = FieldSet::from_json(json);
            FieldSet { member: set.is_empty() || json.get(".").is_some(), ..set }
        };
        FieldSet { member: false, children: steps.map(|(step, json)| (step.clone(), child(json))).collect() }
    }

    pub fn into_json(self) -> Value {
        let mut json = Map::new();
        if self.member && !self.children.is_empty() {
            json.insert(".".into(), Value::Object(Map::new()));
        }
        json.extend(self.children.into_iter().map(|(step, child)| (step, child.into_json())));
        Value::Object(json)
    }
}

pub fn spell(step: &str) -> String {
    match step.split_once(':') {
        Some(("k", key)) => {
            let key: Map<_, _> = serde_json::from_str(key).unwrap_or_default();
            format!("[{}]", key.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(","))
        }
        Some(("v", value)) => format!("[={value}]"),
        Some((_, name)) => format!(".{name}"),
        None => step.into(),
    }
}
