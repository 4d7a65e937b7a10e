//! `status`, `scale` and their like are views: each shows an object its own way, and lets a write reach a part of it.

use serde_json::{Value, json};
use skiff_model::LabelSelector;

use super::write::take_metadata;
use crate::kinds::{Kind, Subresource};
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
        let metadata: Value = shared.into_iter().map(|name| (name, object["metadata"][name].clone())).collect();
        let selector: LabelSelector = serde_json::from_value(crate::kinds::selector(&object)).unwrap_or_default();
        let replicas = object["status"]["replicas"].as_i64().unwrap_or_default();
        json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata,
            "spec": {"replicas": object["spec"]["replicas"]}, "status": {"replicas": replicas, "selector": selector.to_string()}})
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
        let spec: Value =
            shown["spec"].get("replicas").map(|replicas| ("replicas", replicas.clone())).into_iter().collect();
        json!({"metadata": metadata, "spec": spec})
    }

    /// Undoes the changes that this path may not make.
    pub(super) fn confine(&self, mut new: Value, old: Option<&Value>) -> Value {
        if let Some((part, old)) = self.subresource.and_then(Subresource::part).zip(old) {
            let mut confined = old.clone();
            (part.take)(&mut confined["spec"], &new["spec"]);
            for name in ["managedFields", "resourceVersion", "uid"] {
                take_metadata(&mut confined, name);
                take_metadata(&mut new, name).into_iter().for_each(|value| confined["metadata"][name] = value);
            }
            return confined;
        }
        if let (Some(Subresource::Status), Some(old)) = (self.subresource, old) {
            (self.kind.rules.confine_status)(&mut new, old);
        }
        match (self.out_of_reach(), old) {
            (Some(part), Some(old)) => new[part] = old[part].clone(),
            (Some(part), None) if !self.kind.rules.created_with_status => new[part] = self.kind.blank[part].clone(),
            _ => {}
        }
        new
    }
}
