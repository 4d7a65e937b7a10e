//! MutatingWebhookConfiguration and ValidatingWebhookConfiguration: which servers are asked about which writes.

use serde_json::Value;
use skiff_model::names;

use super::{default_reach, distinct, kind, scope, validate_conditions, validate_reach};
use crate::admission::condition::ABOUT_REQUEST;
use crate::admission::webhook::REVIEW_VERSIONS;
use crate::kinds::json::{fill, items, items_mut};
use crate::kinds::{Check, Column, Kind, Rules};
use crate::validation::client_config;
use crate::validation::formats::dns_1035_label;

pub fn kinds() -> [Kind; 2] {
    ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"].map(|name| {
        let count = Column::computed("Webhooks", |configuration, _| items(&configuration["webhooks"]).len().into());
        let rules = Rules { defaults, validate, generation_counts: &["/webhooks"], ..Rules::PLAIN };
        kind(name, &format!("{}s", name.to_lowercase()), [count], rules)
    })
}

fn defaults(configuration: &mut Value) {
    let mutates = configuration["kind"] == "MutatingWebhookConfiguration";
    for webhook in items_mut(configuration, "webhooks") {
        default_reach(webhook);
        fill(webhook, "failurePolicy", "Fail");
        fill(webhook, "timeoutSeconds", 10);
        webhook["clientConfig"].get_mut("service").into_iter().for_each(|service| fill(service, "port", 443));
        if mutates {
            fill(webhook, "reinvocationPolicy", "Never");
        }
    }
}

fn validate(configuration: &Check, _: Option<&Value>) {
    let webhooks = configuration.at("webhooks");
    webhooks.unique_by("name");
    for webhook in webhooks.items() {
        webhook.at("name").required().follows(domain);
        validate_reach(&webhook);
        client_config(&webhook.at("clientConfig"));
        validate_conditions(&webhook.at("matchConditions"), &scope(&ABOUT_REQUEST));
        webhook.at("reinvocationPolicy").one_of(&["IfNeeded", "Never"]);
        match webhook.at("sideEffects") {
            effects if effects.text().is_empty() => effects.missing("must specify one of None, NoneOnDryRun"),
            // The schema still lists these two.
            effects if ["Some", "Unknown"].contains(&effects.text()) => effects.one_of(&["None", "NoneOnDryRun"]),
            _ => {}
        }
        if !(1..=30).contains(&webhook.at("timeoutSeconds").count()) {
            webhook.at("timeoutSeconds").invalid("the timeout value must be between 1 and 30 seconds");
        }
        let versions = webhook.at("admissionReviewVersions");
        distinct(&versions);
        versions.items().for_each(|version| version.required().follows(dns_1035_label));
        if !versions.is_set() {
            versions.missing("must specify one of v1, v1beta1");
        } else if !versions.items().any(|version| REVIEW_VERSIONS.contains(&version.text())) {
            versions.invalid("must include at least one of v1, v1beta1");
        }
    }
}

fn domain(name: &str) -> Vec<String> {
    let is_short = name.split('.').count() < 3;
    let rule = is_short.then(|| "should be a domain with at least three segments separated by dots".into());
    names::dns_subdomain(name).into_iter().chain(rule).collect()
}
