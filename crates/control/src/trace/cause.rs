//! What woke a pass. It is only recorded: a loop decides from what is, never from what happened.

use std::fmt;

use serde::{Deserialize, Serialize};
use skiff_model::{Refer, Revision};

use super::{Mention, Text};

tokio::task_local! {
    static NEWS: News;
}

/// The change that a cache's listeners are being told of. A deleted object no longer knows its revision.
#[derive(Clone, Copy)]
pub(crate) struct News(pub &'static str, pub Option<Revision>);

impl News {
    /// For what a list shows, which may have happened long ago.
    pub const PRESENT: Self = Self("is there", None);
    pub const ABSENT: Self = Self("is gone", None);

    /// Has every [`Cause::change_to`] within `tell` stand for this change.
    pub fn during(self, tell: impl FnOnce()) {
        NEWS.sync_scope(self, tell);
    }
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
        let News(what, revision) = NEWS.try_get().unwrap_or(News::PRESENT);
        let object = Some(Mention::from(&object.reference()));
        Self { what: what.into(), object, revision: revision.map(|it| it.0), call: None }
    }

    /// Something outside the API, such as "a container exited".
    pub const fn other(what: &'static str) -> Self {
        Self { what: Text::Borrowed(what), object: None, revision: None, call: None }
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
