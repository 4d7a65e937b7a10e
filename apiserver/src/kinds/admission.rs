//! The kinds that configure admission, and the rules that webhooks and policies share.

mod limit_range;
mod policy;
mod quota;
mod webhook;

use serde_json::{Value, json};
use skiff_model::names;

use super::json::{fill, items, items_mut, text};
use super::{Check, Column, Kind, Rules};
use crate::admission::GROUP;
use crate::cel::{Expression, Type};
use crate::validation::label_selector;

const MOST_CONDITIONS: usize = 64;

/// The variables that an expression may use.
type Scope = Vec<(&'static str, Type)>;

pub fn kinds() -> Vec<Kind> {
    let [mutating, validating] = webhook::kinds();
    vec![limit_range::kind(), quota::kind(), mutating, policy::kind(), policy::binding_kind(), validating]
}

fn kind(name: &str, plural: &str, own_columns: impl IntoIterator<Item = Column>, rules: Rules) -> Kind {
    Kind {
        namespaced: false,
        categories: vec!["api-extensions".into()],
        columns: [Column::name()].into_iter().chain(own_columns).chain([Column::age()]).collect(),
        rules: Rules { put_needs_version: true, ..rules },
        ..Kind::builtin(GROUP, name, plural)
    }
}

/// For a webhook, or the part of a policy or a binding that says what it matches.
fn default_reach(reach: &mut Value) {
    fill(reach, "matchPolicy", "Equivalent");
    ["namespaceSelector", "objectSelector"].iter().for_each(|selector| fill(reach, selector, json!({})));
    for list in ["rules", "resourceRules", "excludeResourceRules"] {
        items_mut(reach, list).iter_mut().for_each(|rule| fill(rule, "scope", "*"));
    }
}

fn validate_reach(reach: &Check) {
    ["namespaceSelector", "objectSelector"].iter().for_each(|selector| label_selector(&reach.at(selector)));
    for list in ["rules", "resourceRules", "excludeResourceRules"] {
        reach.at(list).items().for_each(|rule| validate_rule(&rule));
    }
}

fn validate_rule(rule: &Check) {
    for (field, what) in [("operations", "operations"), ("apiGroups", "API groups"), ("apiVersions", "API versions")] {
        let list = rule.at(field);
        if items(list.required().value).len() > 1 && list.items().any(|item| item.text() == "*") {
            list.invalid(format!("if '*' is present, must not specify other {what}"));
        }
    }
    rule.at("operations").items().for_each(|it| it.required().one_of(&["*", "CONNECT", "CREATE", "DELETE", "UPDATE"]));
    rule.at("apiVersions").items().for_each(|version| _ = version.required());
    rule.at("scope").one_of(&["*", "Cluster", "Namespaced"]);
    distinct(&rule.at("resourceNames"));
    rule.at("resourceNames").items().for_each(|name| name.follows(crate::validation::path_segment));

    let resources = rule.at("resources");
    let all: Vec<_> = items(resources.required().value).iter().map(text).collect();
    let mut earlier = std::collections::HashSet::new();
    for pattern in resources.items() {
        if let Some((resource, part)) = pattern.required().text().split_once('/') {
            for wider in
                [format!("{resource}/*"), format!("*/{part}")].iter().filter(|it| earlier.contains(it.as_str()))
            {
                pattern.invalid(format!("if '{wider}' is present, must not specify {}", pattern.text()));
            }
            earlier.insert(pattern.text());
        }
    }
    if all.len() > 1 && all.contains(&"*/*") {
        resources.invalid("if '*/*' is present, must not specify other resources");
    }
    if all.contains(&"*") && all.iter().any(|pattern| *pattern != "*" && !pattern.contains('/')) {
        resources.invalid("if '*' is present, must not specify other resources without subresources");
    }
}

fn distinct(list: &Check) {
    let mut seen = std::collections::HashSet::new();
    list.items().filter(|item| !seen.insert(item.text())).for_each(|item| item.duplicate());
}

fn validate_conditions(conditions: &Check, scope: &Scope) {
    if items(conditions.value).len() > MOST_CONDITIONS {
        return conditions.forbidden(format!("must have at most {MOST_CONDITIONS} items"));
    }
    for condition in conditions.items() {
        validate_expression(condition.at("expression").required(), scope, Type::Bool);
        condition.at("name").required().follows(names::qualified_name);
    }
    conditions.unique_by("name");
}

/// Returns the type of its result.
fn validate_expression(field: &Check, scope: &Scope, wanted: Type) -> Type {
    match Some(field.text()).filter(|source| !source.is_empty()).map(|it| Expression::compile_typed(it, scope)) {
        Some(Ok(_)) if is_untyped(field.text()) && !matches!(wanted, Type::Any) => {
            field.invalid(format!("must evaluate to {} but got dyn", wanted.name()))
        }
        Some(Ok(Expression { result, .. })) if result.may_be(&wanted) => return result,
        Some(Ok(other)) => field.invalid(format!("must evaluate to {} but got {}", wanted.name(), other.result.name())),
        Some(Err(why)) => field.invalid(format!("compilation failed: {why}")),
        None => {}
    }
    Type::Any
}

/// A bare field of an object may hold anything, so it must be compared or converted.
fn is_untyped(source: &str) -> bool {
    let mut steps = source.trim().split('.');
    steps.next().is_some_and(|first| ["object", "oldObject", "params"].contains(&first))
        && steps.all(|step| step.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

fn scope(names: &[&'static str]) -> Scope {
    names.iter().map(|&name| (name, Type::Any)).collect()
}
