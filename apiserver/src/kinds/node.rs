//! Node.

use std::collections::BTreeSet;

use serde_json::Value;
use skiff_model::{Timestamp, names};

use super::json::{fill, holds, items, mirror_first, or_none, text};
use super::{Check, Column, Kind, Rules, Selectable, Subresource};

pub fn kind() -> Kind {
    let info = |name, field, unset| Column::field(name, &format!("/status/nodeInfo/{field}"), unset);
    Kind {
        short_names: vec!["no".into()],
        namespaced: false,
        subresources: vec![Subresource::Proxy, Subresource::Status],
        columns: vec![
            Column::name(),
            Column::computed("Status", status),
            Column::computed("Roles", roles),
            Column::age(),
            info("Version", "kubeletVersion", ""),
            Column::computed("Internal-IP", |node, _| address(node, "InternalIP")).wide(),
            Column::computed("External-IP", |node, _| address(node, "ExternalIP")).wide(),
            info("OS-Image", "osImage", "<unknown>").wide(),
            info("Kernel-Version", "kernelVersion", "<unknown>").wide(),
            info("Container-Runtime", "containerRuntimeVersion", "<unknown>").wide(),
        ],
        selectable: Selectable::metadata_and([Selectable::new("spec.unschedulable").or("false")]),
        rules: Rules {
            defaults,
            validate,
            created_with_status: true,
            validate_status: crate::validation::status::node,
            ..Rules::PLAIN
        },
        ..Kind::builtin("", "Node", "nodes")
    }
}

fn defaults(node: &mut Value) {
    if let Some(capacity) = node["status"].get("capacity").cloned() {
        fill(&mut node["status"], "allocatable", capacity);
    }
    mirror_first(&mut node["spec"], "podCIDR", "podCIDRs", None);
}

fn validate(node: &Check, old: Option<&Value>) {
    let spec = node.at("spec");
    let mut seen = BTreeSet::new();
    for taint in spec.at("taints").items() {
        taint.at("key").required().follows(names::qualified_name);
        taint.at("value").follows(names::label_value);
        taint.at("effect").required();
        if !seen.insert((text(&taint.value["key"]), text(&taint.value["effect"]))) {
            taint.duplicate();
        }
    }
    spec.at("podCIDRs").items().for_each(|range| range.follows(crate::validation::cidr));
    spec.at("externalID").unchanged(old.map(|old| &old["spec"]["externalID"]));
    for name in ["podCIDRs", "providerID"] {
        spec.at(name).unchanged(old.and_then(|old| old["spec"].get(name)));
    }
}

fn status(node: &Value, _: Timestamp) -> Value {
    let has_reported = items(&node["status"]["conditions"]).iter().any(|condition| condition["type"] == "Ready");
    let readiness = match (holds(node, "Ready"), has_reported) {
        (true, _) => "Ready",
        (false, true) => "NotReady",
        (false, false) => "Unknown",
    };
    format!("{readiness}{}", if node["spec"]["unschedulable"] == true { ",SchedulingDisabled" } else { "" }).into()
}

fn roles(node: &Value, _: Timestamp) -> Value {
    let labels = &node["metadata"]["labels"];
    let named = labels
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(label, _)| label.strip_prefix("node-role.kubernetes.io/"));
    let roles: BTreeSet<_> = named.chain(labels["kubernetes.io/role"].as_str()).collect();
    or_none(Vec::from_iter(roles).join(","))
}

fn address(node: &Value, kind: &str) -> Value {
    let found = items(&node["status"]["addresses"]).iter().find(|address| address["type"] == kind);
    or_none(found.map_or("", |address| text(&address["address"])).into())
}
