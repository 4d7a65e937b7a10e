//! What woke a pass. It is only recorded: a loop decides from what is, never from what happened.

use std::fmt;

use serde::{Deserialize, Serialize};
use skiff_model::{Refer, Revision};

use super::{Mention, Text};

tokio::task_local! {
    /// The change that a cache's listeners are being told of. A deleted object no longer knows its revision.
    static NEWS: (&'static str, Option<Revision>);
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cause {
    /// What happened, to `object` if there is one.
    pub what: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Mention>,
    /// Of that change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// The ID of the [`Call`](super::Call) that ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<u64>,
}

impl Cause {
    pub const TIMER: Self = Self::other("it was time to look again");
    pub const RETRY: Self = Self::other("the last pass failed");

    pub fn change_to(object: &impl Refer) -> Self {
        let (what, revision) = NEWS.try_get().unwrap_or(("is there", None));
        let object = Some(Mention::from(&object.reference()));
        Self { what: what.into(), object, revision: revision.map(|it| it.0), call: None }
    }

    /// Something outside the API, such as "a container exited".
    pub const fn other(what: &'static str) -> Self {
        Self { what: Text::Borrowed(what), object: None, revision: None, call: None }
    }

    /// Has every [`Self::change_to`] within `tell` stand for this change.
    pub(crate) fn telling(what: &'static str, revision: Option<Revision>, tell: impl FnOnce()) {
        NEWS.sync_scope((what, revision), tell);
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.object {
            Some(object) => write!(f, "{object} {}", self.what),
            None => f.write_str(&self.what),
        }
    }
}
