//! Each part of a pod's spec, on real containerd.

mod configuration;
mod isolation;
mod life_cycle;

use serde_json::{Value, json};
use skiff_tests::Host;

const IDLE: &str = "trap exit TERM; sleep 3600 & wait";

/// A container of the demo image that runs `script`, with the fields of `more`.
fn container(name: &str, script: &str, mut more: Value) -> Value {
    more["name"] = name.into();
    more["image"] = "skiff.local/hello:1".into();
    more["command"] = json!(["sh", "-c", script]);
    more
}

/// A pod whose one container is called `main`.
fn pod(name: &str, script: &str, main: Value, mut spec: Value) -> String {
    spec["containers"] = json!([container("main", script, main)]);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}).to_string()
}

fn field(pod: &str, template: &str) -> String {
    format!("kubectl get pod {pod} -o jsonpath='{template}'")
}

fn readiness(pod: &str) -> String {
    field(pod, r#"{.status.conditions[?(@.type=="Ready")].status}"#)
}

fn inside(pod: &str, script: &str) -> String {
    format!("kubectl exec {pod} -c main -- sh -c '{script}'")
}

#[track_caller]
fn await_event(host: &Host, pod: &str, text: &str) {
    let messages = format!("kubectl get events --field-selector involvedObject.name={pod} -o jsonpath='{{..message}}'");
    host.until(&format!("{messages} | grep -oF '{text}' | uniq"), text);
}

/// The node's file system, as its own processes see it.
fn node_root(host: &Host) -> String {
    format!("/proc/{}/root", host.pid("init", Some("node-1")).unwrap())
}

fn restart_agent(host: &Host) {
    host.run(&format!("kill -9 {}", host.pid("agent", Some("node-1")).unwrap()));
}
