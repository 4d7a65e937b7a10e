//! Puts into words what a check has found.

use std::collections::BTreeSet;

use serde_json::Value;

/// Where a check has found fault, and with which values.
pub struct Found {
    /// As in `pod` and `containers "a", "b"`.
    places: Vec<String>,
    count: usize,
    pub values: BTreeSet<String>,
}

impl Found {
    pub fn among<'a>(
        noun: &str,
        parts: impl Iterator<Item = &'a Value>,
        wrong: impl Fn(&Value) -> Vec<String>,
    ) -> Found {
        let faults = parts.map(|part| (&part["name"], wrong(part))).filter(|(_, values)| !values.is_empty());
        let (names, values): (Vec<_>, Vec<_>) = faults.unzip();
        Found::called(format!("{} {}", plural(noun, names.len()), join(&names)), names.len(), values.concat())
    }

    pub fn called(place: String, count: usize, values: Vec<String>) -> Found {
        let places = if values.is_empty() { Vec::new() } else { vec![place] };
        Found { places, count, values: values.into_iter().collect() }
    }

    pub fn add(&mut self, other: Found) {
        self.places.extend(other.places);
        self.values.extend(other.values);
    }

    pub fn say(&self, sentence: impl Fn(&Found) -> String) -> Vec<String> {
        if self.places.is_empty() { Vec::new() } else { vec![sentence(self)] }
    }

    pub fn must(&self, duty: &str) -> Vec<String> {
        self.say(|it| format!("{} must {duty}", it.who()))
    }

    pub fn who(&self) -> String {
        self.places.join(" and ")
    }

    pub fn who_uses(&self) -> String {
        format!("{} {}", self.who(), if self.count == 1 { "uses" } else { "use" })
    }

    pub fn quoted(&self) -> String {
        join(self.values.iter().map(|value| format!("\"{value}\"")))
    }
}

pub fn plural(noun: &str, count: usize) -> String {
    if count == 1 { noun.into() } else { format!("{noun}s") }
}

pub fn join(parts: impl IntoIterator<Item: ToString>) -> String {
    parts.into_iter().map(|part| part.to_string()).collect::<Vec<_>>().join(", ")
}
