//! Objects for decision tests, built so that a test names only what matters to its claim.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use skiff_control::{Action, Plan};
use skiff_model::Timestamp;

pub const NOON: Timestamp = Timestamp::constant(12 * 60 * 60, 0);

pub fn ago(seconds: i64) -> Timestamp {
    Timestamp::from_second(NOON.as_second() - seconds).unwrap()
}

/// An object as JSON, on its way to being a view.
#[derive(Clone)]
pub struct Draft(Value);

/// The owner of every dependent here. It is called `web`, and selects `app=web`.
pub fn workload(spec: Value) -> Draft {
    let shared = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template("v2")});
    Draft::named("web").with(json!({"spec": shared})).with(json!({"spec": spec}))
}

pub fn template(image: &str) -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "main", "image": image}]}})
}

pub fn dependent(name: &str) -> Draft {
    let owner = json!({"name": "web", "uid": "web", "controller": true});
    Draft::named(name).with(json!({"metadata": {"labels": {"app": "web"}, "ownerReferences": [owner]}}))
}

/// A ControllerRevision, called after its image.
pub fn revision(image: &str, number: i64) -> Draft {
    let content = json!({"revision": number, "data": {"spec": {"template": template(image)}}});
    dependent(image).label(crate::workload::REVISION_LABEL, image).with(content)
}

/// Running on node `a`, and not ready.
pub fn pod(name: &str) -> Draft {
    dependent(name).on("a").phase("Running")
}

pub fn node(name: &str) -> Draft {
    Draft::named(name).ready()
}

impl Draft {
    /// Made an hour ago, with its name for a UID.
    pub fn named(name: &str) -> Self {
        Self(json!({"metadata": {"namespace": "test", "name": name, "uid": name, "generation": 1}})).created(ago(3600))
    }

    pub fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.0, &patch);
        self
    }

    pub fn created(self, time: Timestamp) -> Self {
        self.with(json!({"metadata": {"creationTimestamp": time}}))
    }

    pub fn deleting(self) -> Self {
        self.with(json!({"metadata": {"deletionTimestamp": NOON}}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    pub fn on(self, node: &str) -> Self {
        self.with(json!({"spec": {"nodeName": node}}))
    }

    pub fn phase(self, phase: &str) -> Self {
        self.with(json!({"status": {"phase": phase}}))
    }

    pub fn ready(self) -> Self {
        self.ready_since(ago(600))
    }

    pub fn ready_since(self, time: Timestamp) -> Self {
        self.with(json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": time}]}}))
    }

    pub fn build<T: DeserializeOwned>(self) -> Arc<T> {
        Arc::new(serde_json::from_value(self.0).unwrap())
    }
}

pub fn build<T: DeserializeOwned>(drafts: impl IntoIterator<Item = Draft>) -> Vec<Arc<T>> {
    drafts.into_iter().map(Draft::build).collect()
}

pub fn confirms_first(plan: &Plan) -> bool {
    matches!(plan.actions().next(), Some(Action::Confirm(_)))
}

/// The condition of this type in a status that a plan writes; null if it writes none.
pub fn condition<'a>(status: &'a Value, r#type: &str) -> &'a Value {
    status["conditions"].as_array().into_iter().flatten().find(|it| it["type"] == r#type).unwrap_or(&Value::Null)
}
