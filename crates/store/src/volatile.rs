//! A backend with no disk and no thread, so that a simulation decides the order of everything.

use std::future::{Future, ready};
use std::pin::Pin;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::backend::{Backend, Commit, Feed, Outcome, Swap};
use crate::{Error, Revision};

pub(crate) struct Volatile {
    feed: Arc<dyn Feed>,
    latest: Mutex<Revision>,
}

impl Volatile {
    pub fn new(feed: Arc<dyn Feed>) -> Volatile {
        Volatile { feed, latest: Mutex::new(Revision::FIRST) }
    }

    fn commit(&self, Swap { key, expected, value }: Swap) -> Outcome {
        let mut latest = self.latest.lock();
        if self.feed.revision_of(&key) != expected {
            return Err(Error::Conflict);
        }
        *latest = latest.next();
        self.feed.publish(vec![Commit { key, revision: *latest, value }]).remove(0)
    }
}

impl Backend for Volatile {
    fn swap(&self, swap: Swap) -> Pin<Box<dyn Future<Output = Outcome> + Send + '_>> {
        Box::pin(ready(self.commit(swap)))
    }
}
