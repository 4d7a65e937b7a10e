//! Deletion. An object is first marked, and is removed once its grace period is 0 and it has no finalizer.
//! For most objects that is at once, and the mark is never stored.

use axum::response::Response;
use futures::{StreamExt, stream};
use http::StatusCode;
use jiff::SignedDuration;
use serde_json::{Value, json};
use skiff_model::Timestamp;
use skiff_schema::{Extent, builtin, canonicalize};

use super::options::validate_options;
use super::review::Change;
use super::write::{Current, next_generation, take_metadata};
use super::{Answer, Call};
use crate::kinds::{Kind, items, spell, time};
use crate::request::{Target, body};
use crate::status::{Result, Status};

const OPTIONS: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.DeleteOptions";
const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";
/// Deletes that wait together share a sync.
const AT_ONCE: usize = 128;

impl Call<'_> {
    pub(super) async fn delete(&mut self, body: &[u8]) -> Result<Response> {
        let options = self.delete_options(body)?;
        Ok(match self.delete_one(&options).await? {
            Answer::Unstored(object)
                if is_due(&self.target.kind, &object) && !self.target.kind.rules.deletion.shows_object =>
            {
                let status = Status::success().about(&self.target.kind, self.target.name());
                self.format.status(&status.detail("uid", object["metadata"]["uid"].clone()))
            }
            answer => self.answer(StatusCode::OK, answer).await?,
        })
    }

    pub(super) async fn delete_collection(&mut self, body: &[u8]) -> Result<Response> {
        let options = &self.delete_options(body)?;
        let page = self.page().await?;
        let (server, target, user) = (self.server, &self.target, &self.user);
        let names: Vec<_> = page.objects.iter().map(|object| object.key.name().to_owned()).collect();
        let deletes = stream::iter(names).map(|name| async move {
            let mut call =
                Call { user: user.clone(), ..Call::new(server, Target { name: Some(name), ..target.clone() }) };
            match call.delete_one(options).await {
                Err(status) if !status.is("NotFound") => Err(status),
                _ => Ok((call.written, call.warnings)),
            }
        });
        // One refusal must not cut short the deletes that are under way.
        let mut refusal = None;
        for outcome in deletes.buffered(AT_ONCE).collect::<Vec<_>>().await {
            match outcome {
                Ok((written, warnings)) => {
                    self.written = self.written.max(written);
                    self.warnings.extend(warnings);
                }
                Err(status) => refusal = refusal.or(Some(status)),
            }
        }
        refusal.map_or(Ok(()), Err)?;
        self.show_page(page).await
    }

    fn delete_options(&self, bytes: &[u8]) -> Result<Value> {
        let options = match bytes {
            [] => json!({
                "gracePeriodSeconds": self.query.number::<i64>("gracePeriodSeconds")?,
                "orphanDependents": self.query.flag("orphanDependents"),
                "propagationPolicy": self.query.text("propagationPolicy"),
            }),
            _ => body::decode(bytes, body::media_type(&self.headers), &builtin(OPTIONS))?.value,
        };
        self.check_delete_options(options)
    }

    pub(super) fn check_delete_options(&self, mut options: Value) -> Result<Value> {
        canonicalize(&mut options, &builtin(OPTIONS), Extent::Whole).map_err(Status::bad_request)?;
        // Wherever a client asks for a dry run, it must get one.
        if options.get("dryRun").is_none() {
            options["dryRun"] = self.dry_run();
        }
        validate_options("DeleteOptions", &options, |options| {
            let policy = options.at("propagationPolicy");
            policy.one_of(&["Foreground", "Background", "Orphan"]);
            if policy.is_set() && options.at("orphanDependents").is_set() {
                policy.invalid("orphanDependents and deletionPropagation cannot be both set");
            }
        })?;
        Ok(options)
    }

    async fn delete_one(&mut self, options: &Value) -> Result<Answer> {
        let kind = self.target.kind.clone();
        if kind.rules.deletion.never.contains(&self.target.name()) {
            let why = format!("this {} may not be deleted", kind.singular());
            return Err(Status::forbidden(&kind, self.target.name(), why));
        }
        loop {
            let old = self.current().await?;
            self.permit(None, Some(&old.object))?;
            let new = self.marked(&old, options)?;
            self.mutate_and_review(Change::delete(&old.object, old.revision, options), &mut Value::Null).await?;
            if let Some(answer) = self.swap(Some(old), new, !items(&options["dryRun"]).is_empty()).await? {
                return Ok(answer);
            }
        }
    }

    /// The object as a delete with these options would leave it.
    pub(super) fn marked(&mut self, old: &Current, options: &Value) -> Result<Value> {
        let expected = &options["preconditions"];
        self.require("UID", &expected["uid"], &old.object["metadata"]["uid"])?;
        self.require("ResourceVersion", &expected["resourceVersion"], &old.revision.to_string().into())?;

        let mut new = old.object.clone();
        self.set_finalizers(&mut new, options);
        mark(&mut new, &self.target.kind, options["gracePeriodSeconds"].as_i64(), self.now);
        Ok(new)
    }

    /// Tells the garbage collector, by a finalizer, what to do with the object's dependents.
    fn set_finalizers(&mut self, object: &mut Value, options: &Value) {
        let rules = &self.target.kind.rules.deletion;
        let mut finalizers = items(&object["metadata"]["finalizers"]).to_vec();
        let is_chosen =
            object["metadata"].get("deletionTimestamp").is_some() || finalizers.iter().any(is_for_collector);
        let wanted = match (options["propagationPolicy"].as_str(), options["orphanDependents"].as_bool()) {
            (Some("Orphan"), _) | (_, Some(true)) => Some(ORPHAN),
            (Some("Foreground"), _) => Some(FOREGROUND),
            (Some(_), _) | (_, Some(false)) => None,
            (None, None) if rules.orphans_by_default && !is_chosen => {
                self.warnings.push(
                    "child pods are preserved by default; set propagationPolicy=Background to remove them".into(),
                );
                Some(ORPHAN)
            }
            (None, None) => return,
        };
        let wanted = wanted.filter(|_| rules.has_dependents).map(Value::from);
        finalizers.retain(|name| !is_for_collector(name) || Some(name) == wanted.as_ref());
        finalizers.extend(wanted.filter(|wanted| !finalizers.contains(wanted)));
        take_metadata(object, "finalizers");
        if !finalizers.is_empty() {
            object["metadata"]["finalizers"] = finalizers.into();
        }
    }
}

fn is_for_collector(finalizer: &Value) -> bool {
    finalizer == ORPHAN || finalizer == FOREGROUND
}

/// Starts the grace period, or shortens one that has started.
fn mark(object: &mut Value, kind: &Kind, asked: Option<i64>, now: Timestamp) {
    let grace = (kind.rules.deletion.grace_period)(object, asked);
    let metadata = &object["metadata"];
    let (start, grace) = match (time(&metadata["deletionTimestamp"]), metadata["deletionGracePeriodSeconds"].as_i64()) {
        // An end that was past the last time there is does not lead back to its start.
        (Some(end), Some(running)) if asked.is_some() && grace < running => (after(end, -running).min(now), grace),
        (Some(_), _) => return,
        (None, _) => {
            if kind.rules.deletion.starts_generation {
                next_generation(object);
            }
            (kind.rules.deletion.on_mark)(object);
            (now, grace)
        }
    };
    object["metadata"]["deletionTimestamp"] = spell(after(start, grace)).into();
    object["metadata"]["deletionGracePeriodSeconds"] = grace.into();
}

fn after(time: Timestamp, seconds: i64) -> Timestamp {
    time.checked_add(SignedDuration::from_secs(seconds)).unwrap_or(Timestamp::MAX)
}

/// Whether the object is marked, and nothing holds it.
pub fn is_due(kind: &Kind, object: &Value) -> bool {
    let is_held = |pointer: &&str| object.pointer(pointer).is_some_and(|finalizers| !items(finalizers).is_empty());
    object["metadata"]["deletionGracePeriodSeconds"] == 0 && !kind.rules.deletion.held_by.iter().any(is_held)
}
