//! Rules for what a structural schema carries: its defaults must be valid, and its CEL must compile and be cheap.

use serde::Deserialize;
use skiff_schema::{Extent, Structure};

use super::{RULES, at, parts};
use crate::cel::Type;
use crate::custom::constraints::Constraints;
use crate::custom::json_path::JsonPath;
use crate::custom::rules::{self, Program};
use crate::kinds::Check;

const MOST_FOR_A_RULE: u64 = 10_000_000;
const MOST_FOR_A_SCHEMA: u64 = 100_000_000;
const REASONS: [&str; 4] = ["FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired"];

pub fn validate(schema: &Check) {
    let constraints = match Constraints::deserialize(schema.value) {
        Ok(constraints) => Constraints::of_kind(constraints),
        Err(error) => return schema.forbidden(error),
    };
    let mut total = 0;
    walk(schema, &constraints, &Place { times: Some(1), untraceable_in: None }, &mut total);
    within(schema, &format!("{RULES} estimated rule cost total for entire OpenAPIv3 schema"), total, MOST_FOR_A_SCHEMA);
}

struct Place<'a> {
    /// How many values an object may have here. `None` if a list or a map on the way has no bound.
    times: Option<u64>,
    /// The list on the way, if any, whose items cannot be matched with their earlier selves.
    untraceable_in: Option<&'a str>,
}

fn walk(schema: &Check, of: &Constraints, place: &Place, total: &mut u64) {
    if let Some(value) = &of.default {
        let (default, mut conformed) = (schema.at("default"), value.clone());
        let structure = Structure::deserialize(schema.value).unwrap_or_default();
        if !structure.conform(&mut conformed, Extent::Partial).is_ok_and(|unknown| unknown.is_empty()) {
            default.invalid("must not have unknown fields");
        }
        default.adopt(default.trial(|default| {
            of.validate(default, None);
            if !default.has_found(|_| true) {
                rules::validate(of, default, None);
            }
        }));
    }
    if !of.rules.is_empty() {
        let times = place.times.unwrap_or_else(|| of.most_in_a_request(1));
        for (rule, (test, message)) in schema.at(RULES).items().zip(&of.compiled().programs) {
            wording(&rule, schema);
            let cost = expression(&rule, "rule", test, &Type::Bool, times).saturating_add(
                message.as_ref().map_or(0, |it| expression(&rule, "messageExpression", it, &Type::Text(0), 1)),
            );
            *total = total.saturating_add(cost);
            test.iter().for_each(|test| transition(&rule, test.uses("oldSelf"), place));
        }
    }
    let list = (of.items.is_some() && of.list_type != "map").then(|| schema.path().to_string());
    parts(schema, |part, name| {
        let (inner, most) = match (name, &of.items) {
            (Some(name), _) => (of.properties.get(name), Some(1)),
            (None, Some(item)) => (Some(&**item), of.max_items),
            (None, None) => (of.additional_properties.as_deref(), of.max_properties),
        };
        let times = place.times.zip(most).map(|(times, most)| times.saturating_mul(most.max(0) as u64));
        let place = Place { times, untraceable_in: place.untraceable_in.or(list.as_deref()) };
        inner.into_iter().for_each(|inner| walk(part, inner, &place, total));
    });
}

fn wording(rule: &Check, schema: &Check) {
    let (message, path) = (rule.at("message"), rule.at("fieldPath"));
    if message.text().trim().contains(['\n', '\r']) {
        message.invalid("must not contain line breaks");
    } else if message.is_set() && message.text().trim().is_empty() {
        message.invalid("must be non-empty if specified");
    } else if !message.is_set()
        && !rule.at("messageExpression").is_set()
        && rule.at("rule").text().trim().contains('\n')
    {
        message.missing("message must be specified if rule contains line breaks");
    }
    rule.at("reason").one_of(&REASONS);
    if path.is_set() && JsonPath::parse(path.text()).and_then(|path| at(schema.value, &path)).is_none() {
        path.invalid("must be a valid path");
    }
}

/// Returns its cost over a whole object.
fn expression(rule: &Check, field: &str, program: &Program, wanted: &Type, times: u64) -> u64 {
    let (source, is_test) = (rule.at(field), field == "rule");
    match program {
        _ if source.text().trim().is_empty() && is_test => source.missing("rule is not specified"),
        _ if source.text().trim().is_empty() => source.missing("messageExpression must be non-empty if specified"),
        Err(why) if is_test => source.invalid(format!("compilation failed: {why}")),
        Err(why) => source.invalid(format!("{field} compilation failed: {why}")),
        Ok(program) if !program.result.may_be(wanted) => {
            source.invalid(format!(
                "{} must evaluate to a {}",
                if is_test { "cel expression" } else { field },
                wanted.name()
            ));
        }
        Ok(program) => {
            let cost = program.worst_cost.saturating_mul(times);
            within(&source, &format!("estimated {field} cost"), cost, MOST_FOR_A_RULE);
            return cost;
        }
    }
    0
}

fn transition(rule: &Check, uses_old: bool, place: &Place) {
    match place.untraceable_in {
        Some(list) if uses_old => {
            rule.at("rule")
                .invalid(format!("oldSelf cannot be used on the uncorrelatable portion of the schema within {list}"));
        }
        _ if !uses_old && rule.at("optionalOldSelf").is_set() => {
            rule.at("optionalOldSelf").invalid("may not be set if oldSelf is not used in rule");
        }
        _ => {}
    }
}

fn within(place: &Check, what: &str, cost: u64, most: u64) {
    if cost > most {
        let factor = cost as f64 / most as f64;
        let factor = if factor > 100.0 { "more than 100".into() } else { format!("{factor:.1}") };
        place.forbidden(format!(
            "{what} exceeds budget by factor of {factor}x (try simplifying the rule, or adding maxItems, \
            maxProperties, and maxLength where arrays, maps, and strings are declared)"
        ));
    }
}
