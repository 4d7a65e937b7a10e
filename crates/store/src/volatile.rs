//! A backend with no disk and no thread, so that a simulation decides the order of everything.

use std::collections::BTreeMap;
use std::future::{Future, ready};
use std::pin::Pin;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::backend::{Backend, Commit, Feed, Outcome, Swap};
use crate::{Error, Key, Revision};

pub(crate) struct Volatile {
    feed: Arc<dyn Feed>,
    /// The latest revision, and that of each key.
    revisions: Mutex<(Revision, BTreeMap<Key, Revision>)>,
}

impl Volatile {
    pub fn new(feed: Arc<dyn Feed>) -> Volatile {
        Volatile { feed, revisions: Mutex::new((Revision::FIRST, BTreeMap::new())) }
    }

    fn commit(&self, Swap { key, expected, value }: Swap) -> Outcome {
        let (latest, keys) = &mut *self.revisions.lock();
        if keys.get(&key).copied() != expected {
            return Err(Error::Conflict);
        }
        *latest = latest.next();
        match value {
            Some(_) => keys.insert(key.clone(), *latest),
            None => keys.remove(&key),
        };
        self.feed.publish(vec![Commit { key, revision: *latest, value }]).remove(0)
    }
}

impl Backend for Volatile {
    fn swap(&self, swap: Swap) -> Pin<Box<dyn Future<Output = Outcome> + Send + '_>> {
        Box::pin(ready(self.commit(swap)))
    }
}
