//! Where an object is kept, and when it was written.

use std::fmt;
use std::sync::Arc;

/// Counts the writes to a store. Clients know it as `resourceVersion`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Revision(pub u64);

impl Revision {
    /// That of an empty store. It is not 0, which clients use for "any".
    pub const FIRST: Revision = Revision(1);

    pub(crate) fn next(self) -> Revision {
        Revision(self.0 + 1)
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `collection/namespace/name`, with an empty namespace for an object that has none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Key(Arc<str>);

impl Key {
    pub fn new(collection: &str, namespace: &str, name: &str) -> Key {
        Key([collection, namespace, name].join("/").into())
    }

    pub(crate) fn from_path(path: &str) -> Key {
        Key(path.into())
    }

    pub fn collection(&self) -> &str {
        self.part(0)
    }

    pub fn namespace(&self) -> &str {
        self.part(1)
    }

    pub fn name(&self) -> &str {
        self.part(2)
    }

    pub(crate) fn path(&self) -> &str {
        &self.0
    }

    fn part(&self, index: usize) -> &str {
        self.0.splitn(3, '/').nth(index).unwrap_or_default()
    }
}
