//! Rules for a Job's spec, be it in a Job or in a CronJob's template.

use skiff_batch::Indexes;
use skiff_model::names;

use crate::kinds::{Check, items};
use crate::validation::broken;

/// Past these, the lists of indexes in a status could outgrow the largest object.
const MOST_INDEXES: i64 = 100_000;
const MOST_INDEXES_OF_A_HUGE_JOB: i64 = 10_000;
const MOST_RULES: usize = 20;
const MOST_EXIT_CODES: usize = 255;

pub fn validate_spec(spec: &Check) {
    let counts = ["parallelism", "completions", "activeDeadlineSeconds", "backoffLimit", "ttlSecondsAfterFinished"];
    counts.iter().chain(&["backoffLimitPerIndex", "maxFailedIndexes"]).for_each(|name| spec.at(name).non_negative());
    spec.at("managedBy").if_set().at_most_bytes(63);
    spec.at("managedBy").follows(|name| {
        let is_path =
            name.split_once('/').is_some_and(|(host, path)| names::dns_subdomain(host).is_empty() && !path.is_empty());
        broken([(is_path, r#"must be a domain-prefixed path (such as "acme.io/foo")"#)])
    });
    if spec.at("completionMode").text() == "Indexed" {
        indexes(spec);
        success_policy(&spec.at("successPolicy"), spec.at("completions").count());
    } else {
        let fields = ["backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"].map(|name| spec.at(name));
        fields.iter().filter(|field| field.is_set()).for_each(|it| it.invalid("requires indexed completion mode"));
    }
    let (template, policy) = (spec.at("template"), spec.at("podFailurePolicy"));
    let pod = template.at("spec");
    match pod.at("restartPolicy").text() {
        "Always" => pod.at("restartPolicy").missing(r#"valid values: "OnFailure", "Never""#),
        "OnFailure" if policy.is_set() => {
            pod.at("restartPolicy").invalid(r#"only "Never" is supported when podFailurePolicy is specified"#)
        }
        _ => {}
    }
    if policy.is_set() {
        spec.at("podReplacementPolicy").one_of(&["Failed"]);
        at_most(&policy.at("rules"), MOST_RULES);
        policy.at("rules").items().for_each(|rule| failure_rule(&rule, spec));
    }
}

fn indexes(spec: &Check) {
    let (completions, most_failed) = (spec.at("completions"), spec.at("maxFailedIndexes"));
    let is_by_index = spec.at("backoffLimitPerIndex").is_set();
    let is_huge = is_by_index && completions.count() > MOST_INDEXES;
    let most = if is_huge { MOST_INDEXES_OF_A_HUGE_JOB } else { MOST_INDEXES };
    if !completions.is_set() {
        completions.missing("when completion mode is Indexed");
    }
    if spec.at("parallelism").count() > most {
        spec.at("parallelism").invalid(format!("must be less than or equal to {most}"));
    }
    if most_failed.is_set() && !is_by_index {
        spec.at("backoffLimitPerIndex").missing("when maxFailedIndexes is specified");
    }
    if is_huge && !most_failed.is_set() {
        most_failed.missing(format!("must be specified when completions is above {MOST_INDEXES}"));
    }
    if most_failed.count() > most.min(completions.count()) {
        most_failed.invalid(format!("must be less than or equal to completions, and to {most}"));
    }
}

fn success_policy(policy: &Check, completions: i64) {
    let rules = policy.at("rules");
    if policy.is_set() && items(rules.value).is_empty() {
        rules.missing("at least one rule must be specified when the successPolicy is specified");
    }
    at_most(&rules, MOST_RULES);
    for rule in rules.items() {
        let (listed, needed) = (rule.at("succeededIndexes"), rule.at("succeededCount"));
        if !listed.is_set() && !needed.is_set() {
            rule.missing("at least one of succeededCount or succeededIndexes must be specified");
        }
        listed.at_most_bytes(64 << 10);
        match listed.text().parse::<Indexes>() {
            Err(why) => listed.invalid(why),
            Ok(indexes) if indexes.last().is_some_and(|last| last as i64 >= completions) => {
                listed.invalid("each index must be less than completions")
            }
            Ok(indexes) => needed.between(0, if listed.is_set() { indexes.len() as i64 } else { completions }),
        }
    }
}

fn failure_rule(rule: &Check, spec: &Check) {
    if rule.at("action").required().text() == "FailIndex" && !spec.at("backoffLimitPerIndex").is_set() {
        rule.at("action").invalid("requires the backoffLimitPerIndex to be set");
    }
    let (codes, conditions) = (rule.at("onExitCodes"), rule.at("onPodConditions"));
    if codes.is_set() == conditions.is_set() {
        rule.invalid("must specify exactly one of onExitCodes and onPodConditions");
    }
    at_most(&conditions, MOST_RULES);
    for condition in conditions.items() {
        condition.at("type").required().follows(names::qualified_name);
        condition.at("status").one_of(&["False", "True", "Unknown"]);
    }
    if codes.is_set() {
        exit_codes(&codes, spec);
    }
}

fn exit_codes(codes: &Check, spec: &Check) {
    let (pod, name, values) = (&spec.value["template"]["spec"], codes.at("containerName"), codes.at("values"));
    let mut containers = items(&pod["containers"]).iter().chain(items(&pod["initContainers"]));
    if name.is_set() && !containers.any(|container| container["name"] == *name.value) {
        name.invalid("must be one of the container or initContainer names in the pod template");
    }
    let is_in = codes.at("operator").required().text() == "In";
    at_most(values.required(), MOST_EXIT_CODES);
    values.items().filter(|it| is_in && it.count() == 0).for_each(|it| it.invalid("must not be 0 for the In operator"));
    if !items(values.value).is_sorted_by(|one, next| one.as_i64() < next.as_i64()) {
        values.invalid("must be ordered, with no duplicates");
    }
}

fn at_most(list: &Check, most: usize) {
    let count = items(list.value).len();
    if count > most {
        list.showing(&count.into()).invalid(format!("must have at most {most} items"));
    }
}
