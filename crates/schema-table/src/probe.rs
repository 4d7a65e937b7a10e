//! The facts that only Kubernetes' behaviour shows: which zero values it keeps, and what it fills in.
//!
//! A mutating webhook sees an object after decoding and defaulting, but before validation. Ours refuses each object
//! with that object as the reason, which makes the API server an echo for objects that it would never accept.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use skiff_pki::Authority;
use skiff_schema::Shape;
use skiff_schema::table::{Presence, Table};
use tokio::net::TcpListener;

use crate::Root;
use crate::openapi::innermost;

const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
const NAME: &str = "schema-probe";

/// What Kubernetes fills in here depends on other fields, or comes from admission. The kinds' own rules do that.
const DEPENDENT: &[&str] = &[
    "Container.imagePullPolicy",
    "DaemonSetUpdateStrategy.rollingUpdate",
    "DeploymentStrategy.rollingUpdate",
    "DeviceSubRequest.count",
    "DeviceTaint.timeAdded",
    "EphemeralContainer.imagePullPolicy",
    "ExactDeviceRequest.count",
    "HPAScalingRules.policies",
    "HorizontalPodAutoscalerSpec.metrics",
    "HorizontalPodAutoscalerSpec.targetCPUUtilizationPercentage",
    "ImageVolumeSource.pullPolicy",
    "JobSpec.backoffLimit",
    "JobSpec.completionMode",
    "JobSpec.completions",
    "JobSpec.manualSelector",
    "JobSpec.parallelism",
    "JobSpec.podReplacementPolicy",
    "JobSpec.suspend",
    "NetworkPolicySpec.policyTypes",
    "NodeSpec.taints",
    "ServiceSpec.internalTrafficPolicy",
    "StatefulSetUpdateStrategy.rollingUpdate",
    "StatefulSetUpdateStrategy.type",
    "Volume.emptyDir",
];

/// The fields of a CustomResourceDefinition, other than its bounds, that keep a zero.
const ZERO_COUNTS: &[&str] =
    &["deprecationWarning", "optionalOldSelf", "path", "port", "url", "x-kubernetes-preserve-unknown-fields"];

pub async fn add_presence_and_defaults(table: &mut Table, client: &kube::Client, roots: &[Root]) -> Result<()> {
    let echo = Echo::install(client).await?;
    let outcome = probe_all(table, &echo, roots).await;
    client.request_text(http::Request::delete(format!("{WEBHOOKS}/{NAME}")).body(Vec::new())?).await?;
    outcome
}

/// Probes each type at the shortest path to it.
async fn probe_all(table: &mut Table, echo: &Echo, roots: &[Root]) -> Result<()> {
    let mut seen = BTreeSet::new();
    for root in roots {
        let mut queue = VecDeque::from([(root.schema.to_owned(), Vec::<String>::new())]);
        while let Some((name, path)) = queue.pop_front() {
            let Some(row) = table.get_mut(&name).filter(|_| seen.insert(name.clone())) else { continue };
            // At the root these three say what the object is. ObjectMeta is probed in a template.
            row.fields.iter_mut().filter(|(field, _)| path.is_empty() && is_envelope(field)).for_each(|(_, row)| {
                row.facts.presence = if row.shape == "string" { Presence::OmitZero } else { Presence::Always };
            });
            let fields = row.fields.iter_mut().filter(|(field, _)| !(path.is_empty() && is_envelope(field)));
            let fields: Vec<_> = fields.collect();

            let zeros = fields.iter().filter_map(|(field, row)| Some((*field, plain_zero(&row.shape)?)));
            let echoes = echo.send(root, &path, zeros.collect()).await?.zip(echo.send(root, &path, json!({})).await?);
            let Some((from_zeros, from_nothing)) = echoes else {
                eprintln!("{name} is dropped by defaulting, so it has only the facts from OpenAPI");
                continue;
            };
            for (field, row) in fields {
                let (facts, zero) = (&mut row.facts, plain_zero(&row.shape));
                let always = facts.presence == Presence::Always && from_nothing.get(field).is_some();
                if !always && (zero.is_none() || from_zeros.get(field) != zero.as_ref()) {
                    facts.presence = Presence::OmitZero;
                }
                match from_nothing.get(field) {
                    _ if DEPENDENT.iter().any(|known| format!("{name}.{field}").ends_with(&format!(".{known}"))) => {}
                    Some(Value::Null) => facts.presence = Presence::Nullable,
                    Some(Value::Object(_)) if facts.presence != Presence::Always => facts.default = Some(json!({})),
                    Some(Value::Object(_)) | None => {}
                    Some(value) if facts.presence == Presence::Always && Some(value) == zero.as_ref() => {}
                    Some(value) => facts.default = Some(value.clone()),
                }
                let step = |(sign, step): (&str, &str)| row.shape.starts_with(sign).then(|| step.to_owned());
                let list = [("[]", "0"), ("{}", "key")].into_iter().find_map(step);
                let inner = path.iter().cloned().chain([field.clone()]).chain(list).collect();
                queue.push_back((innermost(&row.shape).to_owned(), inner));
            }
        }
    }
    // No webhook sees the kinds that configure admission. In them an empty text, and this one number, say nothing.
    let unseen = table.iter_mut().filter(|(name, _)| name.contains(".admissionregistration."));
    for (field, row) in unseen.flat_map(|(_, row)| &mut row.fields) {
        if row.facts.presence == Presence::KeepZero && (row.shape != "int32" || field == "observedGeneration") {
            row.facts.presence = Presence::OmitZero;
        }
    }
    let definitions = table.iter_mut().filter(|(name, _)| name.contains(".apiextensions."));
    for (field, row) in definitions.flat_map(|(_, row)| &mut row.fields) {
        let zero_counts = ["int64", "double"].contains(&row.shape.as_str()) || ZERO_COUNTS.contains(&field.as_str());
        if row.facts.presence == Presence::KeepZero && !zero_counts {
            row.facts.presence = Presence::OmitZero;
        }
    }
    Ok(())
}

fn is_envelope(field: &str) -> bool {
    ["apiVersion", "kind", "metadata"].contains(&field)
}

fn plain_zero(shape: &str) -> Option<Value> {
    let scalar = Shape::scalar(shape)?;
    matches!(scalar, Shape::String | Shape::Bool | Shape::Int32 | Shape::Int64).then(|| scalar.zero())
}

struct Echo(kube::Client);

impl Echo {
    async fn install(client: &kube::Client) -> Result<Echo> {
        let folder = tempfile::tempdir()?;
        let authority = Authority::open(folder.path())?;
        authority.issue_server(NAME, ["127.0.0.1"])?.save(folder.path(), "echo")?;
        let file = |name: &str| folder.path().join(name);
        let tls = skiff_pki::server_config(&file("ca.crt"), &file("echo.crt"), &file("echo.key"))?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("https://{}/", listener.local_addr()?);
        tokio::spawn(skiff_pki::serve(listener, tls, axum::Router::new().fallback(refuse)));

        let webhook = json!({
            "name": "echo.skiff.example", "sideEffects": "None", "admissionReviewVersions": ["v1"], "matchPolicy": "Exact",
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(authority.certificate())},
            "objectSelector": {"matchLabels": {NAME: "yes"}},
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE"]}],
        });
        let echo = Echo(client.clone());
        echo.post(WEBHOOKS, json!({"metadata": {"name": NAME}, "webhooks": [webhook]})).await?;
        // The API server learns of the webhook through a watch, and gives no sign when it has.
        tokio::time::sleep(Duration::from_secs(2)).await;
        Ok(echo)
    }

    /// Sends `value` at `path` in an otherwise empty object, and returns what is there after decoding.
    async fn send(&self, root: &Root, path: &[String], value: Value) -> Result<Option<Value>> {
        let wrap = |inner, step: &String| if step == "0" { json!([inner]) } else { json!({step: inner}) };
        let mut object = path.iter().rfold(value, wrap);
        object["metadata"] = json!({"name": NAME, "labels": {NAME: "yes"}});
        let answer = self.post(&format!("/{}/{}?dryRun=All", root.prefix(), root.path), object).await;
        let Err(kube::Error::Api(status)) = answer else { bail!("{} at {path:?}: {answer:?}", root.schema) };
        let (_, echoed) = status.message.split_once("denied the request: ").context(status.message.clone())?;
        let pointer: String = path.iter().map(|step| format!("/{step}")).collect();
        let echoed: Value = serde_json::from_str(echoed)?;
        Ok(echoed.pointer(&pointer).cloned())
    }

    async fn post(&self, path: &str, body: Value) -> kube::Result<String> {
        let request = http::Request::post(path).header("content-type", "application/json");
        self.0.request_text(request.body(body.to_string().into()).map_err(kube::Error::HttpError)?).await
    }
}

async fn refuse(body: String) -> String {
    let review: Value = serde_json::from_str(&body).unwrap_or_default();
    let request = &review["request"];
    let response =
        json!({"uid": request["uid"], "allowed": false, "status": {"message": request["object"].to_string()}});
    json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}).to_string()
}
