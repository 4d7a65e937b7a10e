//! All that the store asks of what lies under it: compare-and-swap on one key, and an ordered feed of changes.

use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;

use crate::object::Draft;
use crate::{Encoded, Error, Key, Object, Revision};

pub(crate) trait Backend: Send + Sync {
    /// Gives the swap the next revision, or fails with [`Error::Conflict`]. Either answer comes only after the
    /// [`Feed`] has shown every write up to it, so a caller that reads again sees what it wrote or lost to.
    fn swap(&self, swap: Swap) -> Pin<Box<dyn Future<Output = Outcome> + Send + '_>>;
}

/// The object as the swap left it or, for a removal, as it last was.
pub(crate) type Outcome = Result<Arc<Object>, Error>;

pub(crate) struct Swap {
    pub key: Key,
    /// The revision that the key must be at, or `None` if it must not exist.
    pub expected: Option<Revision>,
    /// `None` removes the key.
    pub value: Option<Draft>,
}

/// A swap that has happened.
pub(crate) struct Commit {
    pub key: Key,
    pub revision: Revision,
    pub value: Option<Draft>,
}

/// Where a backend reports, in order of revision, what is durable.
pub(crate) trait Feed: Send + Sync {
    /// Gives an object that was stored before this start.
    fn restore(&self, key: Key, revision: Revision, encoded: Encoded) -> Result<(), Error>;

    /// Says that all are restored, and what the latest revision was.
    fn start(&self, revision: Revision);

    /// As of the last commit given. It saves a backend with one writer from reading.
    fn revision_of(&self, key: &Key) -> Option<Revision>;

    /// Gives the next commits, and gets the outcome of each.
    fn publish(&self, commits: Vec<Commit>) -> Vec<Outcome>;

    /// Says that nothing more will come.
    fn fail(&self, error: Error);
}
