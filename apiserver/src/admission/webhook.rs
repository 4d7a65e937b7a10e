//! Admission webhooks: servers that may change an object, or refuse it.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value, json};
use skiff_model::Meta;
use skiff_schema::{Extent, canonicalize};

use super::Attempt;
use super::attempt::View;
use super::condition::{Named, Scene};
use super::matching::Reach;
use crate::kinds::{Kind, items, text};
use crate::pipeline::json_patch;
use crate::status::{Result, Status};

pub const REVIEW_VERSIONS: [&str; 2] = ["v1", "v1beta1"];

#[derive(Deserialize)]
pub struct Configuration {
    metadata: Meta,
    #[serde(default)]
    webhooks: Vec<Webhook>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Webhook {
    name: String,
    client_config: Value,
    #[serde(flatten)]
    reach: Reach,
    #[serde(default)]
    match_conditions: Vec<Named>,
    failure_policy: String,
    timeout_seconds: u64,
    admission_review_versions: Vec<String>,
    #[serde(default)]
    reinvocation_policy: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Mutating,
    Validating,
}

/// One call's place among all that a request leads to.
#[derive(Clone, Copy)]
struct Turn {
    role: Role,
    round: usize,
    index: usize,
}

impl Configuration {
    pub fn may_concern(&self, kind: &Kind) -> bool {
        self.webhooks.iter().any(|webhook| webhook.reach.may_concern(kind))
    }
}

/// Calls the mutating webhooks one after another, and returns whether the object has changed.
///
/// `settle` runs after each change. If there was one, `complete` runs again, and then each webhook that asks for it
/// and has not seen the object as it now is.
pub async fn mutate(
    attempt: &mut Attempt<'_>,
    settle: impl Fn(&mut Value) -> Result<()>,
    complete: impl Fn(&mut Value) -> Result<()>,
) -> Result<bool> {
    let configurations = attempt.server.admission.mutating.read(&attempt.server.store);
    let mut webhooks = Vec::new();
    for configuration in configurations.all() {
        webhooks.extend(configuration.webhooks.iter().map(|webhook| (&configuration.metadata.name, webhook, None)));
    }
    let mut changes = 0;
    for round in 0..2 {
        for (index, (configuration, webhook, changes_seen)) in webhooks.iter_mut().enumerate() {
            let is_behind =
                webhook.reinvocation_policy == "IfNeeded" && changes_seen.is_some_and(|seen| seen < changes);
            let turn = Turn { role: Role::Mutating, round, index };
            let Some(kind) = webhook.reach.version_for(attempt).filter(|_| round == 0 || is_behind) else { continue };
            let view = attempt.view(&kind).await?;
            let Some(response) = webhook.ask(&view, turn).await? else { continue };
            let mut is_changed = false;
            if let Some(mut new) = webhook.patched(&view, &kind, &response).await? {
                settle(&mut new)?;
                is_changed = new != attempt.new;
                attempt.new = new;
            }
            changes += usize::from(is_changed);
            *changes_seen = Some(changes);
            let note = json!({"configuration": configuration, "webhook": webhook.name, "mutated": is_changed});
            attempt.annotate(turn.annotation(""), note.to_string());
        }
        if round == 0 && changes > 0 {
            let before = attempt.new.clone();
            complete(&mut attempt.new)?;
            changes += usize::from(attempt.new != before);
        }
    }
    Ok(changes > 0)
}

/// Calls the validating webhooks side by side. The first refusal ends the wait.
pub async fn validate(attempt: &Attempt<'_>) -> Result<()> {
    let configurations = attempt.server.admission.validating.read(&attempt.server.store);
    let mut calls = Vec::new();
    for webhook in configurations.all().flat_map(|configuration: &Arc<Configuration>| &configuration.webhooks) {
        if let Some(kind) = webhook.reach.version_for(attempt) {
            let turn = Turn { role: Role::Validating, round: 0, index: calls.len() };
            calls.push(async move { webhook.ask(&attempt.view(&kind).await?, turn).await });
        }
    }
    try_join_all(calls).await.map(drop)
}

impl Webhook {
    /// Its response if it allows the attempt. `None` if it was not called, or failed and may.
    async fn ask(&self, view: &View<'_>, turn: Turn) -> Result<Option<Value>> {
        let (attempt, name, may_fail) = (view.attempt, &self.name, self.failure_policy == "Ignore");
        let is_met =
            if self.match_conditions.is_empty() { Ok(true) } else { Scene::of(view).meets(&self.match_conditions) };
        match is_met {
            Ok(true) => {}
            Err(why) if !may_fail => return Err(attempt.forbidden(why)),
            _ => return Ok(None),
        }
        let response = match self.exchange(view, turn.role).await {
            Ok(response) => response,
            Err(why) if may_fail => {
                tracing::warn!(webhook = name, "failed, and is ignored: {why}");
                attempt.annotate(turn.annotation("failed-open."), name);
                return Ok(None);
            }
            Err(why) => return Err(Status::internal(format!("failed calling webhook {name:?}: {why}"))),
        };
        items(&response["warnings"]).iter().for_each(|warning| attempt.warn(text(warning).into()));
        for (key, value) in response["auditAnnotations"].as_object().into_iter().flatten() {
            attempt.annotate(format!("{name}/{key}"), text(value));
        }
        if response["allowed"] == true { Ok(Some(response)) } else { Err(self.denial(&response["status"])) }
    }

    async fn exchange(&self, view: &View<'_>, role: Role) -> std::result::Result<Value, String> {
        let (server, timeout) = (view.attempt.server, Duration::from_secs(self.timeout_seconds));
        let version = self.admission_review_versions.iter().find(|version| REVIEW_VERSIONS.contains(&version.as_str()));
        let version = version.ok_or("it takes no known version of AdmissionReview")?;
        let mut review = json!({"apiVersion": format!("admission.k8s.io/{version}"), "kind": "AdmissionReview", "request": view.request});
        let request = &mut review["request"];
        request["uid"] = server.random.uid().into();
        (request["object"], request["oldObject"]) = ((*view.new).clone(), (*view.old).clone());

        let mut answer = server.call_webhook(&self.client_config, &review, timeout).await?;
        match flaw(&review, &answer, role) {
            Some(flaw) => Err(format!("received invalid webhook response: {flaw}")),
            None => Ok(answer["response"].take()),
        }
    }

    fn denial(&self, given: &Value) -> Status {
        let why = [&given["message"], &given["reason"]].map(text).into_iter().find(|why| !why.is_empty());
        let why = why.map_or(" without explanation".into(), |why| format!(": {why}"));
        let code = given["code"].as_u64().filter(|code| (400..600).contains(code)).map_or(400, |code| code as u16);
        let message = format!("admission webhook {:?} denied the request{why}", self.name);
        let (status, mut details) = (Status::new(code, text(&given["reason"]), message), given["details"].clone());
        // Whatever is passed on must be fit to encode in every format.
        let schema = skiff_schema::builtin("io.k8s.apimachinery.pkg.apis.meta.v1.StatusDetails");
        if canonicalize(&mut details, &schema, Extent::Whole).is_ok() {
            status.with("details", details)
        } else {
            status
        }
    }

    /// The object with the response's patch, in the client's version. A bad patch is an error under any policy.
    async fn patched(&self, view: &View<'_>, kind: &Kind, response: &Value) -> Result<Option<Value>> {
        let fault = |why: String| Status::internal(format!("admission webhook {:?} {why}", self.name));
        let bad_patch = |why: &dyn std::fmt::Display| fault(format!("sent a patch that cannot be applied: {why}"));
        let patch = match BASE64_STANDARD.decode(text(&response["patch"])).map_err(|why| bad_patch(&why))? {
            bytes if bytes.is_empty() => Value::Null,
            bytes => serde_json::from_slice(&bytes).map_err(|why| bad_patch(&why))?,
        };
        if patch.is_null() || patch == json!([]) {
            return Ok(None);
        }
        if view.new.is_null() {
            return Err(fault("attempted to modify the object, which is not supported for this operation".into()));
        }
        let mut new = json_patch::apply((*view.new).clone(), patch).map_err(|why| bad_patch(&why))?;
        if ["apiVersion", "kind"].iter().any(|field| new[field] != view.new[field]) {
            return Err(bad_patch(&"it changes the kind"));
        }
        if new["kind"] == kind.name {
            canonicalize(&mut new, &kind.schema, Extent::Whole).map_err(|why| bad_patch(&why))?;
        }
        Ok(Some(view.attempt.convert(&new, kind, &view.attempt.target.kind).await?.into_owned()))
    }
}

/// Only the first version of a review is lax about its answer.
fn flaw(review: &Value, answer: &Value, role: Role) -> Option<String> {
    let (response, uid) = (&answer["response"], &review["request"]["uid"]);
    let has_patch = !text(&response["patch"]).is_empty();
    Some(match () {
        _ if !response.is_object() => "webhook response was absent".into(),
        _ if review["apiVersion"] != "admission.k8s.io/v1" => return None,
        _ if response["uid"] != *uid => format!("expected response.uid={uid}, got {:?}", text(&response["uid"])),
        _ if answer["apiVersion"] != review["apiVersion"] || answer["kind"] != review["kind"] => {
            "expected webhook response of admission.k8s.io/v1, Kind=AdmissionReview".into()
        }
        _ if has_patch && role == Role::Validating => "validating webhook may not return response.patch".into(),
        _ if has_patch && response["patchType"] != "JSONPatch" => {
            "webhook returned response.patch but not the response.patchType JSONPatch".into()
        }
        _ => return None,
    })
}

impl Turn {
    fn annotation(self, prefix: &str) -> String {
        let role = if self.role == Role::Mutating { "mutation" } else { "validating" };
        format!("{prefix}{role}.webhook.admission.k8s.io/round_{}_index_{}", self.round, self.index)
    }
}
