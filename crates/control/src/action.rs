//! The things that a plan can ask for.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;
use skiff_model::{Kind, Reference};

use crate::Event;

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

impl<Local: fmt::Debug> fmt::Display for Step<Local> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.action {
            Action::Confirm(Check::Live(object)) => write!(f, "confirm that {object} is live"),
            Action::Confirm(Check::Gone(object)) => write!(f, "confirm that {object} is gone"),
            Action::Confirm(Check::Empty { kind, namespace }) => {
                write!(f, "confirm that {namespace} has no {}", kind.plural)
            }
            Action::Create { kind, .. } => write!(f, "create a {}", kind.name),
            Action::Patch { target, subresource: None, .. } => write!(f, "patch {target}"),
            Action::Patch { target, subresource: Some(part), .. } => write!(f, "patch {part} of {target}"),
            Action::Replace { target, subresource, .. } => write!(f, "replace {subresource} of {target}"),
            Action::Delete { target, .. } => write!(f, "delete {target}"),
            Action::DeleteAll { kind, namespace } => write!(f, "delete all {} in {namespace}", kind.plural),
            Action::Bind { pod, node } => write!(f, "bind {pod} to {node}"),
            Action::Local(action) => write!(f, "{action:?}"),
        }?;
        write!(f, ": {}", self.reason)
    }
}
