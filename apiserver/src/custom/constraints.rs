//! Checks a value against the keywords of a JSON schema.
//!
//! What an update leaves as it was is not checked again, so that a stricter schema does not freeze old objects.
//! Kubernetes calls that ratcheting.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use regex::Regex;
use serde::Deserialize;
use serde_json::{Number, Value};

use super::rules::{Compiled, Rule};
use crate::kinds::items;
use crate::validation::{self, Check, formats, pattern};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Constraints {
    pub r#type: String,
    pub format: String,
    pub r#enum: Vec<Value>,
    pub default: Option<Value>,
    nullable: bool,
    minimum: Option<Number>,
    maximum: Option<Number>,
    exclusive_minimum: bool,
    exclusive_maximum: bool,
    multiple_of: Option<Number>,
    min_length: i64,
    pub max_length: Option<i64>,
    pattern: Option<String>,
    min_items: i64,
    pub max_items: Option<i64>,
    min_properties: i64,
    pub max_properties: Option<i64>,
    pub required: Vec<String>,
    pub properties: BTreeMap<String, Constraints>,
    #[serde(deserialize_with = "skiff_schema::schema_or_bool")]
    pub additional_properties: Option<Box<Constraints>>,
    pub items: Option<Box<Constraints>>,
    all_of: Vec<Constraints>,
    any_of: Vec<Constraints>,
    one_of: Vec<Constraints>,
    not: Option<Box<Constraints>>,
    #[serde(rename = "x-kubernetes-int-or-string")]
    is_int_or_string: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    pub is_embedded: bool,
    #[serde(rename = "x-kubernetes-list-type")]
    pub list_type: String,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    keys: Vec<String>,
    #[serde(rename = "x-kubernetes-validations")]
    pub rules: Vec<Rule>,
    #[serde(skip)]
    pub is_root: bool,
    #[serde(skip)]
    regex: OnceLock<Option<Arc<Regex>>>,
    #[serde(skip)]
    pub(super) compiled: OnceLock<Box<Compiled>>,
    /// Whether it or any schema inside it has rules.
    #[serde(skip)]
    pub(super) leads_to_rules: OnceLock<bool>,
}

impl Constraints {
    pub fn of_kind(schema: Constraints) -> Constraints {
        Constraints { is_root: true, ..schema }
    }

    pub fn validate(&self, new: &Check, old: Option<&Value>) {
        if old == Some(new.value) || (self.nullable && !new.is_set()) || !self.has_its_type(new) {
            return;
        }
        if !self.r#enum.is_empty() && !self.r#enum.contains(new.value) {
            let quoted =
                |choice: &Value| format!("{:?}", choice.as_str().map_or_else(|| choice.to_string(), String::from));
            let choices: Vec<_> = self.r#enum.iter().map(quoted).collect();
            let detail = format_args!("{}: supported values: {}", new.value, choices.join(", "));
            new.report("FieldValueNotSupported", "Unsupported value", detail);
        }
        match new.value {
            Value::String(text) => self.string(new, text),
            Value::Number(number) => self.number(new, number),
            Value::Array(all) => self.list(new, all, old),
            Value::Object(fields) => {
                size(new, fields.len(), self.min_properties, self.max_properties, "properties");
                self.required
                    .iter()
                    .filter(|name| !fields.contains_key(*name))
                    .for_each(|name| new.at(name).missing(""));
                for (name, of) in fields.keys().filter_map(|name| Some((name, self.part(name)?))) {
                    of.validate(&new.at(name), old.and_then(|old| old.get(name)));
                }
                if self.is_embedded && !self.is_root {
                    embedded(new);
                }
            }
            _ => {}
        }
        self.combinations(new);
    }

    pub fn part(&self, name: &str) -> Option<&Constraints> {
        self.properties.get(name).or(self.additional_properties.as_deref())
    }

    /// Finds what an item was before. Only in a list with keys can one tell.
    pub(super) fn earlier_items<'a>(&self, old: Option<&'a Value>) -> impl Fn(&Value) -> Option<&'a Value> {
        let old = old.filter(|_| !self.keys.is_empty()).map_or(&[][..], items);
        let by_key: HashMap<_, _> = old.iter().map(|item| (self.key(item), item)).collect();
        move |item| if by_key.is_empty() { None } else { by_key.get(&self.key(item)).copied() }
    }

    fn key(&self, item: &Value) -> Value {
        self.keys.iter().filter_map(|key| Some((key, item.get(key)?.clone()))).collect()
    }

    fn has_its_type(&self, new: &Check) -> bool {
        let found = match new.value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) if number.is_i64() => "integer",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        let wanted = if self.is_int_or_string { "integer,string" } else { &self.r#type };
        let fits = wanted.is_empty() || wanted.contains(found) || (wanted, found) == ("number", "integer");
        if !fits {
            mistyped(new, wanted, found);
        }
        fits
    }

    fn string(&self, new: &Check, text: &str) {
        let length = text.chars().count() as i64;
        let regex = |source| self.regex.get_or_init(|| pattern::of_schema(source).ok());
        if let Some(most) = self.max_length.filter(|&most| length > most) {
            new.too_long(most as usize);
        } else if length < self.min_length {
            should(new, format_args!("be at least {} chars long", self.min_length));
        } else if let Some(source) = &self.pattern
            && !regex(source).as_ref().is_some_and(|regex| regex.is_match(text))
        {
            should(new, format_args!("match '{source}'"));
        }
        if !self.format.is_empty() && !formats::allows(&self.format, text) {
            mistyped(new, &self.format, text);
        }
    }

    fn number(&self, new: &Check, number: &Number) {
        let float = |number: &Number| number.as_f64().unwrap_or_default();
        let bounds = [
            (&self.minimum, self.exclusive_minimum, std::cmp::Ordering::Greater, "greater"),
            (&self.maximum, self.exclusive_maximum, std::cmp::Ordering::Less, "less"),
        ];
        for (bound, is_exclusive, side, word) in bounds {
            let Some(bound) = bound else { continue };
            let whole = number.as_i64().zip(bound.as_i64()).map(|(number, bound)| number.cmp(&bound));
            let order = whole.unwrap_or_else(|| float(number).total_cmp(&float(bound)));
            if order != side && (is_exclusive || order.is_ne()) {
                should(new, format_args!("be {word} than{} {bound}", if is_exclusive { "" } else { " or equal to" }));
            }
        }
        if let Some(step) = &self.multiple_of {
            let whole = number.as_i64().zip(step.as_i64()).map(|(number, step)| number.checked_rem(step) == Some(0));
            let times = float(number) / float(step);
            if !whole.unwrap_or((times - times.round()).abs() <= 1e-9 * times.abs()) {
                should(new, format_args!("be a multiple of {step}"));
            }
        }
    }

    fn list(&self, new: &Check, all: &[Value], old: Option<&Value>) {
        size(new, all.len(), self.min_items, self.max_items, "items");
        if let Some(of) = &self.items {
            let earlier = self.earlier_items(old);
            new.items().for_each(|item| of.validate(&item, earlier(item.value)));
        }
        if matches!(self.list_type.as_str(), "set" | "map") {
            let mut seen = HashSet::new();
            for item in new.items() {
                let key = if self.keys.is_empty() { item.value.clone() } else { self.key(item.value) };
                seen.replace(key).inspect(|key| item.showing(key).duplicate());
            }
        }
    }

    fn combinations(&self, new: &Check) {
        let problems = |of: &Constraints| new.trial(|new| of.validate(new, None));
        let valid = |choices: &[Constraints]| choices.iter().filter(|of| problems(of).is_empty()).count();
        // The choice that comes closest says best what to mend.
        let explain =
            |choices: &[Constraints]| new.adopt(choices.iter().map(problems).min_by_key(Vec::len).unwrap_or_default());
        let must = |what: &str| new.overall(format_args!("\"\": \"{}\" must {what}", new.path()));

        if !self.any_of.is_empty() && valid(&self.any_of) == 0 {
            must("validate at least one schema (anyOf)");
            explain(&self.any_of);
        }
        match valid(&self.one_of) {
            0 if !self.one_of.is_empty() => {
                must("validate one and only one schema (oneOf). Found none valid");
                explain(&self.one_of);
            }
            0 | 1 => {}
            count => must(&format!("validate one and only one schema (oneOf). Found {count} valid alternatives")),
        }
        let failed: Vec<_> = self.all_of.iter().map(problems).filter(|found| !found.is_empty()).collect();
        if !failed.is_empty() {
            let remark = if failed.len() == self.all_of.len() { ". None validated" } else { "" };
            must(&format!("validate all the schemas (allOf){remark}"));
            failed.into_iter().for_each(|found| new.adopt(found));
        }
        if self.not.as_ref().is_some_and(|of| problems(of).is_empty()) {
            must("not validate the schema (not)");
        }
    }
}

fn size(new: &Check, count: usize, least: i64, most: Option<i64>, what: &str) {
    if (count as i64) < least {
        should(&new.showing(&count.into()), format_args!("have at least {least} {what}"));
    }
    if let Some(most) = most.filter(|&most| count as i64 > most) {
        let plural = if most == 1 { "" } else { "s" };
        new.report("FieldValueTooMany", "Too many", format_args!("{count}: must have at most {most} item{plural}"));
    }
}

/// An object of another kind, inside this one.
fn embedded(object: &Check) {
    for field in ["apiVersion", "kind"].map(|name| object.at(name)) {
        if field.required().is_set() && !field.value.is_string() {
            field.invalid("must be a string");
        }
    }
    let metadata = object.at("metadata");
    metadata.at("name").follows(validation::path_segment);
    validation::labels(&metadata.at("labels"));
    validation::annotations(&metadata.at("annotations"));
}

fn should(new: &Check, what: impl Display) {
    new.invalid(format_args!("{} in body should {what}", new.path()));
}

fn mistyped(new: &Check, wanted: &str, found: &str) {
    let detail = format_args!("{found:?}: {} in body must be of type {wanted}: {found:?}", new.path());
    new.report("FieldValueTypeInvalid", "Invalid value", detail);
}
