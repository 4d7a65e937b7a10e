//! Which attempts a webhook, a policy or a binding is about.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use skiff_model::LabelSelector;
use skiff_store::Key;

use super::{Attempt, GROUP};
use crate::kinds::Kind;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reach {
    #[serde(alias = "rules")]
    resource_rules: Vec<Rule>,
    exclude_resource_rules: Vec<Rule>,
    match_policy: String,
    namespace_selector: LabelSelector,
    object_selector: LabelSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    operations: Vec<String>,
    api_groups: Vec<String>,
    api_versions: Vec<String>,
    resources: Vec<String>,
    resource_names: Vec<String>,
    scope: String,
}

impl Reach {
    /// A quick first test. Admission's own kinds are out of reach, so that a bad rule can always be taken back.
    pub fn may_concern(&self, kind: &Kind) -> bool {
        let names_it = |pattern: &String| has(&[split(pattern).0], &kind.plural);
        kind.group != GROUP && self.resource_rules.iter().flat_map(|rule| &rule.resources).any(names_it)
    }

    /// The version of the attempt's kind that the rules name, if the attempt is within reach.
    pub fn version_for(&self, attempt: &Attempt) -> Option<Arc<Kind>> {
        let is_selected = self.may_concern(&attempt.target.kind) && self.selects(attempt);
        is_selected.then(|| self.named_by(&self.resource_rules, attempt))?
    }

    /// For a binding, which can only narrow its policy's reach, and needs no rules.
    pub fn leaves_in(&self, attempt: &Attempt) -> bool {
        if self.resource_rules.is_empty() { self.selects(attempt) } else { self.version_for(attempt).is_some() }
    }

    fn selects(&self, attempt: &Attempt) -> bool {
        let selects_object = |object: &Value| has_labels(&self.object_selector, object);
        self.selects_namespace(attempt)
            && (self.object_selector.is_empty() || selects_object(&attempt.new) || selects_object(&attempt.old))
            && self.named_by(&self.exclude_resource_rules, attempt).is_none()
    }

    fn selects_namespace(&self, attempt: &Attempt) -> bool {
        let selector = &self.namespace_selector;
        if attempt.is_about_namespace() {
            return has_labels(selector, if attempt.new.is_null() { &attempt.old } else { &attempt.new });
        }
        let Some(name) = &attempt.target.namespace else { return true };
        let namespace = attempt.server.store.get(&Key::new("namespaces", "", name));
        selector.matches(|label| namespace.as_ref()?.label(label))
    }

    fn named_by(&self, rules: &[Rule], attempt: &Attempt) -> Option<Arc<Kind>> {
        let (asked, is_named) = (&attempt.target.kind, |kind: &Kind| rules.iter().any(|it| it.names(kind, attempt)));
        if is_named(asked) {
            return Some(asked.clone());
        }
        if rules.is_empty() || self.match_policy == "Exact" {
            return None;
        }
        let kinds = attempt.server.kinds.snapshot();
        let equivalent = kinds.all().find(|kind| kind.collection == asked.collection && is_named(kind))?;
        kinds.find(&equivalent.group, &equivalent.version, &equivalent.plural).cloned()
    }
}

impl Rule {
    fn names(&self, kind: &Kind, attempt: &Attempt) -> bool {
        let mut resources = self.resources.iter().map(|pattern| split(pattern));
        resources.any(|(resource, part)| has(&[resource], &kind.plural) && has(&[part], attempt.subresource()))
            && has(&self.operations, attempt.operation.name())
            && has(&self.api_groups, &kind.group)
            && has(&self.api_versions, &kind.version)
            && has(&[&self.scope], if kind.namespaced { "Namespaced" } else { "Cluster" })
            && (self.resource_names.is_empty() || self.resource_names.iter().any(|name| name == attempt.name()))
    }
}

/// Into the resource and the subresource.
fn split(pattern: &str) -> (&str, &str) {
    pattern.split_once('/').unwrap_or((pattern, ""))
}

fn has(patterns: &[impl AsRef<str>], asked: &str) -> bool {
    patterns.iter().any(|pattern| ["*", asked].contains(&pattern.as_ref()))
}

/// What has no metadata, such as the options of an exec, is never selected.
fn has_labels(selector: &LabelSelector, object: &Value) -> bool {
    object.get("metadata").is_some_and(|metadata| selector.matches(|label| metadata["labels"][label].as_str()))
}
