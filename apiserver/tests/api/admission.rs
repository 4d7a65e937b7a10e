//! Admission: webhooks, policies, limits, quotas and Pod Security.

mod limits;
mod pod_security;
mod policies;
mod webhooks;

use serde_json::{Value, json};

use crate::client::Reply;

const REGISTRATION: &str = "/apis/admissionregistration.k8s.io/v1";
const DEFAULT: &str = "/api/v1/namespaces/default";

fn rule(operations: &[&str], resources: &[&str]) -> Value {
    json!([{"operations": operations, "apiGroups": ["*"], "apiVersions": ["*"], "resources": resources}])
}

fn refusal(reply: &Reply) -> (u16, &str) {
    (reply.code, reply.json["message"].as_str().unwrap_or_default())
}

/// Without the header's code and quotes.
fn warnings(reply: &Reply) -> Vec<String> {
    reply.warnings().iter().map(|header| serde_json::from_str(header.trim_start_matches("299 - ")).unwrap()).collect()
}
