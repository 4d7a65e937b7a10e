//! A decoded copy of one collection, for rules that every request consults. It is never behind the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::{Key, Object, Revision, Store};

/// Whatever is worth working out from a collection once, and not for each request.
pub trait Digest: Clone + Default {
    /// `object` is `None` if the key was removed.
    fn update(&mut self, key: &Key, object: Option<&Object>);
}

pub struct Mirror<D> {
    collection: &'static str,
    state: Mutex<(Option<Revision>, Arc<D>)>,
}

impl<D: Digest> Mirror<D> {
    pub fn new(collection: &'static str) -> Self {
        Self { collection, state: Mutex::default() }
    }

    /// Takes in the changes since the last read, of which there are usually none.
    pub fn read(&self, store: &Store) -> Arc<D> {
        let (seen, digest) = &mut *self.state.lock();
        let state = store.memory.read();
        let collection = state.collections.get(self.collection);
        let Some(collection) = collection.filter(|it| seen.is_none() || it.last_change > *seen) else {
            return digest.clone();
        };
        let changes: Vec<_> = match seen.and_then(|seen| state.history.since(self.collection, seen).ok()) {
            Some(changes) => changes.map(|change| (change.object.clone(), change.removed)).collect(),
            None => {
                *digest = Arc::default();
                collection.objects.values().map(|object| (object.clone(), false)).collect()
            }
        };
        *seen = Some(state.revision);
        drop(state);
        for (object, removed) in changes {
            Arc::make_mut(digest).update(&object.key, (!removed).then_some(&object));
        }
        digest.clone()
    }
}

/// The simplest digest: each object as a `T`. One that cannot be decoded is left out.
pub struct Decoded<T>(BTreeMap<Key, Arc<T>>);

impl<T> Decoded<T> {
    pub fn get(&self, key: &Key) -> Option<&Arc<T>> {
        self.0.get(key)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<T>> {
        self.0.values()
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &Arc<T>> {
        let start = self.0.keys().next().map(|any| Key::new(any.collection(), namespace, ""));
        let onward = start.into_iter().flat_map(|start| self.0.range(start..));
        onward.take_while(move |(key, _)| key.namespace() == namespace).map(|(_, object)| object)
    }
}

impl<T: DeserializeOwned> Digest for Decoded<T> {
    fn update(&mut self, key: &Key, object: Option<&Object>) {
        _ = match object.and_then(|object| object.decode().ok()) {
            Some(decoded) => self.0.insert(key.clone(), decoded),
            None => self.0.remove(key),
        };
    }
}

impl<T> Clone for Decoded<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Decoded<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}
