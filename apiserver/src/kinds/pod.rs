//! Pod.

use serde_json::{Value, json};
use skiff_model::Quantity;

use super::json::{count, fill, items, items_mut, mirror_first, push, text};
use super::template::{self, CONTAINER_LISTS};
use super::{Check, Deletion, Kind, Rules, Selectable, Subresource, pod_admission, pod_changes, pod_columns};
use crate::validation;

pub fn kind() -> Kind {
    let selectable = [
        "spec.nodeName",
        "spec.restartPolicy",
        "spec.schedulerName",
        "spec.serviceAccountName",
        "status.phase",
        "status.podIP",
        "status.nominatedNodeName",
    ];
    Kind {
        short_names: vec!["po".into()],
        categories: vec!["all".into()],
        subresources: vec![
            Subresource::Attach,
            Subresource::Binding,
            Subresource::EphemeralContainers,
            Subresource::Eviction,
            Subresource::Exec,
            Subresource::Log,
            Subresource::PortForward,
            Subresource::Proxy,
            Subresource::Resize,
            Subresource::Status,
        ],
        columns: pod_columns::all(),
        in_no_column: pod_columns::UNREAD,
        selectable: Selectable::metadata_and(
            selectable.map(Selectable::new).into_iter().chain([Selectable::new("spec.hostNetwork").or("false")]),
        ),
        rules: Rules {
            defaults,
            prepare,
            admit: pod_admission::admit,
            validate,
            warnings: |pod| template::pod_spec_warnings(&pod["spec"], "spec"),
            generation_counts: &["/spec"],
            deletion: Deletion { grace_period, shows_object: true, ..Deletion::AT_ONCE },
            validate_status: crate::validation::status::pod,
            prepare_status: |new, old, _, _| {
                _ = old["status"].get("qosClass").map(|class| fill(&mut new["status"], "qosClass", class.clone()))
            },
            ..Rules::PLAIN
        },
        ..Kind::builtin("", "Pod", "pods")
    }
}

fn defaults(pod: &mut Value) {
    mirror_first(&mut pod["status"], "podIP", "podIPs", Some("ip"));
    let spec = &mut pod["spec"];
    template::default_pod_spec(spec);
    fill(spec, "enableServiceLinks", true);
    let on_host_network = spec["hostNetwork"] == true;
    for list in CONTAINER_LISTS {
        for container in items_mut(spec, list) {
            let resources = &mut container["resources"];
            for (resource, limit) in resources.get("limits").and_then(Value::as_object).cloned().unwrap_or_default() {
                fill(&mut resources["requests"], &resource, limit);
            }
            for port in items_mut(container, "ports").iter_mut().filter(|_| on_host_network) {
                fill(port, "hostPort", port["containerPort"].clone());
            }
        }
    }
}

fn prepare(pod: &mut Value, old: Option<&Value>) {
    let spec = &mut pod["spec"];
    if count(&spec["terminationGracePeriodSeconds"]) < 0 {
        spec["terminationGracePeriodSeconds"] = 1.into();
    }
    for name in ["priority", "preemptionPolicy"] {
        old.and_then(|old| old["spec"].get(name)).inspect(|&given| fill(spec, name, given.clone()));
    }
    if old.is_some() {
        pod_admission::tolerate_lost_nodes(spec, crate::server::USUAL_TOLERATION_SECONDS);
    }
    if old.is_none() {
        pod["status"] = json!({"phase": "Pending", "qosClass": quality_of_service(&pod["spec"])});
        select_by_own_labels(pod);
    }
    if old.is_none() && pod["spec"].get("schedulingGates").is_some() {
        pod["status"]["conditions"] = json!([{
            "type": "PodScheduled", "status": "False", "reason": "SchedulingGated",
            "message": "Scheduling is blocked due to non-empty scheduling gates",
            "lastProbeTime": null, "lastTransitionTime": pod["metadata"]["creationTimestamp"],
        }]);
    }
}

/// Writes `matchLabelKeys` and `mismatchLabelKeys` into the selectors beside them, so that no scheduler need know them.
fn select_by_own_labels(pod: &mut Value) {
    fn visit(part: &mut Value, labels: &Value) {
        for (list, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
            for key in items(&part[list]).to_vec() {
                let (Some(value), Some(selector)) = (labels.get(text(&key)), part.get_mut("labelSelector")) else {
                    continue;
                };
                let requirement = json!({"key": key, "operator": operator, "values": [value]});
                if !items(&selector["matchExpressions"]).contains(&requirement) {
                    push(selector, "matchExpressions", requirement);
                }
            }
        }
        match part {
            Value::Array(items) => items.iter_mut().for_each(|item| visit(item, labels)),
            Value::Object(fields) => fields.values_mut().for_each(|field| visit(field, labels)),
            _ => {}
        }
    }
    for name in ["affinity", "topologySpreadConstraints"] {
        if let Some(mut part) = super::remove(&mut pod["spec"], name) {
            visit(&mut part, &pod["metadata"]["labels"]);
            pod["spec"][name] = part;
        }
    }
}

pub fn quality_of_service(spec: &Value) -> &'static str {
    let containers = items(&spec["containers"]).iter().chain(items(&spec["initContainers"]));
    let amounts = containers.flat_map(|container| {
        let amount = |side: &str, resource: &str| {
            container["resources"][side][resource]
                .as_str()
                .and_then(|text| text.parse::<Quantity>().ok())
                .filter(|amount| !amount.is_zero())
        };
        ["cpu", "memory"].map(|resource| (amount("requests", resource), amount("limits", resource)))
    });
    let amounts: Vec<_> = amounts.collect();
    if amounts.iter().all(|amount| *amount == (None, None)) {
        "BestEffort"
    } else if amounts.iter().all(|(request, limit)| limit.is_some() && request == limit) {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

fn validate(pod: &Check, old: Option<&Value>) {
    let spec = pod.at("spec");
    match old {
        Some(old) if old["spec"] == *spec.value => return,
        Some(old) => pod_changes::validate_update(&spec, &old["spec"]),
        None if spec.at("ephemeralContainers").is_set() => {
            spec.at("ephemeralContainers").forbidden("cannot be set on create")
        }
        None => {}
    }
    validation::pod_spec(&spec);
    if spec.at("nodeName").is_set() && spec.at("schedulingGates").is_set() {
        spec.at("nodeName").forbidden("cannot be set until all schedulingGates have been cleared");
    }
    for image in spec
        .at("containers")
        .items()
        .filter(|container| container.at("image").text().trim() != container.at("image").text())
    {
        image.at("image").invalid("must not have leading or trailing whitespace");
    }
}

/// A pod with nothing running has nothing to wait for.
fn grace_period(pod: &Value, asked: Option<i64>) -> i64 {
    let has_ended = matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");
    match asked.unwrap_or(count(&pod["spec"]["terminationGracePeriodSeconds"])) {
        _ if has_ended || pod["spec"].get("nodeName").is_none() => 0,
        ..0 => 1,
        seconds => seconds,
    }
}
