//! The things that a plan can ask for.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;
use skiff_model::{Key, Kind, Reference};

use crate::Event;
use crate::trace::{Deed, Effect, Mention};

#[derive(Debug)]
pub enum Action<Local> {
    /// Asks the API server itself, since caches lag. If it says otherwise, the rest of the plan is dropped.
    Confirm(Check),
    /// For a `generateName`, `act` picks the name, so that it can safely send the request twice.
    Create {
        kind: Kind,
        namespace: String,
        object: Arc<Value>,
    },
    /// A JSON merge patch, of a subresource if one is named, on condition that the target is as it was seen.
    Patch {
        target: Reference,
        subresource: Option<&'static str>,
        patch: Value,
    },
    /// Puts a whole object to a subresource that takes no patches, on the same condition.
    Replace {
        target: Reference,
        subresource: &'static str,
        object: Value,
    },
    /// On condition that the target has not been replaced. `options` are the API's `DeleteOptions`.
    Delete {
        target: Reference,
        options: Value,
    },
    DeleteAll {
        kind: Kind,
        namespace: String,
    },
    Bind {
        pod: Reference,
        node: String,
    },
    /// Something that the loop does itself, such as starting a container.
    Local(Local),
}

#[derive(Debug, PartialEq)]
pub enum Check {
    /// The object exists and is not being deleted.
    Live(Reference),
    /// No object has this name and, if one is given, this UID.
    Gone(Reference),
    Empty {
        kind: Kind,
        namespace: String,
    },
}

/// An action, why it is needed, and what to tell the user when it has been tried.
#[derive(Debug)]
pub struct Step<Local> {
    pub action: Action<Local>,
    pub reason: &'static str,
    pub on_success: Option<Event>,
    pub on_failure: Option<Event>,
}

impl<Local> Step<Local> {
    /// Gives a status a better reason than the usual one.
    pub fn because(&mut self, reason: &'static str) -> &mut Self {
        self.reason = reason;
        self
    }

    /// Records `event` if the action succeeds. If `act` picked a name, that is appended to the message.
    pub fn on_success(&mut self, event: Event) -> &mut Self {
        self.on_success = Some(event);
        self
    }

    /// Records `event` if the action fails, with the error appended to its message.
    pub fn on_failure(&mut self, event: Event) -> &mut Self {
        self.on_failure = Some(event);
        self
    }
}

impl<Local> Action<Local> {
    /// The kind that the action writes to.
    pub(crate) fn writes(&self) -> Option<&Kind> {
        match self {
            Self::Create { kind, .. } | Self::DeleteAll { kind, .. } => Some(kind),
            Self::Patch { target, .. }
            | Self::Replace { target, .. }
            | Self::Delete { target, .. }
            | Self::Bind { pod: target, .. } => Some(&target.kind),
            Self::Confirm(_) | Self::Local(_) => None,
        }
    }

    pub(crate) fn is_status(&self) -> bool {
        matches!(self, Self::Patch { subresource: Some("status"), .. })
    }
}

impl<Local: fmt::Debug> Step<Local> {
    /// The step in words, for the trace.
    pub(crate) fn deed(&self) -> Deed {
        let about =
            |effect, verb: &str, object: Mention, rest: &str| (effect, format!("{verb} {object}{rest}"), Some(object));
        let (effect, what, object) = match &self.action {
            Action::Confirm(Check::Live(object)) => about(Effect::Check, "confirm that", object.into(), " is live"),
            Action::Confirm(Check::Gone(object)) => about(Effect::Check, "confirm that", object.into(), " is gone"),
            Action::Confirm(Check::Empty { kind, namespace }) => {
                (Effect::Check, format!("confirm that {namespace} has no {}", kind.plural), None)
            }
            Action::Create { kind, namespace, object } => {
                let [name, prefix] = ["name", "generateName"].map(|field| object["metadata"][field].as_str());
                let object = Mention::new(kind, &Key::new(namespace, name.or(prefix).unwrap_or_default()));
                about(Effect::Create, "create", object, if name.is_some() { "" } else { UNPICKED })
            }
            Action::Patch { target, patch, .. } if self.action.is_status() => {
                about(Effect::Status, "set the status of", target.into(), &fields(&target.kind, &patch["status"], 1))
            }
            Action::Patch { target, patch, .. } => {
                about(Effect::Change, "patch", target.into(), &fields(&target.kind, patch, 2))
            }
            Action::Replace { target, subresource, .. } => about(Effect::Change, subresource, target.into(), ""),
            Action::Delete { target, .. } => about(Effect::Delete, "delete", target.into(), ""),
            Action::DeleteAll { kind, namespace } => {
                (Effect::Delete, format!("delete all {} in {namespace}", kind.plural), None)
            }
            Action::Bind { pod, node } => about(Effect::Change, "bind", pod.into(), &format!(" to {node}")),
            Action::Local(action) => (Effect::Local, format!("{action:?}"), None),
        };
        Deed { what, reason: self.reason.into(), object, effect, ..Deed::default() }
    }
}

/// Stands for the end of a name that is yet to be picked.
const UNPICKED: &str = "*";

const FIELDS_NAMED: usize = 4;

/// As in ` (spec.replicas=3, metadata.labels)`. Text is left out, as it may be anyone's secret.
fn fields(kind: &Kind, patch: &Value, depth: usize) -> String {
    let mut fields = Vec::new();
    for (name, value) in patch.as_object().into_iter().flatten().filter(|_| kind.name != Kind::SECRET.name) {
        match value.as_object().filter(|_| depth > 1) {
            Some(inner) => fields.extend(inner.iter().map(|(field, value)| (&**name, field, value))),
            None => fields.push(("", name, value)),
        }
    }
    let is_shown = |&(outer, name, value): &(&str, &String, &Value)| {
        value.is_number() || value.is_boolean() || (outer.is_empty() && name == "phase")
    };
    fields.sort_by_key(|field| !is_shown(field));
    let mut out = String::new();
    for field @ (outer, name, value) in fields.iter().take(FIELDS_NAMED) {
        out.extend([if out.is_empty() { " (" } else { ", " }, outer, if outer.is_empty() { "" } else { "." }, name]);
        if is_shown(field) {
            out.extend(["=", value.to_string().trim_matches('"')]);
        }
    }
    out + if fields.is_empty() {
        ""
    } else if fields.len() > FIELDS_NAMED {
        ", …)"
    } else {
        ")"
    }
}

impl<Local: fmt::Debug> fmt::Display for Step<Local> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.deed().what, self.reason)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Plan;

    #[test]
    fn a_patch_is_told_by_its_fields_and_numbers_and_a_secrets_not_at_all() {
        let mut plan: Plan = Plan::new();
        for kind in [Kind::CONFIG_MAP, Kind::SECRET] {
            let patch = json!({"data": {"password": "hunter2"}, "spec": {"replicas": 3, "deep": {"pin": 1234}}});
            plan.patch(&Reference::named(kind, Key::new("a", "web")), patch, "a test");
        }
        assert_eq!(
            plan.steps.iter().map(|step| step.deed().what).collect::<Vec<_>>(),
            ["patch configmap/web (spec.replicas=3, data.password, spec.deep)", "patch secret/web"]
        );
    }
}
