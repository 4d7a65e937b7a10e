//! Finds objects by the other objects that they name.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use skiff_control::Cache;
use skiff_model::{Key, Object};

/// Make it before any queue follows the cache, so that a pass finds in it the change that woke the pass.
pub struct Index<T>(Arc<Mutex<BTreeMap<Key, Naming<T>>>>);

type Naming<T> = BTreeMap<Key, Arc<T>>;

impl<T: Object> Index<T> {
    pub fn new<Keys: IntoIterator<Item = Key> + 'static>(cache: &Cache<T>, names: fn(&T) -> Keys) -> Self {
        let index = Self(Arc::default());
        let entries = index.0.clone();
        cache.on_change(move |change| {
            let mut entries = entries.lock();
            for (old, named) in change.old.iter().flat_map(|old| names(old).into_iter().map(move |key| (old, key))) {
                if entries.get_mut(&named).is_some_and(|all| all.remove(&old.meta().key()).is_some() && all.is_empty())
                {
                    entries.remove(&named);
                }
            }
            for (new, named) in change.new.iter().flat_map(|new| names(new).into_iter().map(move |key| (new, key))) {
                entries.entry(named).or_default().insert(new.meta().key(), new.clone());
            }
        });
        index
    }

    pub fn naming(&self, key: &Key) -> Vec<Arc<T>> {
        self.0.lock().get(key).into_iter().flat_map(BTreeMap::values).cloned().collect()
    }

    pub fn keys_naming(&self, key: &Key) -> Vec<Key> {
        self.0.lock().get(key).into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }
}

impl<T> Clone for Index<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
