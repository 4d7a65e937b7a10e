//! `status`, `scale` and their like are views: each shows an object its own way, and lets a write reach a part of it.

use serde_json::{Value, json};
use skiff_model::LabelSelector;

use crate::kinds::{Kind, Subresource, count, restore, text};
use crate::request::Target;
use crate::status::Result;

impl Target {
    /// The kind of the bodies that are sent and answered here.
    pub fn body_kind(&self) -> &Kind {
        self.subresource.and_then(Subresource::own_kind).unwrap_or(&self.kind)
    }

    /// The top-level field that a write here leaves as it is.
    pub(super) fn out_of_reach(&self) -> Option<&'static str> {
        match self.subresource {
            Some(part) if part.is_status() => Some("spec"),
            _ => self.kind.subresources.contains(&Subresource::Status).then_some("status"),
        }
    }

    pub(super) fn show(&self, object: Value) -> Value {
        if self.subresource != Some(Subresource::Scale) {
            return object;
        }
        let shared = ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"];
        let metadata: Value =
            shared.into_iter().filter_map(|name| Some((name, object["metadata"].get(name)?.clone()))).collect();
        let (paths, at) = (&self.kind.scale, |pointer: &str| object.pointer(pointer).unwrap_or(&Value::Null));
        let selector = match self.kind.custom {
            Some(_) => paths.selector.as_deref().map_or("", |pointer| text(at(pointer))).to_owned(),
            None => {
                serde_json::from_value::<LabelSelector>(crate::kinds::selector(&object)).unwrap_or_default().to_string()
            }
        };
        let mut scale = json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata,
            "spec": {"replicas": count(at(&paths.wanted))}, "status": {"replicas": count(at(&paths.present))}});
        if !selector.is_empty() {
            scale["status"]["selector"] = selector.into();
        }
        scale
    }

    /// The whole object, once `shown` has been edited. The inverse of [`Self::show`].
    pub(super) fn absorb(&self, shown: Value, old: Option<&Value>) -> Result<Value> {
        let (Some(Subresource::Scale), Some(old)) = (self.subresource, old) else {
            return Ok(self.confine(shown, old));
        };
        let scale = self.body_kind();
        scale.check(&shown, |shown| (scale.rules.validate)(shown, None))?;
        let mut new = old.clone();
        json_patch::merge(&mut new, &self.as_parent(shown));
        Ok(new)
    }

    /// Says what `shown` says, in the fields of the whole object.
    pub(super) fn as_parent(&self, shown: Value) -> Value {
        if self.subresource != Some(Subresource::Scale) {
            return shown;
        }
        let identity = ["name", "uid", "resourceVersion"].into_iter();
        let metadata: Value = identity.filter_map(|name| Some((name, shown["metadata"].get(name)?.clone()))).collect();
        let names = self.kind.scale.wanted.rsplit('/').filter(|name| !name.is_empty());
        let nest =
            |replicas: &Value| names.fold(replicas.clone(), |inner, name| json!({name.replace("~1", "/"): inner}));
        let mut parent = shown["spec"].get("replicas").map_or_else(|| json!({"spec": {}}), nest);
        parent["metadata"] = metadata;
        parent
    }

    /// Undoes the changes that this path may not make.
    pub(super) fn confine(&self, mut new: Value, old: Option<&Value>) -> Value {
        if let Some((part, old)) = self.subresource.and_then(Subresource::part).zip(old) {
            return only(&new, old, |confined| (part.take)(&mut confined["spec"], &new["spec"]));
        }
        if let (Some(Subresource::Status), Some(old), Some(_)) = (self.subresource, old, &self.kind.custom) {
            return only(&new, old, |confined| restore(confined, &new, "status"));
        }
        if let (Some(Subresource::Status), Some(old)) = (self.subresource, old) {
            (self.kind.rules.confine_status)(&mut new, old);
        }
        match (self.out_of_reach(), old) {
            (Some(part), Some(old)) => restore(&mut new, old, part),
            (Some(part), None) if !self.kind.rules.created_with_status => restore(&mut new, &self.kind.blank, part),
            _ => {}
        }
        new
    }
}

/// `old`, with what `take` takes from `new`, and with the metadata that is about the write itself.
fn only(new: &Value, old: &Value, take: impl FnOnce(&mut Value)) -> Value {
    let mut confined = old.clone();
    take(&mut confined);
    for name in ["managedFields", "resourceVersion", "uid"] {
        restore(&mut confined["metadata"], &new["metadata"], name);
    }
    confined
}
