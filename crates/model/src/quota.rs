//! ResourceQuota, and what each object takes from one. The API server enforces by this, and the controller reports.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::storage::CLASS_ANNOTATION;
use crate::{Kind, Meta, Quantity, Resources, after, object};

pub const PODS: &str = "pods";
pub const SERVICES: &str = "services";
pub const CLAIMS: &str = "persistentvolumeclaims";
const OF_CLASS: &str = ".storageclass.storage.k8s.io/";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Quota {
    pub metadata: Meta,
    pub spec: QuotaSpec,
    pub status: QuotaStatus,
}
object!(Quota, Kind::namespaced("v1", "ResourceQuota", "resourcequotas"));

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QuotaSpec {
    pub hard: Resources,
    scopes: Vec<String>,
    scope_selector: ScopeSelector,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    match_expressions: Vec<ScopeRequirement>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeRequirement {
    scope_name: String,
    operator: String,
    values: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QuotaStatus {
    pub hard: Resources,
    pub used: Resources,
}

/// What one object takes, or several that have the same traits, by the names that a quota may use.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    pub traits: Traits,
    pub amounts: Resources,
}

/// All that decides whether a quota counts an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Traits {
    /// The scopes that its kind has. One that it is in has a value: empty, or the name of its class.
    scopes: BTreeMap<&'static str, Option<String>>,
    /// When a deleted pod that is still there, as on a lost node, stops holding back its successor.
    pub lapses: Option<Timestamp>,
}

/// The resource, as in `deployments.apps`, whose objects count against `name`.
pub fn counted_by(name: &str) -> Option<&str> {
    match name {
        _ if let Some(resource) = name.strip_prefix("count/") => Some(resource),
        PODS | CLAIMS | "configmaps" | "replicationcontrollers" | "resourcequotas" | "secrets" => Some(name),
        SERVICES | "services.loadbalancers" | "services.nodeports" => Some(SERVICES),
        "requests.storage" => Some(CLAIMS),
        _ if let Some((_, what)) = name.split_once(OF_CLASS) => counted_by(what).filter(|kind| *kind == CLAIMS),
        _ if let Some(resource) = name.strip_prefix("limits.") => can_be_overcommitted(resource).then_some(PODS),
        _ => {
            let resource = name.strip_prefix("requests.").unwrap_or(name);
            let is_extended = resource.contains('/') && resource != name;
            (can_be_overcommitted(resource) || resource.starts_with("hugepages-") || is_extended).then_some(PODS)
        }
    }
}

/// Whether a container's request may be less than its limit.
pub fn can_be_overcommitted(resource: &str) -> bool {
    ["cpu", "memory", "ephemeral-storage"].contains(&resource)
}

impl QuotaSpec {
    /// Its bounds on the objects of one resource.
    pub fn bounds_on(&self, resource: &str) -> impl Iterator<Item = (&str, Quantity)> {
        self.hard.iter().filter(move |(name, _)| counted_by(name) == Some(resource))
    }

    /// How much of `name` these take from it.
    pub fn used<'a>(&self, name: &str, usages: impl IntoIterator<Item = &'a Usage>, now: Timestamp) -> Quantity {
        let has_lapsed = |traits: &Traits| name != "count/pods" && traits.lapses.is_some_and(|time| time <= now);
        let counted = usages.into_iter().filter(|usage| self.covers(&usage.traits) && !has_lapsed(&usage.traits));
        counted.map(|usage| usage.amounts.get(name)).sum()
    }

    pub fn covers(&self, Traits { scopes, .. }: &Traits) -> bool {
        let holds = |ScopeRequirement { scope_name, operator, values }: &ScopeRequirement| {
            scopes.get(scope_name.as_str()).is_some_and(|value| match operator.as_str() {
                "Exists" => value.is_some(),
                "DoesNotExist" => value.is_none(),
                _ => value.as_ref().is_some_and(|value| values.contains(value)) == (operator == "In"),
            })
        };
        self.scopes.iter().all(|scope| matches!(scopes.get(scope.as_str()), Some(Some(_))))
            && self.scope_selector.match_expressions.iter().all(holds)
    }
}

impl Usage {
    /// Of so many objects that take nothing but their number.
    pub fn counting(resource: &str, objects: usize) -> Usage {
        let mut usage = Usage::default();
        [resource, &format!("count/{resource}")].iter().for_each(|name| usage.take(name, number(objects)));
        usage
    }

    pub fn of(resource: &str, object: &Value) -> Usage {
        let mut usage = Usage::counting(resource, 1);
        match resource {
            PODS => usage.add_pod(object),
            SERVICES => usage.add_service(&object["spec"]),
            CLAIMS => usage.add_claim(object),
            _ => {}
        }
        usage
    }

    fn add_pod(&mut self, pod: &Value) {
        let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
        let [mut requests, mut limits] = ["requests", "limits"].map(|side| Resources::of_pod(spec, side));
        let is_best_effort = ["cpu", "memory"].iter().all(|it| (requests.get(it) + limits.get(it)).is_zero());
        let has_deadline = spec.get("activeDeadlineSeconds").is_some();
        let scopes = [
            ("BestEffort", is_best_effort),
            ("NotBestEffort", !is_best_effort),
            ("Terminating", has_deadline),
            ("NotTerminating", !has_deadline),
            ("CrossNamespacePodAffinity", looks_across_namespaces(&spec["affinity"])),
        ];
        self.traits.scopes.extend(scopes.map(|(scope, is_in)| (scope, is_in.then(String::new))));
        self.traits.scopes.insert("PriorityClass", spec["priorityClassName"].as_str().map(String::from));
        let end = Timestamp::deserialize(&metadata["deletionTimestamp"]).ok();
        self.traits.lapses = end.zip(metadata["deletionGracePeriodSeconds"].as_i64()).map(|(end, it)| after(end, it));

        if matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed")) {
            return self.take(PODS, number(0));
        }
        let overhead = Resources::deserialize(&spec["overhead"]).unwrap_or_default();
        requests.add(&overhead);
        for (resource, amount) in requests.iter() {
            [resource, &format!("requests.{resource}")].iter().for_each(|name| self.take(name, amount));
        }
        limits.add(&overhead.iter().filter(|(resource, _)| !limits.get(resource).is_zero()).collect());
        limits.iter().for_each(|(resource, amount)| self.take(&format!("limits.{resource}"), amount));
    }

    fn add_service(&mut self, spec: &Value) {
        let is_balanced = spec["type"] == "LoadBalancer";
        let opens_all = spec["type"] == "NodePort" || (is_balanced && spec["allocateLoadBalancerNodePorts"] != false);
        let ports = spec["ports"].as_array().into_iter().flatten();
        self.take("services.nodeports", number(ports.filter(|it| opens_all || it.get("nodePort").is_some()).count()));
        self.take("services.loadbalancers", number(is_balanced.into()));
    }

    fn add_claim(&mut self, claim: &Value) {
        let spec = &claim["spec"];
        let size = Quantity::deserialize(&spec["resources"]["requests"]["storage"]).unwrap_or_default();
        self.take("requests.storage", size);
        let class = claim["metadata"]["annotations"][CLASS_ANNOTATION].as_str().or(spec["storageClassName"].as_str());
        if let Some(class) = class {
            self.take(&format!("{class}{OF_CLASS}{CLAIMS}"), number(1));
            self.take(&format!("{class}{OF_CLASS}requests.storage"), size);
        }
        let attributes = spec["volumeAttributesClassName"].as_str().filter(|name| !name.is_empty());
        self.traits.scopes.insert("VolumeAttributesClass", attributes.map(String::from));
    }

    fn take(&mut self, name: &str, amount: Quantity) {
        self.amounts.set(name, amount);
    }
}

fn number(count: usize) -> Quantity {
    Quantity::from_units(count as i64)
}

/// Only the terms of pod affinity have these fields.
fn looks_across_namespaces(part: &Value) -> bool {
    match part {
        Value::Array(items) => items.iter().any(looks_across_namespaces),
        Value::Object(fields) => fields.iter().any(|(name, field)| match name.as_str() {
            "namespaces" | "namespaceSelector" => true,
            "labelSelector" => false,
            _ => looks_across_namespaces(field),
        }),
        _ => false,
    }
}
