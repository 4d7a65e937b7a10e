//! ValidatingAdmissionPolicy, and the binding that puts one into force.

use std::collections::BTreeMap;

use serde_json::Value;
use skiff_model::names;

use super::{default_reach, distinct, scope, validate_conditions, validate_expression, validate_reach};
use crate::access::{self, Action};
use crate::admission::condition::ABOUT_REQUEST;
use crate::cel::Type;
use crate::kinds::json::{fill, items, text};
use crate::kinds::{Check, Column, Context, Kind, Rules, Subresource, Verdict};
use crate::validation::{api_version, broken, kind_name, label_selector, path_segment, status};

const UNSET: &str = "<unset>";

pub fn kind() -> Kind {
    let columns = [
        Column::computed("Validations", |policy, _| items(&policy["spec"]["validations"]).len().into()),
        Column::computed("ParamKind", |policy, _| match policy["spec"].get("paramKind") {
            Some(kind) => format!("{}/{}", text(&kind["apiVersion"]), text(&kind["kind"])).into(),
            None => UNSET.into(),
        }),
    ];
    let rules = Rules {
        defaults: |policy| {
            fill(&mut policy["spec"], "failurePolicy", "Fail");
            policy["spec"].get_mut("matchConstraints").into_iter().for_each(default_reach);
        },
        validate: validate_policy,
        validate_status,
        permit: |context, new, old| match &new["spec"]["paramKind"] {
            kind if old.is_some_and(|old| old["spec"]["paramKind"] == *kind) => Ok(()),
            kind => may_read_parameters(context, kind, &Value::Null),
        },
        generation_counts: &["/spec"],
        ..Rules::PLAIN
    };
    let kind = super::kind("ValidatingAdmissionPolicy", "validatingadmissionpolicies", columns, rules);
    Kind { subresources: vec![Subresource::Status], ..kind }
}

pub fn binding_kind() -> Kind {
    let columns = [
        Column::field("PolicyName", "/spec/policyName", ""),
        Column::computed("ParamRef", |binding, _| reference_cell(&binding["spec"]["paramRef"]).into()),
    ];
    let rules = Rules {
        defaults: |binding| binding["spec"].get_mut("matchResources").into_iter().for_each(default_reach),
        validate: validate_binding,
        permit: permit_binding,
        generation_counts: &["/spec"],
        ..Rules::PLAIN
    };
    super::kind("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", columns, rules)
}

fn reference_cell(reference: &Value) -> String {
    match (reference["name"].as_str(), reference.get("selector")) {
        (Some(name), _) => format!("{}/{name}", reference["namespace"].as_str().unwrap_or("*")),
        (_, Some(selector)) => {
            serde_json::from_value::<skiff_model::LabelSelector>(selector.clone()).unwrap_or_default().to_string()
        }
        _ => UNSET.into(),
    }
}

fn validate_policy(policy: &Check, _: Option<&Value>) {
    let spec = policy.at("spec");
    let mut scope = scope(&[&ABOUT_REQUEST[..], &["namespaceObject"]].concat());
    if spec.at("paramKind").is_set() {
        spec.at("paramKind").at("apiVersion").required().follows(api_version);
        spec.at("paramKind").at("kind").required().follows(kind_name);
        scope.push(("params", Type::Any));
    }
    let reach = spec.at("matchConstraints");
    if reach.required().is_set() {
        reach.at("resourceRules").required();
        validate_reach(&reach);
    }
    validate_conditions(&spec.at("matchConditions"), &scope);

    // Each variable sees those before it.
    let mut variables = BTreeMap::new();
    let with =
        |variables: &BTreeMap<_, _>| [scope.clone(), vec![("variables", Type::Object(variables.clone().into()))]];
    for variable in spec.at("variables").items() {
        variable.at("name").required().follows(identifier);
        let result = validate_expression(variable.at("expression").required(), &with(&variables).concat(), Type::Any);
        variables.insert(text(&variable.value["name"]).to_owned(), result);
    }
    let scope = with(&variables).concat();

    let (validations, annotations) = (spec.at("validations"), spec.at("auditAnnotations"));
    if !validations.is_set() && !annotations.is_set() {
        let why = "validations or auditAnnotations must contain at least one item";
        [validations, annotations].iter().for_each(|list| list.missing(why));
    }
    for validation in validations.items() {
        validate_expression(validation.at("expression").required(), &scope, Type::Bool);
        validate_expression(&validation.at("messageExpression"), &scope, Type::Text(0));
        validation.at("message").follows(|it| broken([(!it.trim().contains('\n'), "must not contain line breaks")]));
        validation.at("reason").one_of(&["Forbidden", "Invalid", "RequestEntityTooLarge"]);
    }
    annotations.unique_by("key");
    for annotation in annotations.items() {
        let key = format!("{}/{}", text(&policy.value["metadata"]["name"]), annotation.at("key").text()).into();
        annotation.at("key").showing(&key).follows(names::qualified_name);
        validate_expression(annotation.at("valueExpression").required(), &scope, Type::Text(0));
    }
}

fn identifier(name: &str) -> Vec<String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    broken([(is_plain && !name.starts_with(|c: char| c.is_ascii_digit()), "must be a valid CEL identifier")])
}

fn validate_status(policy: &Check, old: &Value) {
    status::full_conditions(policy, old);
    for warning in policy.at("status").at("typeChecking").at("expressionWarnings").items() {
        ["fieldRef", "warning"].iter().for_each(|field| _ = warning.at(field).required());
    }
}

fn validate_binding(binding: &Check, _: Option<&Value>) {
    let spec = binding.at("spec");
    spec.at("policyName").required().follows(names::dns_subdomain);
    validate_reach(&spec.at("matchResources"));

    let reference = spec.at("paramRef");
    let (name, selector) = (reference.at("name"), reference.at("selector"));
    if reference.is_set() {
        match (name.is_set(), selector.is_set()) {
            (false, false) => reference.missing("one of name or selector must be specified"),
            (true, true) => {
                [name, selector].iter().for_each(|it| it.forbidden("name and selector are mutually exclusive"))
            }
            _ => {}
        }
        name.follows(path_segment);
        label_selector(&selector);
        reference.at("parameterNotFoundAction").required().one_of(&["Deny", "Allow"]);
    }

    let actions = spec.at("validationActions");
    if !actions.is_set() {
        actions.missing("at least one validation action is required");
    }
    actions.items().for_each(|action| action.required().one_of(&["Audit", "Deny", "Warn"]));
    distinct(&actions);
    if ["Deny", "Warn"].iter().all(|wanted| actions.items().any(|action| action.text() == *wanted)) {
        actions.invalid("must not contain both Deny and Warn");
    }
}

fn permit_binding(context: &Context, new: &Value, old: Option<&Value>) -> Verdict {
    let spec = &new["spec"];
    let is_same = |old: &Value| ["policyName", "paramRef"].iter().all(|field| old["spec"][field] == spec[field]);
    let Some(reference) = spec.get("paramRef").filter(|_| !old.is_some_and(is_same)) else { return Ok(()) };
    match context.look_up("validatingadmissionpolicies.admissionregistration.k8s.io", "", text(&spec["policyName"])) {
        Some(policy) => may_read_parameters(context, &policy["spec"]["paramKind"], reference),
        // It may yet be made, with parameters of any kind.
        None => may_read_parameters(context, &"any".into(), reference),
    }
}

/// A policy's messages can show its parameters, so whoever picks them must be allowed to read them.
fn may_read_parameters(context: &Context, wanted: &Value, reference: &Value) -> Verdict {
    let Some(user) = context.user.filter(|_| !wanted.is_null()) else { return Ok(()) };
    let kinds = context.kinds.snapshot();
    let kind = kinds.all().find(|kind| wanted["apiVersion"] == kind.api_version && wanted["kind"] == kind.name);
    let (group, resource) = kind.map_or(("*", "*"), |kind| (&kind.group, &kind.plural));
    let (namespace, name) = (text(&reference["namespace"]), text(&reference["name"]));
    let action = Action { verb: "get", group, resource, namespace, name, ..Action::default() };
    let refusal = || format!("User {:?} cannot {action}, and so cannot use it as a parameter", user.name);
    access::allows(context, user, &action).then_some(()).ok_or_else(refusal)
}
