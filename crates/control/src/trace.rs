//! What the loops leave on record: what woke each pass, what it saw, what it decided, and how that went.
//!
//! A record names objects and fields. Of their content it holds only numbers, flags and phases.

mod cause;
pub(crate) mod journal;
pub(crate) mod notes;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skiff_model::{Key, Kind, Reference, Timestamp};

pub use self::cause::Cause;
pub(crate) use self::cause::News;
pub use self::notes::{Errand, note_count, note_subject};
use crate::{Hold, Measure};

/// Fixed where it is recorded, and owned where it is read.
pub type Text = Cow<'static, str>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Record {
    Pass(Arc<Pass>),
    Call(Arc<Call>),
    Hold {
        r#loop: Text,
        time: Timestamp,
        hold: Hold,
    },
    /// The reader was so slow that some records had left the buffer.
    Gap {
        r#loop: Text,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pass {
    /// Unique within its component.
    pub id: u64,
    pub r#loop: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Arc<str>>,
    pub key: String,
    /// The first object that the pass looked up.
    pub subject: Option<Mention>,
    /// The subject's controller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Mention>,
    pub cause: Cause,
    /// The longest list of each kind that it looked at.
    pub observed: Vec<Sighting>,
    pub measure: Option<Measure>,
    /// The first few hundred.
    pub steps: Vec<Deed>,
    pub step_count: usize,
    pub started: Timestamp,
    pub ended: Timestamp,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    #[default]
    Done,
    /// The loop is paused, so the plan was not carried out.
    Held,
    /// The plan rested on something that had changed.
    Stale,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub kind: Text,
    pub count: usize,
}

/// One step of a plan, and what came of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Deed {
    pub what: String,
    pub reason: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Mention>,
    pub effect: Effect,
    /// The revision that it made, by which the passes that it woke know it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// Its start and its end. None if it was not tried.
    pub span: Option<(Timestamp, Timestamp)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Create,
    Change,
    Delete,
    Status,
    Check,
    #[default]
    Local,
}

/// Work that a step began and that outlasted its pass, such as a call to the container runtime.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Call {
    pub id: u64,
    pub r#loop: Text,
    pub pass: u64,
    pub subject: Option<Mention>,
    /// The `what` of its step.
    pub step: String,
    pub name: Text,
    pub started: Timestamp,
    pub ended: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// An object, by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Mention {
    pub kind: Text,
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Mention {
    pub fn new(kind: &Kind, Key { namespace, name }: &Key) -> Self {
        Self { kind: kind.name.clone(), namespace: namespace.clone(), name: name.clone() }
    }
}

impl From<&Reference> for Mention {
    fn from(object: &Reference) -> Self {
        Self::new(&object.kind, &object.key)
    }
}

/// As kubectl takes it.
impl fmt::Display for Mention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.to_ascii_lowercase(), self.name)
    }
}

impl Pass {
    /// Whether its subject's name starts with `start`, with or without the kind.
    pub fn is_about(&self, start: &str) -> bool {
        self.about().starts_with(start) || self.subject.as_ref().is_some_and(|it| it.name.starts_with(start))
    }

    /// Its subject, or for want of one its key.
    pub fn about(&self) -> String {
        self.subject.as_ref().map_or_else(|| self.key.clone(), Mention::to_string)
    }
}

impl Record {
    /// When it began. A gap sorts last.
    pub fn time(&self) -> Timestamp {
        match self {
            Self::Pass(pass) => pass.started,
            Self::Call(call) => call.started,
            Self::Hold { time, .. } => *time,
            Self::Gap { .. } => Timestamp::MAX,
        }
    }
}
