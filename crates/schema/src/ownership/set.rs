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
        let mut steps = Map::new();
        steps.extend(self.children.into_iter().map(|(step, child)| (step, child.into_json())));
        mark(&mut steps, self.member);
        Value::Object(steps)
    }
}

/// The same operations on a set that stays as `fieldsV1`. A write touches few of an object's fields, so these walk only
/// those, where reading the whole set would take much of the write's time.
impl FieldSet {
    pub fn add_to(self, json: &mut Value) {
        let is_member = self.member || is_member(json);
        let Some(steps) = json.as_object_mut() else { return };
        for (step, child) in self.children {
            match steps.get_mut(&step) {
                Some(inner) => child.add_to(inner),
                None => _ = steps.insert(step, child.into_json()),
            }
        }
        mark(steps, is_member);
    }

    /// Whether anything is left.
    pub fn subtract_from(&self, json: &mut Value) -> bool {
        let is_member = !self.member && is_member(json);
        let Some(steps) = json.as_object_mut() else { return false };
        steps.remove(".");
        for (step, child) in &self.children {
            if steps.get_mut(step).is_some_and(|inner| !child.subtract_from(inner)) {
                steps.remove(step);
            }
        }
        mark(steps, is_member);
        is_member || !steps.is_empty()
    }

    /// The members of both sets, each as `.spec.containers[name="web"].image`.
    pub fn shared_paths(&self, json: &Value, path: &str, found: &mut Vec<String>) {
        if self.member && is_member(json) {
            found.push(path.into());
        }
        for (step, child) in &self.children {
            if let Some(inner) = json.get(step) {
                child.shared_paths(inner, &format!("{path}{}", spell(step)), found);
            }
        }
    }
}

fn is_member(json: &Value) -> bool {
    json.as_object().is_some_and(|steps| steps.is_empty() || steps.contains_key("."))
}

fn mark(steps: &mut Map<String, Value>, is_member: bool) {
    if is_member && !steps.is_empty() {
        steps.insert(".".into(), Value::Object(Map::new()));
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

#[cfg(test)]
mod tests {
    use super::*;

    fn any(random: &mut fastrand::Rng, depth: u8) -> FieldSet {
        let mut set = FieldSet { member: depth < 3 && random.bool(), ..FieldSet::default() };
        for name in ["f:a", "f:b"].into_iter().filter(|_| depth > 0) {
            set.add_child(|| name.into(), any(random, depth - 1));
        }
        set
    }

    #[test]
    fn a_set_changes_in_the_same_way_as_json() {
        for seed in 0..500 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let (mut set, more, less) = (any(random, 3), any(random, 3), any(random, 3));
            let mut json = set.clone().into_json();
            set.add(more.clone());
            more.add_to(&mut json);
            assert_eq!(FieldSet::from_json(&json), set, "seed {seed}");
            set.subtract(&less);
            less.subtract_from(&mut json);
            assert_eq!(FieldSet::from_json(&json), set, "seed {seed}");
        }
    }
}
