//! `x-kubernetes-validations`: CEL rules about a part of an object, `self`, and what that was before, `oldSelf`.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::constraints::Constraints;
use super::json_path::JsonPath;
use crate::cel::{Budget, Expression, Failure, Type, Variables};
use crate::request::body::LARGEST;
use crate::validation::Check;

/// After one of these a value may be of any type or size, and rules were checked only for the schema's.
const BLOCKING: [&str; 5] =
    ["FieldValueNotSupported", "FieldValueRequired", "FieldValueTooLong", "FieldValueTooMany", "FieldValueTypeInvalid"];
const LONGEST_MESSAGE: usize = 5 << 10;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    rule: String,
    message: String,
    message_expression: Option<String>,
    reason: String,
    field_path: String,
    pub optional_old_self: bool,
}

pub struct Compiled {
    of: Type,
    /// For each rule, its test and its message.
    pub programs: Vec<(Program, Option<Program>)>,
}

pub type Program = Result<Expression, String>;

pub fn validate(schema: &Constraints, new: &Check, old: Option<&Value>) {
    if schema.leads_to_rules() && new.has_found(|problem| BLOCKING.contains(&problem.reason)) {
        new.overall("null: some validation rules were not checked because the object was invalid; correct the existing errors to complete validation");
    } else {
        _ = walk(schema, new, old, false, &mut Budget::default());
    }
}

/// `is_unchanged` if a part that contains this one is. Breaks when the budget is spent.
fn walk(
    schema: &Constraints,
    new: &Check,
    old: Option<&Value>,
    is_unchanged: bool,
    budget: &mut Budget,
) -> ControlFlow<()> {
    if !new.is_set() || !schema.leads_to_rules() {
        return Continue(());
    }
    let old = old.filter(|old| !old.is_null());
    let is_unchanged = is_unchanged || old == Some(new.value);
    if !schema.rules.is_empty() {
        evaluate(schema, new, old, is_unchanged, budget)?;
    }
    if let Some(of) = &schema.items {
        let earlier = schema.earlier_items(old);
        new.items().try_for_each(|item| walk(of, &item, earlier(item.value), is_unchanged, budget))?;
    }
    new.entries().try_for_each(|(name, entry)| {
        let part = if schema.properties.contains_key(name) { new.at(name) } else { entry };
        let old = old.and_then(|old| old.get(name));
        schema.part(name).map_or(Continue(()), |of| walk(of, &part, old, is_unchanged, budget))
    })
}

fn evaluate(
    schema: &Constraints,
    new: &Check,
    old: Option<&Value>,
    is_unchanged: bool,
    budget: &mut Budget,
) -> ControlFlow<()> {
    let Compiled { of, programs } = schema.compiled();
    let shown = Value::from(schema.r#type.as_str());
    let (mut prepared, place) = (None, new.showing(&shown));
    for (rule, (test, message)) in schema.rules.iter().zip(programs) {
        let Ok(test) = test.as_ref().inspect_err(|why| place.invalid(format!("rule compile error: {why}"))) else {
            continue;
        };
        let applies = if test.uses("oldSelf") { old.is_some() || rule.optional_old_self } else { !is_unchanged };
        if !applies {
            continue;
        }
        let variables = prepared.get_or_insert_with(|| {
            let mut variables = Variables::default();
            variables.set_typed("self", new.value, of);
            variables
        });
        let message = message.as_ref().and_then(|message| message.as_ref().ok());
        match old {
            _ if !message.into_iter().chain([test]).any(|program| program.uses("oldSelf")) => {}
            _ if rule.optional_old_self => variables.set_optional("oldSelf", old, of),
            _ => variables.set_typed("oldSelf", old.unwrap_or(&Value::Null), of),
        }
        let name = if rule.message.is_empty() { rule.rule.trim() } else { rule.message.trim() };
        match test.evaluate(variables, budget) {
            Ok(Value::Bool(true)) => {}
            Ok(_) => rule.report(&place, message.and_then(|message| message.evaluate(variables, budget).ok())),
            Err(Failure::Error(why)) => place.invalid(format!("{why} evaluating rule: {name}")),
            Err(failure @ Failure::TooCostly) => {
                let consequence = "no further validation rules will be run due to call cost exceeds limit";
                place.invalid(format!("'{failure}': {consequence} for rule: {name}"));
                return Break(());
            }
            Err(failure @ Failure::OutOfBudget) => {
                place.invalid(failure);
                return Break(());
            }
        }
    }
    Continue(())
}

impl Rule {
    fn report(&self, place: &Check, computed: Option<Value>) {
        let is_fit = |text: &&str| (1..=LONGEST_MESSAGE).contains(&text.len()) && !text.contains('\n');
        let message = match computed.as_ref().and_then(Value::as_str).map(str::trim).filter(is_fit) {
            Some(computed) => computed.into(),
            None if self.message.is_empty() => format!("failed rule: {}", self.rule.trim()),
            None => self.message.trim().to_owned(),
        };
        let path =
            JsonPath::parse(&self.field_path).and_then(|path| Some(path.fields()?.join("."))).unwrap_or_default();
        let place = if path.is_empty() { *place } else { place.at(&path) };
        let place = place.showing(place.value);
        match self.reason.as_str() {
            "FieldValueDuplicate" => place.duplicate(),
            "FieldValueForbidden" => place.forbidden(message),
            "FieldValueRequired" => place.missing(message),
            _ => place.invalid(message),
        }
    }
}

impl Constraints {
    pub fn leads_to_rules(&self) -> bool {
        let mut parts =
            self.properties.values().chain(self.items.as_deref()).chain(self.additional_properties.as_deref());
        *self.leads_to_rules.get_or_init(|| !self.rules.is_empty() || parts.any(Constraints::leads_to_rules))
    }

    pub fn compiled(&self) -> &Compiled {
        self.compiled.get_or_init(|| {
            let of = self.cel_type();
            let compile = |rule: &Rule| {
                let old = if rule.optional_old_self { Type::Optional(of.clone().into()) } else { of.clone() };
                let variables = [("self", of.clone()), ("oldSelf", old)];
                let compile = |source: &String| Expression::compile_typed(source, &variables);
                (compile(&rule.rule), rule.message_expression.as_ref().map(compile))
            };
            Box::new(Compiled { programs: self.rules.iter().map(compile).collect(), of })
        })
    }

    fn cel_type(&self) -> Type {
        let bound = |most: Option<i64>| most.map(|most| most.max(0) as u64);
        match (self.r#type.as_str(), self.format.as_str()) {
            ("boolean", _) => Type::Bool,
            ("integer", _) => Type::Int,
            ("number", _) => Type::Double,
            ("string", "byte") => Type::Bytes,
            ("string", "duration") => Type::Duration,
            ("string", "date" | "date-time") => Type::Time,
            ("string", _) => {
                let longest_choice =
                    self.r#enum.iter().filter_map(Value::as_str).map(|choice| choice.len() as u64).max();
                // A character may take four bytes.
                let longest = bound(self.max_length).map(|most| most.saturating_mul(4)).or(longest_choice);
                Type::Text(longest.unwrap_or(LARGEST as u64 - 2))
            }
            ("array", _) if let Some(item) = &self.items => {
                Type::List(item.cel_type().into(), bound(self.max_items).unwrap_or_else(|| item.most_in_a_request(1)))
            }
            ("object", _) if let Some(value) = &self.additional_properties => Type::Map(
                value.cel_type().into(),
                bound(self.max_properties).unwrap_or_else(|| value.most_in_a_request(6)),
            ),
            ("object", _) => {
                let mut fields: BTreeMap<_, _> =
                    self.properties.iter().map(|(name, of)| (name.clone(), of.cel_type())).collect();
                if self.is_root || self.is_embedded {
                    let texts = |names: [&str; 2]| names.map(|name| (name.to_owned(), Type::Text(0)));
                    fields.extend(texts(["apiVersion", "kind"]));
                    let mut metadata = BTreeMap::from(texts(["name", "generateName"]));
                    if let Some(Type::Object(declared)) = fields.get("metadata") {
                        metadata.extend(BTreeMap::clone(declared));
                    }
                    fields.insert("metadata".into(), Type::Object(metadata.into()));
                }
                Type::Object(Arc::new(fields))
            }
            _ => Type::Any,
        }
    }

    /// How many such values fit, with `between` bytes from one to the next.
    pub fn most_in_a_request(&self, between: u64) -> u64 {
        (LARGEST as u64 - 2) / (self.least_bytes() + between)
    }

    fn least_bytes(&self) -> u64 {
        let required = self.properties.iter().filter(|(name, of)| self.required.contains(name) && of.default.is_none());
        match (self.r#type.as_str(), self.format.as_str()) {
            ("boolean", _) => 4,
            ("string", "date-time") => 21,
            ("string", "date") => 12,
            ("string", "duration") => 3,
            ("string" | "array", _) => 2,
            ("object", _) => 2 + required.map(|(name, of)| name.len() as u64 + 4 + of.least_bytes()).sum::<u64>(),
            _ => 1,
        }
    }
}
