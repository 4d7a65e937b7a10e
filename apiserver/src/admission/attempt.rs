//! A change that someone asks for, as webhooks and policies are shown it.

use std::borrow::Cow;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Remarks;
use crate::ApiServer;
use crate::access::User;
use crate::kinds::{Kind, Subresource, text};
use crate::request::Target;
use crate::status::{Result, Status};

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

pub struct Attempt<'a> {
    pub server: &'a ApiServer,
    pub user: Arc<User>,
    pub target: Target,
    pub operation: Operation,
    /// As in `CreateOptions`. This and the next two are null if there is no such thing.
    pub options: Value,
    pub new: Value,
    pub old: Value,
    pub remarks: Mutex<Remarks>,
}

/// An attempt in the version that a rule names, which need not be the client's.
pub struct View<'a> {
    pub attempt: &'a Attempt<'a>,
    pub new: Cow<'a, Value>,
    pub old: Cow<'a, Value>,
    /// An `AdmissionRequest` without its objects.
    pub request: Value,
}

impl Attempt<'_> {
    /// Empty until a name is generated.
    pub fn name(&self) -> &str {
        self.target.name.as_deref().unwrap_or(text(&self.new["metadata"]["name"]))
    }

    /// A namespace is inside itself.
    pub fn namespace(&self) -> &str {
        if self.is_about_namespace() { self.name() } else { self.target.namespace.as_deref().unwrap_or_default() }
    }

    pub fn is_about_namespace(&self) -> bool {
        self.target.kind.collection == "namespaces"
    }

    pub fn subresource(&self) -> &'static str {
        self.target.subresource.map_or("", Subresource::name)
    }

    pub fn forbidden(&self, why: impl std::fmt::Display) -> Status {
        let name = Some(self.name()).filter(|name| !name.is_empty());
        Status::forbidden(&self.target.kind, name.unwrap_or(text(&self.new["metadata"]["generateName"])), why)
    }

    pub fn warn(&self, warning: String) {
        self.remarks.lock().warnings.push(warning);
    }

    pub fn annotate(&self, key: String, value: impl Into<String>) {
        self.remarks.lock().annotations.push((key, value.into()));
    }

    pub async fn view(&self, kind: &Kind) -> Result<View<'_>> {
        let asked = &*self.target.kind;
        let (new, old) = (self.convert(&self.new, asked, kind).await?, self.convert(&self.old, asked, kind).await?);
        let identity = |new: &Value, old: &Value| {
            let object = if new.is_null() { old } else { new };
            let api_version = text(&object["apiVersion"]);
            let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
            json!({"group": group, "version": version, "kind": object["kind"]})
        };
        let resource = |kind: &Kind| json!({"group": kind.group, "version": kind.version, "resource": kind.plural});
        let mut request = json!({
            "kind": identity(&new, &old), "requestKind": identity(&self.new, &self.old),
            "resource": resource(kind), "requestResource": resource(asked),
            "operation": self.operation.name(), "userInfo": *self.user,
            "options": self.options, "dryRun": self.options.get("dryRun").is_some(),
        });
        let part = self.subresource();
        let optional = [
            ("name", self.name()),
            ("namespace", self.namespace()),
            ("subResource", part),
            ("requestSubResource", part),
        ];
        optional
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .for_each(|&(field, value)| request[field] = value.into());
        Ok(View { attempt: self, new, old, request })
    }

    /// A body that is of another kind, such as a Scale, is the same in every version.
    pub async fn convert<'v>(&self, object: &'v Value, from: &Kind, to: &Kind) -> Result<Cow<'v, Value>> {
        if from.api_version == to.api_version || object["kind"] != from.name {
            return Ok(Cow::Borrowed(object));
        }
        let Some(custom) = &from.custom else { return Ok(Cow::Owned(to.show(from.to_stored(object.clone())))) };
        let mut objects = [object.clone()];
        custom.storage.convert(self.server, &mut objects, &to.api_version).await?;
        Ok(Cow::Owned(objects[0].take()))
    }
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Operation::Create => "CREATE",
            Operation::Update => "UPDATE",
            Operation::Delete => "DELETE",
            Operation::Connect => "CONNECT",
        }
    }
}
