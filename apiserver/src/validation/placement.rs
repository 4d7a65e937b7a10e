//! Rules for the fields that say where a pod may run.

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
    for constraint in spec.at("topologySpreadConstraints").items() {
        topology_term(&constraint);
        constraint.at("maxSkew").positive();
        constraint.at("whenUnsatisfiable").required();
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
    label_selector(&term.at("labelSelector"));
    label_selector(&term.at("namespaceSelector"));
}
