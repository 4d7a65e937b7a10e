//! Rules for the fields that say where a pod may run.

use std::collections::HashSet;

use skiff_model::names;

use super::metadata::requirement;
use super::{Check, label_selector, labels};
use crate::kinds::items;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub fn placement(spec: &Check) {
    labels(&spec.at("nodeSelector"));
    spec.at("tolerations").items().for_each(|one| toleration(&one));

    let affinity = spec.at("affinity");
    let nodes = affinity.at("nodeAffinity");
    node_selector(&nodes.at(REQUIRED));
    preferences(&nodes, "preference", node_term);
    for pods in [affinity.at("podAffinity"), affinity.at("podAntiAffinity")] {
        pods.at(REQUIRED).items().for_each(|term| topology_term(&term));
        preferences(&pods, "podAffinityTerm", topology_term);
    }
    spreads(&spec.at("topologySpreadConstraints"));
    let mut seen = HashSet::new();
    for gate in spec.at("schedulingGates").items() {
        let name = gate.showing(&gate.value["name"]);
        name.required().follows(names::qualified_name);
        if !seen.insert(name.text().to_owned()) {
            name.duplicate();
        }
    }
    spec.at("priorityClassName").follows(names::dns_subdomain);
}

fn spreads(constraints: &Check) {
    let mut seen = HashSet::new();
    for constraint in constraints.items() {
        constraint.at("topologyKey").required();
        pod_term(&constraint);
        let (when, domains) = (constraint.at("whenUnsatisfiable"), constraint.at("minDomains"));
        when.required();
        constraint.at("maxSkew").positive();
        domains.positive();
        if domains.is_set() && when.text() != "DoNotSchedule" {
            domains.invalid(format!("can only use minDomains if whenUnsatisfiable=DoNotSchedule, not {}", when.text()));
        }
        let pair = format!("{{{}, {}}}", constraint.at("topologyKey").text(), when.text());
        if !seen.insert(pair.clone()) {
            constraint.at("{topologyKey, whenUnsatisfiable}").showing(&pair.into()).duplicate();
        }
    }
}

fn toleration(toleration: &Check) {
    let (operator, effect, value) = (toleration.at("operator"), toleration.at("effect"), toleration.at("value"));
    toleration.at("key").follows(names::qualified_name);
    value.follows(names::label_value);
    match operator.text() {
        "Exists" if value.is_set() => operator.invalid("value must be empty when `operator` is 'Exists'"),
        "Exists" => {}
        _ if toleration.at("key").is_set() => {}
        _ => operator
            .invalid("operator must be Exists when `key` is empty, which means \"match all values and all keys\""),
    }
    if toleration.at("tolerationSeconds").is_set() && effect.text() != "NoExecute" {
        effect.invalid("effect must be 'NoExecute' when `tolerationSeconds` is set");
    }
}

fn preferences(affinity: &Check, field: &str, term: fn(&Check)) {
    for preference in affinity.at(PREFERRED).items() {
        preference.at("weight").between(1, 100);
        term(&preference.at(field));
    }
}

pub fn node_selector(selector: &Check) {
    let terms = selector.at("nodeSelectorTerms");
    if selector.is_set() && !terms.is_set() {
        terms.missing("must have at least one node selector term");
    }
    terms.items().for_each(|term| node_term(&term));
}

fn node_term(term: &Check) {
    for expression in term.at("matchExpressions").items() {
        if !["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"].contains(&expression.at("operator").text()) {
            expression.at("operator").invalid("not a valid selector operator");
        }
        requirement(&expression);
        expression.at("values").items().for_each(|value| value.follows(names::label_value));
    }
    for field in term.at("matchFields").items() {
        field.at("key").required().one_of(&["metadata.name"]);
        field.at("operator").required().one_of(&["In", "NotIn"]);
        if items(&field.value["values"]).len() != 1 {
            field
                .at("values")
                .missing("must be only one value when `operator` is 'In' or 'NotIn' for node field selector");
        }
    }
}

fn topology_term(term: &Check) {
    term.at("topologyKey").required().follows(names::qualified_name);
    pod_term(term);
}

fn pod_term(term: &Check) {
    label_selector(&term.at("labelSelector"));
    label_selector(&term.at("namespaceSelector"));
    for name in items(&term.value["namespaces"]) {
        term.at("namespace").showing(name).follows(names::dns_label);
    }
    for keys in [term.at("matchLabelKeys"), term.at("mismatchLabelKeys")] {
        keys.items().for_each(|key| key.required().follows(names::qualified_name));
        if keys.is_set() && !term.at("labelSelector").is_set() {
            keys.forbidden("must not be specified when labelSelector is not set");
        }
    }
    for key in
        term.at("matchLabelKeys").items().filter(|key| items(&term.value["mismatchLabelKeys"]).contains(key.value))
    {
        key.invalid("exists in both matchLabelKeys and mismatchLabelKeys");
    }
}
