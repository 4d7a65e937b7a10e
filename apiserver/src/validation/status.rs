//! Rules for statuses. Those that take `(object, old)` are a kind's `validate_status`.

use serde_json::Value;
use skiff_batch::Indexes;
use skiff_model::names;

use super::Check;
use super::pod_spec::address;
use crate::kinds::{count, holds, items};

/// Every number at the top of a status counts something, and its addresses end up in rules.
pub fn any(status: &Check) {
    status.value.as_object().into_iter().flatten().for_each(|(name, _)| status.at(name).non_negative());
    for list in [status.at("podIPs"), status.at("hostIPs")] {
        list.items().for_each(|item| item.showing(&item.value["ip"]).required().follows(address));
    }
    for balancer in status.at("loadBalancer").at("ingress").items() {
        balancer.at("ip").follows(address);
        balancer.at("hostname").follows(names::dns_subdomain);
        if address(balancer.at("hostname").text()).is_empty() {
            balancer.at("hostname").invalid("must be a DNS name, not an IP address");
        }
    }
}

/// Each count of a workload's pods is a part of another.
pub fn replicas(workload: &Check, old: &Value) {
    let status = workload.at("status");
    let parts = ["availableReplicas", "currentReplicas", "fullyLabeledReplicas", "readyReplicas", "updatedReplicas"];
    for (part, whole) in
        parts.map(|part| (part, "replicas")).into_iter().chain([("availableReplicas", "readyReplicas")])
    {
        if status.at(part).count() > status.at(whole).count() {
            status.at(part).invalid(format!("cannot be greater than status.{whole}"));
        }
    }
    if status.value["collisionCount"].as_i64() < old["status"]["collisionCount"].as_i64() {
        status.at("collisionCount").invalid("cannot be decremented");
    }
}

pub fn named_conditions(object: &Check, _: &Value) {
    let status = object.at("status");
    status.at("conditions").unique_by("type");
    status.at("conditions").items().for_each(|condition| _ = condition.at("type").required());
}

/// For a kind whose conditions are the API's standard ones.
pub fn full_conditions(object: &Check, old: &Value) {
    named_conditions(object, old);
    for condition in object.at("status").at("conditions").items() {
        condition.at("type").follows(names::qualified_name);
        condition.at("status").required().one_of(&["False", "True", "Unknown"]);
        ["lastTransitionTime", "reason"].iter().for_each(|field| _ = condition.at(field).required());
    }
}

pub fn pod(pod: &Check, old: &Value) {
    let status = pod.at("status");
    status
        .at("conditions")
        .items()
        .for_each(|condition| condition.at("type").required().follows(names::qualified_name));
    for first in status.at("hostIPs").items().take(1).filter(|first| first.value["ip"] != status.value["hostIP"]) {
        first.at("ip").invalid("must be equal to `hostIP`");
    }
    status.at("nominatedNodeName").follows(names::dns_subdomain);
    status.at("qosClass").unchanged(Some(&old["status"]["qosClass"]));
    let is_known =
        |name: &Value| items(&pod.value["spec"]["resourceClaims"]).iter().any(|claim| claim["name"] == *name);
    for claim in status.at("resourceClaimStatuses").items().filter(|claim| !is_known(&claim.value["name"])) {
        claim.at("name").invalid("must match the name of an entry in `spec.resourceClaims`");
    }
}

pub fn node(node: &Check, _: &Value) {
    let status = node.at("status");
    for amounts in [status.at("capacity"), status.at("allocatable")] {
        amounts.entries().for_each(|(name, _)| super::container::amount(name, &amounts.at(name)));
    }
}

pub fn namespace(namespace: &Check, _: &Value) {
    let phase = if namespace.value["metadata"].get("deletionTimestamp").is_some() { "Terminating" } else { "Active" };
    if namespace.value["status"]["phase"] != phase {
        namespace.at("status").at("phase").invalid(format!("may only be '{phase}', by its `deletionTimestamp`"));
    }
}

pub fn service(service: &Check, _: &Value) {
    if service.value["spec"]["type"] != "LoadBalancer"
        && service.value["status"]["loadBalancer"].get("ingress").is_some()
    {
        service
            .at("status")
            .at("loadBalancer")
            .at("ingress")
            .forbidden("may only be used when `spec.type` is 'LoadBalancer'");
    }
}

pub fn job(job: &Check, _: &Value) {
    let (spec, status) = (&job.value["spec"], job.at("status"));
    for outcome in ["succeeded", "failed"] {
        status.at("uncountedTerminatedPods").at(outcome).items().for_each(|uid| _ = uid.required());
    }
    for list in ["completedIndexes", "failedIndexes"] {
        status.at(list).follows(|text| Vec::from_iter(text.parse::<Indexes>().err().map(|why| why.to_string())));
    }
    let rules = [
        ("completionTime", holds(job.value, "Complete"), "cannot be set when there is no Complete=True condition"),
        ("completedIndexes", spec["completionMode"] == "Indexed", "cannot be set unless the job is Indexed"),
        ("failedIndexes", spec.get("backoffLimitPerIndex").is_some(), "cannot be set without backoffLimitPerIndex"),
        ("ready", count(&status.value["ready"]) <= count(&status.value["active"]), "cannot be more than active"),
    ];
    rules
        .iter()
        .filter(|(field, holds, _)| !holds && status.at(field).is_set())
        .for_each(|(field, _, why)| status.at(field).invalid(why));
}
