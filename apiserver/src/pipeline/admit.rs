//! The steps *authorize* and *admit*: rules that look at other objects than the one being written.

use serde::Deserialize;
use serde_json::{Value, json};
use skiff_model::Object;
use skiff_store::{Key, Selection};

use super::Call;
use crate::ApiServer;
use crate::access::rbac::{self, Action};
use crate::kinds::text;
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
        page.objects.iter().map(|object| serde_json::from_slice(&object.json).map_err(Status::internal)).collect()
    }
}

impl Call<'_> {
    pub(super) fn authorize(&self, verb: &str) -> Result<()> {
        let Some(who) = self.who.as_ref().filter(|who| !rbac::may_do_anything(who)) else { return Ok(()) };
        let (target, kind) = (&self.target, &self.target.kind);
        let resource =
            target.subresource.map_or(kind.plural.clone(), |part| format!("{}/{}", kind.plural, part.name()));
        // A list of one name is about that object, and a namespace is inside itself.
        let selection =
            crate::request::selection(target, &self.query).ok().filter(|_| verb == "list" || verb == "watch");
        let name = selection.as_ref().and_then(|selection| selection.name()).unwrap_or(target.name());
        let namespace = if kind.collection == "namespaces" {
            target.name()
        } else {
            target.namespace.as_deref().unwrap_or_default()
        };
        let action = Action { verb, group: &kind.group, resource: &resource, namespace, name };
        if rbac::allows(self.server, who, action) {
            return Ok(());
        }
        Err(Status::forbidden(kind, name, format!("User {:?} cannot {action}", who.name)))
    }

    pub(super) fn admit_grant(&self, object: &Value) -> Result<()> {
        let kind = &self.target.kind;
        let Some(who) = self.who.as_ref().filter(|who| kind.group == rbac::GROUP && !rbac::may_do_anything(who)) else {
            return Ok(());
        };
        let outcome = rbac::check_grant(self.server, who, &kind.plural, object);
        outcome.map_err(|why| Status::forbidden(kind, text(&object["metadata"]["name"]), why))
    }

    pub(super) fn admit_new(&self, object: &mut Value, name: &str) -> Result<()> {
        self.admit_into_namespace(name)?;
        (self.target.kind.rules.admit)(self.server, object)
            .map_err(|why| Status::forbidden(&self.target.kind, name, why))
    }

    /// The namespace must exist, and not be being deleted.
    fn admit_into_namespace(&self, name: &str) -> Result<()> {
        let Some(namespace) = &self.target.namespace else { return Ok(()) };
        let Some(stored) = self.server.store.get(&Key::new("namespaces", "", namespace)) else {
            return Err(Status::not_found(&*self.server.kinds.snapshot().core("namespaces")?, namespace));
        };
        let Namespace { metadata } = serde_json::from_slice(&stored.json).map_err(Status::internal)?;
        if metadata.deletion_timestamp.is_none() {
            return Ok(());
        }
        let why = format!("unable to create new content in namespace {namespace} because it is being terminated");
        let message = format!("namespace {namespace} is being terminated");
        let cause = json!({"reason": "NamespaceTerminating", "message": message, "field": "metadata.namespace"});
        Err(Status::forbidden(&self.target.kind, name, why).detail("causes", json!([cause])))
    }
}
