//! The steps *mutate* and *review*, in which a request is put before admission's webhooks and policies.

use serde_json::{Value, json};
use skiff_schema::{Extent, canonicalize};
use skiff_store::Revision;

use super::Call;
use crate::admission::{Attempt, Operation, Remarks, limit_range, pod_security, policy, webhook};
use crate::kinds::{Subresource, text};
use crate::status::{Result, Status};

/// What a request would do.
#[derive(Clone, Copy)]
pub struct Change<'v> {
    pub operation: Operation,
    /// With its revision, which its content need not show.
    pub old: Option<(&'v Value, Revision)>,
    /// Those of a delete. A write's are in its query.
    pub options: &'v Value,
}

impl<'v> Change<'v> {
    pub const CREATE: Self = Change { operation: Operation::Create, old: None, options: &Value::Null };
    pub const CONNECT: Self = Change { operation: Operation::Connect, ..Self::CREATE };

    pub fn update(old: &'v Value, revision: Revision) -> Self {
        Change { operation: Operation::Update, old: Some((old, revision)), ..Self::CREATE }
    }

    pub fn delete(old: &'v Value, revision: Revision, options: &'v Value) -> Self {
        Change { operation: Operation::Delete, old: Some((old, revision)), options }
    }
}

impl<'a> Call<'a> {
    /// `new` is null for a delete.
    pub(super) async fn mutate(&mut self, change: Change<'_>, new: &mut Value) -> Result<()> {
        let is_wanted = self.server.admission.may_mutate(&self.server.store, &self.target.kind);
        let Some(mut attempt) = is_wanted.then(|| self.attempt(change, new)).flatten() else { return Ok(()) };
        let is_new_object = change.operation == Operation::Create && self.target.subresource.is_none();
        let settle =
            |object: &mut Value| if change.operation == Operation::Connect { Ok(()) } else { self.settle_body(object) };
        let complete = |object: &mut Value| if is_new_object { self.admit_new(object) } else { Ok(()) };
        let outcome = Box::pin(webhook::mutate(&mut attempt, settle, complete)).await;
        self.take_note(attempt.remarks.into_inner());
        if outcome? {
            *new = match (change.operation, self.target.subresource) {
                (_, Some(Subresource::Scale)) => self.target.absorb(attempt.new, Some(new))?,
                (Operation::Create | Operation::Connect, Some(_)) => attempt.new,
                _ => self.target.confine(attempt.new, change.old.map(|(old, _)| old)),
            };
        }
        Ok(())
    }

    /// Prunes what a webhook has left, and gives it its defaults again.
    fn settle_body(&self, object: &mut Value) -> Result<()> {
        let kind = self.target.body_kind();
        canonicalize(object, &kind.schema, Extent::Whole).map_err(Status::internal)?;
        self.locate(object)?;
        (kind.rules.defaults)(object);
        Ok(())
    }

    /// For an object that is valid, and as it would be stored.
    pub(super) async fn review(&mut self, change: Change<'_>, new: &Value) -> Result<()> {
        if matches!(change.operation, Operation::Create | Operation::Update) {
            self.review_built_in(new, change.old.map(|(old, _)| old))?;
        }
        let is_wanted = self.server.admission.may_refuse(&self.server.store, &self.target.kind);
        let Some(mut attempt) = is_wanted.then(|| self.attempt(change, new)).flatten() else { return Ok(()) };
        if change.operation == Operation::Update {
            attempt.new["metadata"]["resourceVersion"] = attempt.old["metadata"]["resourceVersion"].clone();
        }
        let outcome =
            Box::pin(async { policy::validate(&attempt).await.and(Ok(webhook::validate(&attempt)))?.await }).await;
        self.take_note(attempt.remarks.into_inner());
        outcome
    }

    fn review_built_in(&mut self, new: &Value, old: Option<&Value>) -> Result<()> {
        let (kind, part) = (&self.target.kind, self.target.subresource);
        let asks_anew = match (kind.collection.as_str(), part) {
            ("pods", None) => old.is_none(),
            ("pods", Some(Subresource::Resize)) => true,
            ("persistentvolumeclaims", None) => {
                old.is_none_or(|old| old["spec"]["resources"] != new["spec"]["resources"])
            }
            _ => false,
        };
        let mut remarks = Remarks::default();
        let verdict = if asks_anew { limit_range::check(self.server, new) } else { Ok(()) }
            .and_then(|()| pod_security::check(self.server, (&kind.collection, part), (new, old), &mut remarks))
            .map_err(|why| Status::forbidden(kind, text(&new["metadata"]["name"]), why));
        self.take_note(remarks);
        verdict
    }

    /// Both steps, for a change that has no object to validate.
    pub(super) async fn mutate_and_review(&mut self, change: Change<'_>, new: &mut Value) -> Result<()> {
        self.mutate(change, new).await?;
        self.review(change, new).await
    }

    /// `None` for the server's own writes, which must work before any webhook runs.
    fn attempt(&self, Change { operation, old, options }: Change, new: &Value) -> Option<Attempt<'a>> {
        let (user, target) = (self.user.clone()?, self.target.clone());
        let old = old.map_or(Value::Null, |(old, revision)| {
            let mut old = old.clone();
            old["metadata"]["resourceVersion"] = revision.to_string().into();
            target.show(old)
        });
        let (new, options) = (target.show(new.clone()), self.shown_options(operation, options));
        Some(Attempt { server: self.server, user, target, operation, options, new, old, remarks: Default::default() })
    }

    fn shown_options(&self, operation: Operation, given: &Value) -> Value {
        let kind = match operation {
            Operation::Create => "CreateOptions",
            Operation::Update => "UpdateOptions",
            Operation::Delete => "DeleteOptions",
            Operation::Connect => return Value::Null,
        };
        let mut options = json!({"apiVersion": "meta.k8s.io/v1", "kind": kind, "dryRun": self.dry_run(),
            "fieldManager": self.query.text("fieldManager"), "fieldValidation": self.query.text("fieldValidation")});
        for (name, value) in
            given.as_object().into_iter().flatten().filter(|(name, _)| !["apiVersion", "kind"].contains(&name.as_str()))
        {
            options[name] = value.clone();
        }
        options.as_object_mut().into_iter().for_each(|all| all.retain(|_, it| !it.is_null() && *it != json!([])));
        options
    }

    fn take_note(&mut self, Remarks { warnings, annotations }: Remarks) {
        self.warnings.extend(warnings);
        self.annotations.0.extend(annotations);
    }
}
