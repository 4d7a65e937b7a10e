//! The copy of the store that all reads come from. Only the backend's feed changes it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::sync::SetOnce;

use crate::backend::{Commit, Feed, Outcome};
use crate::history::{Change, History};
use crate::object::Draft;
use crate::packed::Models;
use crate::selection::Term;
use crate::watch::Watchers;
use crate::{Encoded, Error, Key, Object, Revision};

#[derive(Default)]
pub(crate) struct Memory {
    state: RwLock<State>,
    models: Models,
    failure: SetOnce<Error>,
}

pub(crate) struct State {
    pub revision: Revision,
    pub collections: BTreeMap<Box<str>, Collection>,
    pub history: History,
}

/// All objects of one kind, and those who watch them.
#[derive(Default)]
pub(crate) struct Collection {
    /// In key order, which makes each namespace a range.
    pub objects: BTreeMap<Key, Arc<Object>>,
    /// By label and by node.
    pub index: BTreeMap<Term, BTreeSet<Key>>,
    pub watchers: Watchers,
    /// None if it is as it was when the store was opened.
    pub last_change: Option<Revision>,
}

impl Memory {
    pub fn read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read()
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write()
    }

    pub fn draft(&self, key: &Key, encoded: Encoded) -> Result<Draft, Error> {
        Draft::new(key, self.models.pack(key, &encoded.json), encoded)
    }

    pub async fn failure(&self) -> Error {
        self.failure.wait().await.clone()
    }
}

impl Feed for Memory {
    fn restore(&self, key: Key, revision: Revision, encoded: Encoded) -> Result<(), Error> {
        let object = Arc::new(self.draft(&key, encoded)?.into_object(key.clone(), revision));
        self.write().collection(key.collection()).replace(&key, Some(object));
        Ok(())
    }

    fn start(&self, revision: Revision) {
        let mut state = self.write();
        (state.revision, state.history) = (revision, History::starting_at(revision));
    }

    fn revision_of(&self, key: &Key) -> Option<Revision> {
        self.read().get(key).map(|object| object.revision)
    }

    fn publish(&self, commits: Vec<Commit>) -> Vec<Outcome> {
        let mut state = self.write();
        commits.into_iter().map(|commit| state.apply(commit)).collect()
    }

    fn fail(&self, error: Error) {
        // The first failure is the cause.
        let _ = self.failure.set(error);
    }
}

impl Default for State {
    fn default() -> State {
        State {
            revision: Revision::FIRST,
            collections: BTreeMap::new(),
            history: History::starting_at(Revision::FIRST),
        }
    }
}

impl State {
    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.collections.get(key.collection())?.objects.get(key)
    }

    pub fn collection(&mut self, name: &str) -> &mut Collection {
        self.collections.entry(name.into()).or_default()
    }

    fn apply(&mut self, Commit { key, revision, value }: Commit) -> Outcome {
        self.revision = revision;
        let collection = self.collection(key.collection());
        collection.last_change = Some(revision);
        let after = value.map(|draft| Arc::new(draft.into_object(key.clone(), revision)));
        let before = collection.replace(&key, after.clone());
        let change = match (before, after) {
            (before, Some(object)) => Change { before, object, removed: false },
            (Some(before), None) => {
                Change { object: Arc::new(before.at(revision)), before: Some(before), removed: true }
            }
            (None, None) => return Err(Error::Conflict),
        };
        let object = change.object.clone();
        collection.watchers.notify(&change);
        self.history.record(change);
        Ok(object)
    }
}

impl Collection {
    fn replace(&mut self, key: &Key, after: Option<Arc<Object>>) -> Option<Arc<Object>> {
        let before = match &after {
            Some(object) => self.objects.insert(key.clone(), object.clone()),
            None => self.objects.remove(key),
        };
        if before.as_ref().map(|object| object.tags()) == after.as_ref().map(|object| object.tags()) {
            return before;
        }
        for term in before.iter().flat_map(|object| Term::of_tags(object)) {
            if self.index.get_mut(&term).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.index.remove(&term);
            }
        }
        for term in after.iter().flat_map(|object| Term::of_tags(object)) {
            self.index.entry(term).or_default().insert(key.clone());
        }
        before
    }
}
