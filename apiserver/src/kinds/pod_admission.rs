//! What a new pod takes from other objects: default amounts, its priority, its account, and its RuntimeClass's terms.

use serde_json::{Value, json};

use super::json::{fill, items, items_mut, push, text};
use crate::admission::limit_range;
use crate::kinds::Context;

const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const TOKEN_VOLUME: &str = "kube-api-access-";
pub const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

/// The error says why the pod is refused.
pub fn admit(server: &Context, pod: &mut Value) -> Result<(), String> {
    limit_range::give_defaults(server, pod);
    tolerate_lost_nodes(&mut pod["spec"], server.toleration_seconds);
    super::priority_class::give_priority(server, &mut pod["spec"])?;
    // The mirror of a static pod only shows what a node already runs.
    if pod["metadata"]["annotations"].get(MIRROR_ANNOTATION).is_some() {
        return Ok(());
    }
    let namespace = text(&pod["metadata"]["namespace"]).to_owned();
    take_account(server, &namespace, &mut pod["spec"])?;
    take_runtime_class(server, &mut pod["spec"])
}

pub fn tolerate_lost_nodes(spec: &mut Value, seconds: i64) {
    for key in ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        let covers =
            |own: &Value| ["", key].contains(&text(&own["key"])) && ["", "NoExecute"].contains(&text(&own["effect"]));
        if !items(&spec["tolerations"]).iter().any(covers) {
            push(
                spec,
                "tolerations",
                json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}),
            );
        }
    }
}

fn take_account(server: &Context, namespace: &str, spec: &mut Value) -> Result<(), String> {
    fill(spec, "serviceAccountName", "default");
    fill(spec, "serviceAccount", "default");
    let account = match text(&spec["serviceAccountName"]) {
        name if let Some(account) = server.look_up("serviceaccounts", namespace, name) => account,
        // A controller is about to make it, and the pod need not wait.
        "default" => Value::Null,
        name => {
            return Err(format!(
                "error looking up service account {namespace}/{name}: serviceaccount {name:?} not found"
            ));
        }
    };
    if let Some(secrets) = account.get("imagePullSecrets") {
        fill(spec, "imagePullSecrets", secrets.clone());
    }
    let wish = |object: &Value| object["automountServiceAccountToken"].as_bool();
    if wish(spec).or(wish(&account)).unwrap_or(true) {
        mount_token(spec, &server.random.generate_name(TOKEN_VOLUME));
    }
    Ok(())
}

fn mount_token(spec: &mut Value, new_name: &str) {
    // A pod made from a copy of another has the volume already.
    let existing =
        items(&spec["volumes"]).iter().map(|volume| text(&volume["name"])).find(|name| name.starts_with(TOKEN_VOLUME));
    let (name, mut is_needed) = (existing.unwrap_or(new_name).to_owned(), false);
    for list in ["initContainers", "containers"] {
        for container in items_mut(spec, list) {
            if !items(&container["volumeMounts"]).iter().any(|mount| mount["mountPath"] == TOKEN_PATH) {
                push(container, "volumeMounts", json!({"name": name, "mountPath": TOKEN_PATH, "readOnly": true}));
                is_needed = true;
            }
        }
    }
    if is_needed && name == new_name {
        let volume = json!({"name": name, "projected": {"defaultMode": 0o644, "sources": [
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]}},
        ]}});
        push(spec, "volumes", volume);
    }
}

fn take_runtime_class(server: &Context, spec: &mut Value) -> Result<(), String> {
    let class = match spec["runtimeClassName"].as_str() {
        Some(name) => server
            .look_up("runtimeclasses.node.k8s.io", "", name)
            .ok_or(format!("pod rejected: RuntimeClass {name:?} not found"))?,
        None => Value::Null,
    };
    if let Some(overhead) = class["overhead"].get("podFixed") {
        fill(spec, "overhead", overhead.clone());
    }
    if spec["overhead"] != class["overhead"]["podFixed"] {
        return Err("pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead".into());
    }
    for (label, value) in class["scheduling"]["nodeSelector"].as_object().into_iter().flatten() {
        fill(&mut spec["nodeSelector"], label, value.clone());
        if spec["nodeSelector"][label] != *value {
            return Err(format!("pod rejected: its nodeSelector and its RuntimeClass's conflict on {label}"));
        }
    }
    for toleration in items(&class["scheduling"]["tolerations"]) {
        if !items(&spec["tolerations"]).contains(toleration) {
            push(spec, "tolerations", toleration.clone());
        }
    }
    Ok(())
}
