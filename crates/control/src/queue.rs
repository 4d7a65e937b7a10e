//! The keys that need a pass. Marks merge, a key is in one pass at a time, and a failing key backs off.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skiff_model::{Key, Object};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::{Cache, Cause, Failure};

const FIRST_BACK_OFF: Duration = Duration::from_millis(5);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
/// A wait may be cut short, since the pass then asks again; but an `Instant` can overflow.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

/// Clones share the queue.
#[derive(Clone)]
pub struct Queue<K = Key> {
    state: Arc<Mutex<State<K>>>,
    stirred: Arc<Notify>,
}

struct State<K> {
    /// Only keys that are marked, in a pass, or waiting for a time.
    entries: BTreeMap<K, Entry>,
    /// Marked keys that are in no pass, oldest first.
    ready: VecDeque<K>,
    timers: BTreeSet<(Instant, K)>,
}

#[derive(Default)]
struct Entry {
    marked: Option<Cause>,
    in_pass: bool,
    timer: Option<Instant>,
    failures: u32,
    last_failure: Option<Failure>,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let state = State { entries: BTreeMap::new(), ready: VecDeque::new(), timers: BTreeSet::new() };
        Self { state: Arc::new(Mutex::new(state)), stirred: Arc::default() }
    }
}

impl Queue {
    /// A queue in which every change to an object of `cache` marks that object's key.
    pub fn following<T: Object>(cache: &Cache<T>) -> Self {
        let queue = Self::default();
        queue.follow(cache, |object| [object.meta().key()]);
        queue
    }
}

impl<K: Ord + Clone + Send + 'static> Queue<K> {
    /// On every change in `cache`, marks the keys that the object concerns, as it was and as it is.
    pub fn follow<T: Object, Keys>(&self, cache: &Cache<T>, concerns: impl Fn(&T) -> Keys + Send + 'static)
    where
        Keys: IntoIterator<Item = K>,
    {
        let queue = self.clone();
        cache.on_change(move |change| {
            for object in change.versions() {
                concerns(object).into_iter().for_each(|key| queue.mark(key, || Cause::change_to(object)));
            }
        });
    }

    /// Asks for a pass that starts after now. Of several marks before that pass, the first one's cause is kept.
    pub fn mark(&self, key: K, cause: impl FnOnce() -> Cause) {
        self.state.lock().mark(key, cause);
        self.stirred.notify_one();
    }

    /// Why the last pass over `key` failed, if it did, for a loop that reports this in a status.
    pub fn last_failure(&self, key: &K) -> Option<Failure> {
        self.state.lock().entries.get(key)?.last_failure.clone()
    }

    /// Forgets each key as it comes, for a loop that is off.
    pub(crate) async fn discard(&self) {
        loop {
            self.finish(self.next().await.0, None, None);
        }
    }

    pub(crate) fn waiting(&self) -> usize {
        self.state.lock().ready.len()
    }

    /// Waits for a key that needs a pass. It is not handed out again before [`Self::finish`].
    pub(crate) async fn next(&self) -> (K, Cause) {
        loop {
            let next_timer = {
                let mut state = self.state.lock();
                state.fire_timers();
                if let Some(next) = state.take_ready() {
                    return next;
                }
                state.timers.first().map(|(time, _)| *time)
            };
            match next_timer {
                Some(time) => drop(timeout_at(time, self.stirred.notified()).await),
                None => self.stirred.notified().await,
            }
        }
    }

    pub(crate) fn finish(&self, key: K, failure: Option<Failure>, look_again_in: Option<Duration>) {
        let state = &mut *self.state.lock();
        let Some(entry) = state.entries.get_mut(&key) else { return };
        entry.in_pass = false;
        let back_off = failure.as_ref().map(|_| LONGEST_BACK_OFF.min(FIRST_BACK_OFF * (1 << entry.failures.min(16))));
        entry.failures = if failure.is_some() { entry.failures.saturating_add(1) } else { 0 };
        entry.last_failure = failure;

        if entry.marked.is_some() {
            state.ready.push_back(key);
        } else if let Some(wait) = back_off.into_iter().chain(look_again_in).min() {
            let time = *entry.timer.insert(Instant::now() + wait.min(LONGEST_WAIT));
            state.timers.insert((time, key));
        } else {
            state.entries.remove(&key);
        }
        self.stirred.notify_one();
    }
}

impl<K: Ord + Clone> State<K> {
    fn mark(&mut self, key: K, cause: impl FnOnce() -> Cause) {
        let entry = self.entries.entry(key.clone()).or_default();
        if entry.marked.is_some() {
            return;
        }
        entry.marked = Some(cause());
        // The coming pass will say anew when to look again.
        if let Some(time) = entry.timer.take() {
            self.timers.remove(&(time, key.clone()));
        }
        if !entry.in_pass {
            self.ready.push_back(key);
        }
    }

    fn fire_timers(&mut self) {
        let now = Instant::now();
        while let Some((_, key)) = self.timers.first().filter(|(time, _)| *time <= now).cloned() {
            let has_failed = self.entries.get(&key).is_some_and(|entry| entry.failures > 0);
            self.mark(key, || if has_failed { Cause::RETRY } else { Cause::TIMER });
        }
    }

    fn take_ready(&mut self) -> Option<(K, Cause)> {
        let key = self.ready.pop_front()?;
        let entry = self.entries.get_mut(&key)?;
        entry.in_pass = true;
        Some((key, entry.marked.take()?))
    }
}

#[cfg(test)]
mod tests;
