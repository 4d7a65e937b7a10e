//! Carries out a plan. This is the only code through which a loop writes.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::time::Duration;

use futures::{StreamExt, stream};
use http::{Method, StatusCode};
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use skiff_model::{Key, Kind, Metadata, Reference, Revision, Timestamp};

use crate::api::{ApiError, JSON, METADATA_ONLY, Receipt};
use crate::trace::notes::note;
use crate::{Action, BoxError, Check, Event, LocalAction, Plan, Reporter, Runtime, Step};

/// How many requests one pass has open at once.
const WIDTH: usize = 64;
const RESEND_DELAY: Duration = Duration::from_millis(200);

/// Why a pass did not get through its plan. Either way the key is tried again.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    /// The plan rested on something that has since changed. This is routine.
    #[error("{0}")]
    Stale(String),
    #[error("{message}")]
    Failed {
        /// The reason of the step's `on_failure` event, such as `FailedCreate`.
        reason: Option<&'static str>,
        message: String,
    },
}

impl Failure {
    /// A local action may say for itself that its plan was stale.
    fn of_local(error: BoxError) -> Self {
        error.downcast().map_or_else(Self::new, |failure| *failure)
    }

    pub(crate) fn new(error: impl std::fmt::Display) -> Self {
        Self::Failed { reason: None, message: format!("{error:#}") }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        let is_stale = error.is(StatusCode::CONFLICT)
            || error.is(StatusCode::NOT_FOUND)
            || error.has_cause("NamespaceTerminating");
        if is_stale { Self::Stale(error.to_string()) } else { Self::new(error) }
    }
}

/// Takes the steps of `plan`, then waits until the caches show them, so that the next pass reads its own writes.
pub(crate) async fn act<L: Sync, Local: LocalAction<L>>(
    runtime: &Runtime,
    owner: &L,
    reporter: &Reporter,
    plan: Plan<Local>,
) -> Result<(), Failure> {
    let actor = Actor { runtime, reporter, receipts: Mutex::default(), patched: Mutex::default() };
    let (mut outcome, mut next) = (Ok(()), 0);
    for batch in batches(plan.steps) {
        let numbers = next..next + batch.len();
        next = numbers.end;
        let is_check = batch.iter().any(|step| matches!(step.action, Action::Confirm(_)));
        if outcome.is_err() && !batch.iter().all(|step| step.action.is_status()) {
            continue;
        }
        let steps: Vec<_> = numbers.zip(batch).map(|(number, step)| actor.take(number, step, owner)).collect();
        let results: Vec<_> = stream::iter(steps).buffer_unordered(WIDTH).collect().await;
        outcome = results.into_iter().fold(outcome, Result::and);
        if is_check && outcome.is_err() {
            break;
        }
    }
    if outcome.is_ok() {
        plan.events.into_iter().for_each(|event| runtime.record(reporter, event));
    }
    for (kind, receipt) in actor.receipts.into_inner() {
        runtime.reach(&kind, receipt).await;
    }
    outcome
}

/// Groups the neighbours that can go out together. Creates go in batches of 1, 2, 4 and so on, so that a template
/// which is refused costs one request and not a thousand.
fn batches<Local>(steps: Vec<Step<Local>>) -> Vec<Vec<Step<Local>>> {
    let mut batches: Vec<Vec<Step<Local>>> = Vec::new();
    let mut room_for_creates = 1;
    for step in steps {
        let is_create = matches!(step.action, Action::Create { .. });
        match batches
            .last_mut()
            .filter(|batch| batch.last().is_some_and(|last| go_together(&last.action, &step.action)))
        {
            Some(batch) if !is_create || batch.len() < room_for_creates => batch.push(step),
            full => {
                room_for_creates = if full.is_some() { room_for_creates * 2 } else { 1 };
                batches.push(vec![step]);
            }
        }
    }
    batches
}

fn go_together<Local>(one: &Action<Local>, next: &Action<Local>) -> bool {
    match (one, next) {
        (Action::Local(_), _) => false,
        (Action::Patch { target: one, .. }, Action::Patch { target: next, .. }) if one == next => false,
        (Action::DeleteAll { .. }, Action::DeleteAll { .. }) => true,
        _ => {
            discriminant(one) == discriminant(next)
                && (one.writes(), one.is_status()) == (next.writes(), next.is_status())
        }
    }
}

type Written = Result<Option<Receipt>, Failure>;

struct Actor<'a> {
    runtime: &'a Runtime,
    reporter: &'a Reporter,
    /// The latest for each kind.
    receipts: Mutex<BTreeMap<Kind, Receipt>>,
    /// The revisions that this plan's own patches made, by UID, so that a second patch builds on the first.
    patched: Mutex<BTreeMap<String, Revision>>,
}

impl Actor<'_> {
    async fn take<L, Local: LocalAction<L>>(&self, number: usize, step: Step<Local>, owner: &L) -> Result<(), Failure> {
        let (started, mut picked) = (self.runtime.now(), None);
        let is_secret = step.action.writes().is_some_and(|kind| kind.name == Kind::SECRET.name);
        let outcome = match step.action {
            Action::Confirm(check) => self.confirm(check).await.map(|()| None),
            Action::Create { kind, namespace, object } => {
                self.create(&kind, &namespace, Value::clone(&object), &mut picked).await
            }
            Action::Patch { target, subresource, patch } => {
                self.update(Method::PATCH, target, subresource, patch).await
            }
            Action::Replace { target, subresource, object } => {
                self.update(Method::PUT, target, Some(subresource), object).await
            }
            Action::Delete { target, options } => self.delete(target, options).await,
            Action::DeleteAll { kind, namespace } => {
                let options = json!({"propagationPolicy": "Background"});
                let path = kind.collection_path(&namespace);
                self.write(&kind, Method::DELETE, &path, &options).await.map_err(Failure::from)
            }
            Action::Bind { pod, node } => self.bind(pod, &node).await,
            Action::Local(action) => action.perform(owner).await.map(|()| None).map_err(Failure::of_local),
        };
        self.note(number, started, &outcome, picked.as_deref(), is_secret);
        self.tell(outcome.map(drop), step.on_success, step.on_failure, picked)
    }

    /// Completes the step's record in the trace. The refusal of a Secret may quote it.
    fn note(&self, number: usize, started: Timestamp, outcome: &Written, picked: Option<&str>, is_secret: bool) {
        let words =
            |failure: &Failure| if is_secret { "the write did not succeed".into() } else { failure.to_string() };
        let error = outcome.as_ref().err().map(words);
        note(|pass| {
            pass.error = pass.error.take().or(error.clone());
            let deed = pass.steps.get_mut(number)?;
            (deed.span, deed.error) = (Some((started, self.runtime.now())), error);
            deed.revision = outcome.as_ref().ok()?.filter(|receipt| receipt.changed).map(|it| it.revision.0);
            let object = deed.object.as_mut()?;
            object.name = picked?.into();
            deed.what = format!("create {object}");
            Some(())
        });
    }

    fn tell(
        &self,
        outcome: Result<(), Failure>,
        on_success: Option<Event>,
        on_failure: Option<Event>,
        picked: Option<String>,
    ) -> Result<(), Failure> {
        match (outcome, on_success, on_failure) {
            (Ok(()), Some(event), _) => {
                self.runtime.record(self.reporter, event.ending_with(&picked.unwrap_or_default()));
                Ok(())
            }
            (Err(Failure::Failed { message, .. }), _, Some(event)) => {
                let reason = Some(event.reason);
                self.runtime.record(self.reporter, event.ending_with(&message));
                Err(Failure::Failed { reason, message })
            }
            (outcome, ..) => outcome,
        }
    }

    async fn confirm(&self, check: Check) -> Result<(), Failure> {
        let holds = match &check {
            Check::Live(object) => self.read(object).await?.is_some_and(|live| !live.metadata.is_deleting()),
            Check::Gone(object) => self.read(object).await?.is_none(),
            Check::Empty { kind, namespace } => {
                let path = format!("{}?limit=1", kind.collection_path(namespace));
                self.runtime.api().get::<List>(&path, JSON).await?.items.is_empty()
            }
        };
        if holds { Ok(()) } else { Err(Failure::Stale("the API server knows better than the caches".to_owned())) }
    }

    async fn read(&self, object: &Reference) -> Result<Option<Metadata>, ApiError> {
        match self.runtime.api().get::<Metadata>(&object.kind.path(&object.key), METADATA_ONLY).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            found => Ok(Some(found?).filter(|found| object.uid.is_empty() || found.metadata.uid == object.uid)),
        }
    }

    /// Leaves the name in `picked` if it had to pick one.
    async fn create(&self, kind: &Kind, namespace: &str, mut object: Value, picked: &mut Option<String>) -> Written {
        let prefix = object["metadata"]["generateName"].as_str().filter(|_| object["metadata"]["name"].is_null());
        *picked = prefix.map(|prefix| self.runtime.random().generate_name(prefix));
        let name = picked.as_deref().or(object["metadata"]["name"].as_str());
        let identity = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}});
        json_patch::merge(&mut object, &identity);
        Ok(self.post_once(kind, &kind.collection_path(namespace), &object).await?)
    }

    async fn bind(&self, pod: Reference, node: &str) -> Written {
        let Key { namespace, name } = &pod.key;
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"namespace": namespace, "name": name, "uid": pod.uid},
            "target": {"apiVersion": "v1", "kind": "Node", "name": node},
        });
        Ok(self.post_once(&pod.kind, &format!("{}/binding", pod.kind.path(&pod.key)), &binding).await?)
    }

    /// A request that got no answer may still take effect, and a new plan would then do the work twice. So the same
    /// request is sent until it is answered, and a conflict then means that an earlier copy got through.
    async fn post_once(&self, kind: &Kind, path: &str, body: &Value) -> Result<Option<Receipt>, ApiError> {
        let mut is_copy = false;
        loop {
            match self.write(kind, Method::POST, path, body).await {
                Err(error) if is_silence(&error) => {}
                Err(error) if is_copy && error.is(StatusCode::CONFLICT) => return Ok(None),
                answer => return answer,
            }
            is_copy = true;
            tokio::time::sleep(RESEND_DELAY).await;
        }
    }

    async fn update(&self, method: Method, target: Reference, subresource: Option<&str>, mut body: Value) -> Written {
        if !target.uid.is_empty() {
            let revision = self.patched.lock().get(&target.uid).copied().unwrap_or(target.revision);
            json_patch::merge(
                &mut body,
                &json!({"metadata": {"uid": target.uid, "resourceVersion": revision.to_string()}}),
            );
        }
        let path = target.kind.path(&target.key) + &subresource.map_or(String::new(), |part| format!("/{part}"));
        let receipt = match subresource {
            // A node must go on tending its pods while it cannot report on them.
            Some("status") => self.write(&target.kind, method, &path, &body).await?,
            _ => self.write_and_settle(&target.kind, method, &path, body).await?,
        };
        if let Some(Receipt { revision, changed: true }) = receipt {
            self.patched.lock().insert(target.uid, revision);
        }
        Ok(receipt)
    }

    async fn delete(&self, target: Reference, mut options: Value) -> Written {
        if !target.uid.is_empty() {
            json_patch::merge(&mut options, &json!({"preconditions": {"uid": target.uid}}));
        }
        match self.write_and_settle(&target.kind, Method::DELETE, &target.kind.path(&target.key), options).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            answer => Ok(answer?),
        }
    }

    /// A write that got no answer may have been carried out, and a pass that did not see it could overshoot. The answer
    /// to a dry run says how far the caches must come to show it, and does no harm however late it is.
    async fn write_and_settle(
        &self,
        kind: &Kind,
        method: Method,
        path: &str,
        mut body: Value,
    ) -> Result<Option<Receipt>, ApiError> {
        let answer = self.write(kind, method.clone(), path, &body).await;
        if answer.as_ref().is_err_and(is_silence) {
            if method == Method::DELETE {
                body["dryRun"] = json!(["All"]);
            }
            let path = format!("{path}?dryRun=All");
            while self.write(kind, method.clone(), &path, &body).await.as_ref().is_err_and(is_silence) {
                tokio::time::sleep(RESEND_DELAY).await;
            }
        }
        answer
    }

    async fn write(&self, kind: &Kind, method: Method, path: &str, body: &Value) -> Result<Option<Receipt>, ApiError> {
        let answer = self.runtime.api().write(method, path, body).await;
        if let Ok(Some(receipt)) | Err(ApiError::Refused { receipt: Some(receipt), .. }) = answer {
            let mut receipts = self.receipts.lock();
            let latest = receipts.entry(kind.clone()).or_insert(receipt);
            *latest = std::cmp::max_by_key(*latest, receipt, |receipt| (receipt.revision, receipt.changed));
        }
        answer
    }
}

/// Whether the request may have been carried out all the same.
fn is_silence(error: &ApiError) -> bool {
    matches!(error, ApiError::NoAnswer(_)) || error.is(StatusCode::GATEWAY_TIMEOUT)
}

#[derive(serde::Deserialize)]
struct List {
    #[serde(default)]
    items: Vec<IgnoredAny>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_patch_without_an_answer_is_followed_by_dry_runs_until_one_has_one_but_a_status_is_not() {
        let (sender, requests) = std::sync::mpsc::channel();
        let mut unanswered = 0..3;
        let server = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            sender.send(request.uri().to_string().replace("/api/v1/namespaces/a/pods/", "")).unwrap();
            let answer =
                unanswered.next().map_or(Ok(http::Response::new(kube::client::Body::empty())), |_| Err("lost"));
            async { answer.map_err(BoxError::from) }
        });
        let runtime = Runtime::new(
            "test",
            kube::Client::new(server, ""),
            skiff_model::Clock::System,
            skiff_model::Random::seeded(1),
        );
        let (pod, reporter) =
            (Reference::named(Kind::POD, Key::new("a", "web")), Reporter { component: "test".into(), host: None });
        let (mut report, mut change): (Plan, Plan) = Default::default();
        report.set_status(&pod, &1, 2);
        change.patch(&pod, json!({}), "a test");
        for plan in [report, change] {
            assert!(act(&runtime, &(), &reporter, plan).await.is_err());
        }
        assert_eq!(Vec::from_iter(requests.try_iter()), ["web/status", "web", "web?dryRun=All", "web?dryRun=All"]);
    }

    #[test]
    fn creates_go_in_growing_batches_and_other_writes_all_at_once() {
        let pod = |number: usize| Reference::named(Kind::POD, Key::new("a", &number.to_string()));
        let mut plan: Plan = Plan::new();
        for _ in 0..10 {
            plan.create(Kind::POD, json!({}), "a test");
        }
        for number in 0..5 {
            plan.delete(&pod(number), "a test");
        }
        plan.set_status(&pod(0), &1, 2);
        assert_eq!(batches(plan.steps).iter().map(Vec::len).collect::<Vec<_>>(), [1, 2, 4, 3, 5, 1]);
    }
}
