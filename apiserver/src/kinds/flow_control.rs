//! FlowSchema and PriorityLevelConfiguration.

use serde_json::Value;
use skiff_model::names;

use super::json::items;
use super::{Check, Column, Deletion, Kind, Rules, Subresource};
use crate::access::flow::{GROUP, standard};

const VERBS: [&str; 10] =
    ["*", "create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch"];

pub fn kinds() -> [Kind; 2] {
    let kind = |name, plural, columns, validate| Kind {
        namespaced: false,
        subresources: vec![Subresource::Status],
        columns,
        rules: Rules {
            validate,
            generation_counts: &["/spec"],
            deletion: Deletion { never: &standard::MANDATORY, ..Deletion::AT_ONCE },
            validate_status: crate::validation::status::named_conditions,
            ..Rules::PLAIN
        },
        ..Kind::builtin(GROUP, name, plural)
    };
    let dangling = |schema: &Value, _| {
        let condition = items(&schema["status"]["conditions"]).iter().find(|it| it["type"] == "Dangling");
        condition.map_or("?".into(), |condition| condition["status"].clone())
    };
    let schema_columns = vec![
        Column::name(),
        Column::field("PriorityLevel", "/spec/priorityLevelConfiguration/name", ""),
        Column::field("MatchingPrecedence", "/spec/matchingPrecedence", 0),
        Column::field("DistinguisherMethod", "/spec/distinguisherMethod/type", "<none>"),
        Column::age(),
        Column::computed("MissingPL", dangling),
    ];
    let level_columns = vec![
        Column::name(),
        Column::field("Type", "/spec/type", ""),
        Column::field("NominalConcurrencyShares", "/spec/limited/nominalConcurrencyShares", "<none>"),
        Column::field("Queues", "/spec/limited/limitResponse/queuing/queues", "<none>"),
        Column::field("HandSize", "/spec/limited/limitResponse/queuing/handSize", "<none>"),
        Column::field("QueueLengthLimit", "/spec/limited/limitResponse/queuing/queueLengthLimit", "<none>"),
        Column::age(),
    ];
    [
        kind("FlowSchema", "flowschemas", schema_columns, validate_schema as fn(&Check, Option<&Value>)),
        kind("PriorityLevelConfiguration", "prioritylevelconfigurations", level_columns, validate_level),
    ]
}

fn validate_schema(schema: &Check, _: Option<&Value>) {
    let (spec, name) = (schema.at("spec"), &schema.value["metadata"]["name"]);
    let precedence = spec.at("matchingPrecedence");
    precedence.between(1, 10_000);
    if precedence.count() == 1 && name != "exempt" {
        precedence.invalid("only the schema named 'exempt' may have matchingPrecedence 1");
    }
    if spec.at("distinguisherMethod").is_set() {
        spec.at("distinguisherMethod").at("type").required().one_of(&["ByNamespace", "ByUser"]);
    }
    spec.at("priorityLevelConfiguration").at("name").required().follows(names::dns_subdomain);
    for rule in spec.at("rules").items() {
        rule.at("subjects").required().items().for_each(|subject| validate_subject(&subject));
        if !rule.at("resourceRules").is_set() && !rule.at("nonResourceRules").is_set() {
            rule.missing("at least one of resourceRules and nonResourceRules has to be non-empty");
        }
        rule.at("resourceRules").items().for_each(|reach| validate_objects(&reach));
        rule.at("nonResourceRules").items().for_each(|reach| validate_paths(&reach));
    }
    keep_mandatory(schema, standard::schemas());
}

fn validate_subject(subject: &Check) {
    let members = [("ServiceAccount", "serviceAccount"), ("User", "user"), ("Group", "group")];
    subject.at("kind").required().one_of(&members.map(|(kind, _)| kind));
    for (kind, field) in members {
        let member = subject.at(field);
        match (subject.value["kind"] == kind, member.is_set()) {
            (true, false) => member.missing(format!("{field} is required when subject kind is '{kind}'")),
            (false, true) => member.forbidden(format!("{field} is forbidden when subject kind is not '{kind}'")),
            (true, true) => _ = member.at("name").required(),
            (false, false) => {}
        }
    }
    if subject.at("serviceAccount").is_set() {
        subject.at("serviceAccount").at("namespace").required().follows(names::dns_label);
    }
}

fn validate_objects(reach: &Check) {
    ["verbs", "apiGroups", "resources"].into_iter().for_each(|list| patterns(&reach.at(list)));
    let namespaces = reach.at("namespaces");
    if namespaces.is_set() || !reach.at("clusterScope").is_set() {
        patterns(&namespaces);
    }
    namespaces.items().filter(|namespace| namespace.text() != "*").for_each(|it| it.follows(names::dns_label));
    validate_verbs(reach);
}

fn validate_paths(reach: &Check) {
    ["verbs", "nonResourceURLs"].into_iter().for_each(|list| patterns(&reach.at(list)));
    for path in reach.at("nonResourceURLs").items().filter(|path| path.text() != "*") {
        let stem = path.text().strip_suffix("/*").unwrap_or(path.text());
        if !path.text().starts_with('/') || stem.contains(['*', ' ']) || path.text().contains("//") {
            path.invalid(
                "must start with a slash, have no space or double slash, and have a * only as its last segment",
            );
        }
    }
    validate_verbs(reach);
}

fn validate_verbs(reach: &Check) {
    items(&reach.value["verbs"]).iter().for_each(|verb| reach.at("verbs").showing(verb).required().one_of(&VERBS));
}

fn patterns(list: &Check) {
    if list.required().items().any(|pattern| pattern.text() == "*") && items(list.value).len() > 1 {
        list.invalid("if '*' is present, must not specify other values");
    }
}

fn validate_level(level: &Check, _: Option<&Value>) {
    let spec = level.at("spec");
    let (kind, limited) = (spec.at("type"), spec.at("limited"));
    kind.required().one_of(&["Exempt", "Limited"]);
    if (kind.text() == "Exempt") != (level.value["metadata"]["name"] == "exempt") {
        kind.invalid("must be 'Exempt' if and only if `name` is 'exempt'");
    }
    let unused = if kind.text() == "Exempt" { limited } else { spec.at("exempt") };
    if unused.is_set() {
        unused.forbidden(format!("must be nil if the type is {}", kind.text()));
    }
    for limits in [limited, spec.at("exempt")] {
        limits.at("nominalConcurrencyShares").non_negative();
        limits.at("lendablePercent").between(0, 100);
        limits.at("borrowingLimitPercent").non_negative();
    }
    if kind.text() == "Limited" && limited.required().is_set() {
        validate_response(&limited.at("limitResponse"));
        keep_mandatory(level, standard::levels());
    }
}

fn validate_response(response: &Check) {
    let queuing = response.at("queuing");
    response.at("type").required().one_of(&["Queue", "Reject"]);
    if response.at("type").text() == "Queue" {
        queuing.required();
    } else if queuing.is_set() {
        return queuing.forbidden("must be nil unless the type is Queue");
    }
    queuing.at("queues").between(1, 10_000_000);
    queuing.at("queueLengthLimit").positive();
    queuing.at("handSize").positive();
    let (hand, queues) = (queuing.at("handSize").count(), queuing.at("queues").count());
    // Kubernetes deals a hand from the bits of one hash.
    if hand > queues || hand as f64 * (queues as f64).log2() > 60.0 {
        queuing
            .at("handSize")
            .invalid("should not be greater than queues, nor take more than 60 bits to deal from them");
    }
}

fn keep_mandatory(object: &Check, mut standard: impl Iterator<Item = (&'static str, Value)>) {
    let is_it =
        |(name, _): &(&str, Value)| standard::MANDATORY.contains(name) && object.value["metadata"]["name"] == *name;
    if let Some((name, _)) = standard.find(is_it).filter(|(_, spec)| object.value["spec"] != *spec) {
        object.at("spec").invalid(format!("spec of '{name}' must equal the fixed value"));
    }
}
