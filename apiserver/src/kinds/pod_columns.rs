//! The columns of `kubectl get pods`, which sum up a pod's containers in a word and two numbers.

use serde_json::Value;
use skiff_model::Timestamp;

use super::Column;
use super::json::{count, holds, items, text};
use crate::output::table::age;

pub const UNREAD: &[&str] = &[
    "allocatedResources",
    "annotations",
    "args",
    "command",
    "env",
    "labels",
    "ownerReferences",
    "ports",
    "resources",
    "tolerations",
    "volumeMounts",
    "volumes",
];

pub fn all() -> Vec<Column> {
    vec![
        Column::name(),
        Column::computed("Ready", ready),
        Column::computed("Status", |pod, _| status(pod).into()),
        Column::computed("Restarts", restarts),
        Column::age(),
        Column::field("IP", "/status/podIP", "<none>").wide(),
        Column::field("Node", "/spec/nodeName", "<none>").wide(),
        Column::field("Nominated Node", "/status/nominatedNodeName", "<none>").wide(),
        Column::computed("Readiness Gates", readiness_gates).wide(),
    ]
}

fn containers(pod: &Value) -> &[Value] {
    items(&pod["status"]["containerStatuses"])
}

fn is_serving(container: &Value) -> bool {
    container["ready"] == true && container["state"].get("running").is_some()
}

/// Init containers that keep running beside the others.
fn sidecars(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["spec"]["initContainers"]).iter().filter(|container| container["restartPolicy"] == "Always")
}

fn is_sidecar(pod: &Value, status: &Value) -> bool {
    sidecars(pod).any(|sidecar| sidecar["name"] == status["name"])
}

/// The statuses of the sidecars and the main containers.
fn lasting(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["status"]["initContainerStatuses"])
        .iter()
        .filter(|status| is_sidecar(pod, status))
        .chain(containers(pod))
}

/// The first init container that holds up the pod, and how many are through.
fn initializing(pod: &Value) -> Option<(usize, &Value)> {
    let is_through = |status: &Value| {
        status["state"]["terminated"]["exitCode"] == 0 || (is_sidecar(pod, status) && status["started"] == true)
    };
    let mut statuses = items(&pod["status"]["initContainerStatuses"]).iter().enumerate();
    statuses.find(|(_, status)| !is_through(status)).filter(|_| !holds(pod, "Initialized"))
}

fn ready(pod: &Value, _: Timestamp) -> Value {
    let ready = lasting(pod).filter(|container| is_serving(container)).count();
    format!("{ready}/{}", items(&pod["spec"]["containers"]).len() + sidecars(pod).count()).into()
}

fn status(pod: &Value) -> String {
    let (phase, reason) = (text(&pod["status"]["phase"]), pod["status"]["reason"].as_str());
    if pod["metadata"].get("deletionTimestamp").is_some() && !matches!(phase, "Succeeded" | "Failed") {
        return if reason == Some("NodeLost") { "Unknown" } else { "Terminating" }.into();
    }
    if let Some((through, current)) = initializing(pod) {
        let why = why_not_running(current).filter(|why| why != "PodInitializing");
        return format!(
            "Init:{}",
            why.unwrap_or_else(|| format!("{through}/{}", items(&pod["spec"]["initContainers"]).len()))
        );
    }
    if pod["spec"].get("schedulingGates").is_some() {
        return "SchedulingGated".into();
    }
    match containers(pod).iter().find_map(why_not_running) {
        // One container's success says little while another still runs.
        Some(why) if why == "Completed" && containers(pod).iter().any(is_serving) => {
            if holds(pod, "Ready") { "Running" } else { "NotReady" }.into()
        }
        Some(why) => why,
        None => reason.unwrap_or(phase).into(),
    }
}

fn why_not_running(container: &Value) -> Option<String> {
    let (waiting, ended) = (&container["state"]["waiting"], &container["state"]["terminated"]);
    let reason = waiting["reason"].as_str().or(ended["reason"].as_str()).map(String::from);
    let signal = || ended.get("signal").map(|signal| format!("Signal:{signal}"));
    reason.or_else(signal).or_else(|| ended.get("exitCode").map(|code| format!("ExitCode:{code}")))
}

fn restarts(pod: &Value, now: Timestamp) -> Value {
    let counted: Vec<_> = match initializing(pod) {
        Some(_) => items(&pod["status"]["initContainerStatuses"]).iter().collect(),
        None => lasting(pod).collect(),
    };
    let total: i64 = counted.iter().map(|container| count(&container["restartCount"])).sum();
    // Canonical times sort as text.
    let latest =
        counted.iter().filter_map(|container| container["lastState"]["terminated"]["finishedAt"].as_str()).max();
    match latest {
        Some(latest) if total > 0 => format!("{total} ({} ago)", age(&latest.into(), now)).into(),
        _ => total.to_string().into(),
    }
}

fn readiness_gates(pod: &Value, _: Timestamp) -> Value {
    match items(&pod["spec"]["readinessGates"]) {
        [] => "<none>".into(),
        gates => {
            format!("{}/{}", gates.iter().filter(|gate| holds(pod, text(&gate["conditionType"]))).count(), gates.len())
                .into()
        }
    }
}
