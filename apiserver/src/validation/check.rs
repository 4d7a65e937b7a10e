//! A cursor over an object, through which rules read a field and report what is wrong with it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;

use serde_json::Value;
use skiff_model::FieldPath;

use crate::kinds::{items, text};

/// An answer is no clearer for listing more.
const MOST_PROBLEMS: usize = 100;

/// One of the `causes` of a 422.
#[derive(Debug, serde::Serialize)]
pub struct Problem {
    pub reason: &'static str,
    pub field: String,
    pub message: String,
}

/// A field, set or not. Rules about its value say nothing if it is not set; only [`Check::required`] minds.
#[derive(Clone, Copy)]
pub struct Check<'a> {
    pub value: &'a Value,
    path: FieldPath<'a>,
    problems: &'a RefCell<Vec<Problem>>,
}

impl<'a> Check<'a> {
    pub(crate) fn run(object: &Value, rules: impl FnOnce(&Check)) -> Result<(), Vec<Problem>> {
        let problems = RefCell::default();
        rules(&Check { value: object, path: FieldPath::Root, problems: &problems });
        let problems = problems.into_inner();
        if problems.is_empty() { Ok(()) } else { Err(problems) }
    }

    // Moving.

    pub fn at<'b>(&'b self, name: &'b str) -> Check<'b> {
        Check { value: &self.value[name], path: self.path.field(name), ..*self }
    }

    /// An entry of a map.
    pub fn key<'b>(&'b self, key: &'b str) -> Check<'b> {
        Check { value: &self.value[key], path: self.path.key(key), ..*self }
    }

    pub fn items(&self) -> impl Iterator<Item = Check<'_>> {
        items(self.value).iter().enumerate().map(|(index, value)| Check { value, path: self.path.item(index), ..*self })
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, Check<'_>)> {
        let entries = self.value.as_object().into_iter().flatten();
        entries.map(|(key, value)| (key.as_str(), Check { value, path: self.path.key(key), ..*self }))
    }

    /// The same place with another value, for a rule about a key or about something that must not be shown.
    pub fn showing<'b>(&'b self, value: &'b Value) -> Check<'b> {
        Check { value, ..*self }
    }

    // Reading.

    pub fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    pub fn text(&self) -> &'a str {
        text(self.value)
    }

    pub fn count(&self) -> i64 {
        self.value.as_i64().unwrap_or_default()
    }

    pub fn path(&self) -> impl Display {
        self.path
    }

    /// Whether any rule has reported such a problem, anywhere in the object.
    pub fn has_found(&self, test: impl Fn(&Problem) -> bool) -> bool {
        self.problems.borrow().iter().any(test)
    }

    /// What `rules` would report from here. Nothing is reported, unless it is then given to [`Check::adopt`].
    pub fn trial(&self, rules: impl FnOnce(&Check)) -> Vec<Problem> {
        let problems = RefCell::default();
        rules(&Check { value: self.value, path: self.path, problems: &problems });
        problems.into_inner()
    }

    /// Applies `rules`, and says whether they found nothing.
    pub fn passes(&self, rules: impl FnOnce(&Check)) -> bool {
        let problems = self.trial(rules);
        let passed = problems.is_empty();
        self.adopt(problems);
        passed
    }

    // Rules.

    pub fn required(&self) -> &Self {
        if !self.is_set() || self.value == "" {
            self.missing("");
        }
        self
    }

    /// For a field that may be left out, but not be empty.
    pub fn if_set(&self) -> &Self {
        if self.is_set() { self.required() } else { self }
    }

    /// `rule` says what is wrong with a text. An empty one is left to [`Check::required`].
    pub fn follows(&self, rule: fn(&str) -> Vec<String>) {
        if !self.text().is_empty() {
            rule(self.text()).into_iter().for_each(|why| self.invalid(why));
        }
    }

    /// For the key of a map, which is there even if it is empty.
    pub fn key_follows(&self, key: &str, rule: fn(&str) -> Vec<String>) {
        rule(key).into_iter().for_each(|why| self.showing(&key.into()).invalid(why));
    }

    pub fn one_of(&self, choices: &[impl AsRef<str>]) {
        if !self.text().is_empty() && !choices.iter().any(|choice| choice.as_ref() == self.text()) {
            let choices: Vec<_> = choices.iter().map(|choice| format!("{:?}", choice.as_ref())).collect();
            let detail = format!("{}: supported values: {}", self.value, choices.join(", "));
            self.report("FieldValueNotSupported", "Unsupported value", detail);
        }
    }

    pub fn non_negative(&self) {
        if self.count() < 0 {
            self.invalid("must be greater than or equal to 0");
        }
    }

    pub fn positive(&self) {
        if self.is_set() && self.count() <= 0 {
            self.invalid("must be greater than 0");
        }
    }

    pub fn between(&self, least: i64, most: i64) {
        if self.value.is_number() && !(least..=most).contains(&self.count()) {
            self.invalid(format!("must be between {least} and {most}, inclusive"));
        }
    }

    pub fn at_most_bytes(&self, most: usize) {
        if self.text().len() > most {
            self.too_long(most);
        }
    }

    /// `old` is `None` on a create.
    pub fn unchanged(&self, old: Option<&Value>) {
        if old.is_some_and(|old| old != self.value) {
            self.invalid("field is immutable");
        }
    }

    /// No two items of this list have the same `field`.
    pub fn unique_by(&self, field: &str) {
        let mut seen = HashSet::new();
        for item in self
            .items()
            .filter(|item| item.value[field].as_str().is_some_and(|name| !name.is_empty() && !seen.insert(name)))
        {
            item.at(field).duplicate();
        }
    }

    /// Exactly one of the fields for which `is_choice` holds is set. `what` names them.
    pub fn exactly_one(&self, what: &str, is_choice: impl Fn(&str) -> bool) {
        let mut chosen = self.entries().map(|(name, _)| name).filter(|name| is_choice(name));
        if self.is_set() && chosen.next().is_none() {
            self.missing(format!("must specify a {what}"));
        }
        chosen.for_each(|extra| self.at(extra).forbidden(format!("may not specify more than 1 {what}")));
    }

    // Reporting.

    pub fn missing(&self, why: impl Display) {
        self.report("FieldValueRequired", "Required value", why);
    }

    pub fn invalid(&self, why: impl Display) {
        self.report("FieldValueInvalid", "Invalid value", format_args!("{}: {why}", self.value));
    }

    pub fn forbidden(&self, why: impl Display) {
        self.report("FieldValueForbidden", "Forbidden", why);
    }

    pub fn duplicate(&self) {
        self.report("FieldValueDuplicate", "Duplicate value", self.value);
    }

    pub fn not_found(&self) {
        self.report("FieldValueNotFound", "Not found", self.value);
    }

    pub fn too_long(&self, most: usize) {
        self.report("FieldValueTooLong", "Too long", format_args!("may not be more than {most} bytes"));
    }

    /// For what is no one field's fault.
    pub fn overall(&self, detail: impl Display) {
        Check { path: FieldPath::Root.field("<nil>"), ..*self }.report("FieldValueInvalid", "Invalid value", detail);
    }

    pub fn adopt(&self, found: Vec<Problem>) {
        let mut problems = self.problems.borrow_mut();
        let room = MOST_PROBLEMS.saturating_sub(problems.len());
        problems.extend(found.into_iter().take(room));
    }

    pub fn report(&self, reason: &'static str, heading: &str, detail: impl Display) {
        let mut problems = self.problems.borrow_mut();
        if problems.len() < MOST_PROBLEMS {
            let message = format!("{heading}: {detail}").trim_end_matches(": ").to_owned();
            problems.push(Problem { reason, field: self.path.to_string(), message });
        }
    }
}
