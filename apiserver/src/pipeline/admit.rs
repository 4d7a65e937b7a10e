//! The step *admit*: rules that look at other objects than the one being written.

use axum::response::Response;
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use skiff_model::Object;
use skiff_schema::{Extent, canonicalize};
use skiff_store::{Key, Selection};

use super::review::Change;
use super::{Answer, Call};
use crate::ApiServer;
use crate::access::node::restriction;
use crate::access::{self, Action};
use crate::kinds::{Answerer, Context, text};
use crate::status::{Result, Status};

#[derive(Deserialize)]
struct Namespace {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    deletion_timestamp: Option<serde::de::IgnoredAny>,
}

impl ApiServer {
    /// The stored objects of a kind in `namespace`, or everywhere if it is empty.
    pub(crate) fn views<T: Object>(&self, namespace: &str) -> Result<Vec<T>> {
        let collection = [&*T::KIND.plural, T::KIND.group()].join(".").trim_end_matches('.').to_owned();
        let namespace = Some(namespace.to_owned()).filter(|name| !name.is_empty());
        let page = self.store.list(&Selection { collection, namespace, ..Selection::default() }, None, None)?;
        page.objects.iter().map(|object| object.decode().map_err(Status::internal)).collect()
    }
}

impl Call<'_> {
    /// For a kind whose objects are questions.
    pub(super) async fn ask(&mut self, body: &[u8], answer: Answerer) -> Result<Response> {
        let (mut question, _) = self.decode_unstored(body)?;
        self.admit_unstored(&mut question).await?;
        self.permit(Some(&question), None)?;
        answer(&self.context(), &mut question)?;
        canonicalize(&mut question, &self.target.body_kind().schema, Extent::Whole).map_err(Status::internal)?;
        self.answer(StatusCode::CREATED, Answer::Unstored(question)).await
    }

    /// For a body that is valid and is not itself stored, such as a Binding.
    pub(super) async fn admit_unstored(&mut self, body: &mut Value) -> Result<()> {
        self.mutate(Change::CREATE, body).await?;
        let kind = self.target.body_kind();
        kind.check(body, |body| (kind.rules.validate)(body, None))?;
        self.review(Change::CREATE, body).await
    }

    /// The gate has allowed an update or a patch, which turns out to make the object.
    pub(super) fn authorize_create(&self) -> Result<()> {
        let (target, kind) = (&self.target, &self.target.kind);
        let (namespace, name) = (target.namespace.as_deref().unwrap_or_default(), target.name());
        let action =
            Action { verb: "create", group: &kind.group, resource: &kind.plural, namespace, name, ..Action::default() };
        self.user.as_ref().map_or(Ok(()), |user| access::authorize(self.server, user, &action))
    }

    /// May run a second time, after webhooks have changed the object.
    pub(super) fn admit_new(&self, object: &mut Value) -> Result<()> {
        let verdict = (self.target.kind.rules.admit)(&self.context(), object);
        verdict.map_err(|why| Status::forbidden(&self.target.kind, name_or_prefix(object), why))
    }

    /// Whether this user may make this change. `new` is `None` for a delete.
    pub(super) fn permit(&self, new: Option<&Value>, old: Option<&Value>) -> Result<()> {
        let (context, kind) = (self.context(), &self.target.kind);
        let verdict = restriction::check(&context, &kind.collection, new, old)
            .and_then(|()| new.map_or(Ok(()), |new| (self.target.body_kind().rules.permit)(&context, new, old)));
        verdict.map_err(|why| Status::forbidden(kind, new.or(old).map_or("", |it| text(&it["metadata"]["name"])), why))
    }

    fn context(&self) -> Context<'_> {
        Context { server: self.server, user: self.user.as_deref(), subresource: self.target.subresource }
    }

    /// The namespace, and a custom kind's definition, must exist and not be being deleted.
    pub(super) fn admit_into_namespace(&self, name: &str) -> Result<()> {
        self.admit_under_definition(name)?;
        let Some(namespace) = &self.target.namespace else { return Ok(()) };
        let Some(stored) = self.server.store.get(&Key::new("namespaces", "", namespace)) else {
            return Err(Status::not_found(&*self.server.kinds.snapshot().core("namespaces")?, namespace));
        };
        let Namespace { metadata } = serde_json::from_slice(&stored.lean_json()).map_err(Status::internal)?;
        if metadata.deletion_timestamp.is_none() {
            return Ok(());
        }
        let why = format!("unable to create new content in namespace {namespace} because it is being terminated");
        let message = format!("namespace {namespace} is being terminated");
        let cause = json!({"reason": "NamespaceTerminating", "message": message, "field": "metadata.namespace"});
        Err(Status::forbidden(&self.target.kind, name, why).detail("causes", json!([cause])))
    }
}

pub fn name_or_prefix(object: &Value) -> &str {
    text(object["metadata"].get("name").unwrap_or(&object["metadata"]["generateName"]))
}
