//! Webhooks that are real servers, and the statuses of policies and quotas.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use skiff_pki::Authority;
use skiff_tests::Host;

const WEBHOOK: &str = env!("CARGO_BIN_EXE_stamp-webhook");
const STAMP: &str = "kubectl create configmap stamped --dry-run=server -o 'jsonpath={.data.by}'";

#[test]
fn a_webhook_in_a_pod_is_called_through_its_service_and_fails_closed_once_it_is_gone() {
    let host = Host::with_nodes(1);
    let authority = host.issue("pki", "hook.default.svc");
    host.serve_in_pod("hook", WEBHOOK, "pki");

    register(&host, json!({"service": {"namespace": "default", "name": "hook"}}), &authority);
    host.until(STAMP, "hook");
    host.run("kubectl delete pod hook --grace-period 1");
    host.fails(STAMP, r#"no endpoints available for service "hook""#);
}

#[test]
fn a_webhook_on_the_host_is_called_only_with_the_right_name_and_authority() {
    let host = Host::with_control_plane();
    let (authority, stranger) = (host.issue("pki", "localhost"), host.issue("other", "localhost"));
    let _server = host.background(&format!("{WEBHOOK} {}", host.path("pki").display()));

    register(&host, json!({"url": "https://localhost:8443/stamp"}), &authority);
    host.until(STAMP, &host.run("uname -n"));
    register(&host, json!({"url": "https://127.0.0.1:8443/stamp"}), &authority);
    host.fails(STAMP, "invalid peer certificate");
    register(&host, json!({"url": "https://localhost:8443/stamp"}), &stranger);
    host.fails(STAMP, "invalid peer certificate");
}

#[test]
fn the_status_of_a_quota_follows_what_it_counts() {
    let host = Host::with_control_plane();
    let used = r"kubectl get quota room -o 'jsonpath={.status.used.pods} {.status.used.count/deployments\.apps}'";
    host.run("kubectl create quota room --hard pods=1,count/deployments.apps=5");
    host.run("kubectl create deployment web --image web:1 --replicas 2");
    host.until(used, "1 1");
    host.run("kubectl delete deployment web");
    host.until(used, "0 0");
}

#[test]
fn the_policy_in_the_docs_is_in_force_at_once_and_its_status_says_so() {
    let host = Host::with_control_plane();
    let example = include_str!("../../docs/admission.md").split("```").find_map(|block| block.strip_prefix("yaml"));
    host.apply(example.unwrap());
    host.fails("kubectl create deployment web --image web:1 --replicas 6", "at most 5 replicas");
    host.until("kubectl get validatingadmissionpolicy few-replicas -o 'jsonpath={.status.observedGeneration}'", "1");
}

fn register(host: &Host, mut client_config: Value, authority: &Authority) {
    client_config["caBundle"] = BASE64_STANDARD.encode(authority.certificate()).into();
    let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]});
    let webhook = json!({"name": "stamp.skiff.test", "clientConfig": client_config, "rules": [rule],
        "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    let configuration = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "stamp"}, "webhooks": [webhook]});
    host.apply(&configuration.to_string());
}
