//! The downward API: what a pod may be told about itself, in a variable or a file.

use skiff_model::Labels;

use super::config;
use super::history::Sandbox;
use crate::Machine;
use crate::pod::{Container, Pod, ResourceReference};

pub fn field(pod: &Pod, path: &str, sandbox: Option<&Sandbox>, machine: &Machine) -> String {
    let Pod { metadata, spec, .. } = pod;
    match path.strip_suffix("']").and_then(|path| path.split_once("['")).unwrap_or((path, "")) {
        ("metadata.name", _) => metadata.name.clone(),
        ("metadata.namespace", _) => metadata.namespace.clone(),
        ("metadata.uid", _) => pod.id().uid,
        ("metadata.labels", "") => lines(&metadata.labels),
        ("metadata.labels", key) => metadata.label(key).unwrap_or_default().into(),
        ("metadata.annotations", "") => lines(&metadata.annotations),
        ("metadata.annotations", key) => metadata.annotation(key).unwrap_or_default().into(),
        ("spec.nodeName", _) => spec.node_name.clone(),
        ("spec.serviceAccountName", _) => spec.service_account_name.clone(),
        ("status.podIP" | "status.podIPs", _) => config::address(pod, sandbox, machine).unwrap_or_default(),
        ("status.hostIP" | "status.hostIPs", _) => machine.endpoint.ip().to_string(),
        _ => String::new(),
    }
}

fn lines(map: &Labels) -> String {
    map.iter().map(|(key, value)| format!("{key}={}", serde_json::json!(value))).collect::<Vec<_>>().join("\n")
}

/// Rounded up. A container with no limit is told what the node has.
pub fn resource(
    pod: &Pod,
    own: Option<&Container>,
    asked: &ResourceReference,
    machine: &Machine,
) -> Result<String, String> {
    let container = if asked.container_name.is_empty() { own } else { pod.spec.container(&asked.container_name) };
    let resources = &container.ok_or_else(|| format!("container {} not found", asked.container_name))?.resources;
    let amount = match asked.resource.split_once('.') {
        Some(("requests", name)) => resources.requests.get(name),
        Some(("limits", name)) if resources.limits.get(name).is_zero() => machine.amount_of(name),
        Some(("limits", name)) => resources.limits.get(name),
        _ => return Err(format!("unsupported container resource: {}", asked.resource)),
    };
    let divisor = if asked.divisor.milli() > 0 { asked.divisor.milli() } else { 1000 };
    Ok(amount.milli().unsigned_abs().div_ceil(divisor.unsigned_abs()).to_string())
}
