//! Objects with revisions: durable writes, reads from memory, and watches.
//!
//! A write goes to a [`Backend`], which gives it a revision and makes it durable. Only then does the backend's
//! feed show it to memory, and so to readers and watchers. Nothing else changes memory.

mod backend;
mod encoded;
mod history;
mod key;
mod list;
mod mailbox;
mod memory;
mod mirror;
mod object;
mod on_disk;
mod packed;
mod selection;
mod volatile;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use backend::{Backend, Swap};
pub use encoded::Encoded;
pub use key::{Key, Revision};
pub use list::{Page, Position};
use memory::Memory;
pub use mirror::{Decoded, Digest, Mirror};
pub use object::Object;
pub use on_disk::{latest_revision, skip_to};
pub use selection::{FieldTest, Selection};
pub use watch::{Bookmarker, Event, EventKind, Notice, Start, Watch};

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("the key is not at the expected revision")]
    Conflict,
    #[error("too old resource version: {asked} ({oldest})")]
    HistoryGone { asked: Revision, oldest: Revision },
    #[error("Too large resource version: {asked}, current: {current}")]
    NotYet { asked: Revision, current: Revision },
    #[error("another process is using the data in {0}")]
    InUse(PathBuf),
    #[error("the data in {folder} has format {found:?}, and this version of skiff reads only format {known}")]
    Format { folder: PathBuf, found: String, known: &'static str },
    #[error("the store has failed: {0}")]
    Failed(String),
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Error::Failed(error.to_string())
    }
}

/// A handle on one store. Clones share it.
#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    memory: Arc<Memory>,
}

impl Store {
    /// Opens or creates the store in `folder`, which no other process may be using.
    pub fn open(folder: &Path) -> Result<Store, Error> {
        let memory = Arc::new(Memory::default());
        Ok(Store { backend: Arc::new(on_disk::OnDisk::open(folder, memory.clone())?), memory })
    }

    /// A store that keeps nothing past its last handle, and starts no thread: for simulations.
    pub fn volatile() -> Store {
        let memory = Arc::new(Memory::default());
        Store { backend: Arc::new(volatile::Volatile::new(memory.clone())), memory }
    }

    /// The revision of the latest durable write.
    pub fn revision(&self) -> Revision {
        self.memory.read().revision
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.memory.read().get(key).cloned()
    }

    /// How many objects a collection has, in all namespaces.
    pub fn count(&self, collection: &str) -> usize {
        self.memory.read().collections.get(collection).map_or(0, |collection| collection.objects.len())
    }

    /// Up to `limit` selected objects in key order, from `position` or else from the start of the present.
    pub fn list(
        &self,
        selection: &Selection,
        position: Option<&Position>,
        limit: Option<usize>,
    ) -> Result<Page, Error> {
        list::page(&self.memory, selection, position, limit)
    }

    pub fn watch(&self, selection: Selection, start: Start) -> Result<Watch, Error> {
        Watch::open(self.memory.clone(), selection, start)
    }

    /// Stores `value` if the key is at revision `expected`; `None` expects no object.
    pub async fn put(&self, key: Key, expected: Option<Revision>, value: Encoded) -> Result<Arc<Object>, Error> {
        let draft = self.memory.draft(&key, value)?;
        self.backend.swap(Swap { key, expected, value: Some(draft) }).await
    }

    /// Removes the object if it is at revision `expected`. Returns it under the revision of its removal.
    pub async fn remove(&self, key: Key, expected: Revision) -> Result<Arc<Object>, Error> {
        self.backend.swap(Swap { key, expected: Some(expected), value: None }).await
    }

    /// Waits until the backend can take no more writes, and says why.
    pub async fn failure(&self) -> Error {
        self.memory.failure().await
    }
}
