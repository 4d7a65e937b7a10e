//! Watches: every change to a selection, once each and in order.
//!
//! A watch is registered under the same lock that changes are published under. So what it finds in the history and
//! what is later put in its queue meet exactly, with no gap and no overlap.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;

use crate::history::Change;
use crate::mailbox::Mailbox;
use crate::memory::Memory;
use crate::selection::Term;
use crate::{Error, Object, Revision, Selection, list};

pub enum Start {
    /// With the changes after this revision.
    After(Revision),
    /// With the next change.
    Now,
    /// With each present object as if just added, then [`Notice::CaughtUp`], then the changes.
    WithState,
}

pub enum Notice {
    Event(Event),
    /// The state at this revision has been shown whole.
    CaughtUp(Revision),
    /// Everything up to this revision has been shown.
    Bookmark(Revision),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Added,
    Modified,
    /// Removed, or no longer selected.
    Deleted,
}

pub struct Event {
    pub kind: EventKind,
    pub object: Arc<Object>,
    shared: Arc<Shared>,
}

impl Event {
    /// The object as it was before this change.
    pub fn before(&self) -> Option<&Arc<Object>> {
        self.shared.change.before.as_ref()
    }

    /// Calls `encode` once for each `format`, however many watchers get this event.
    pub fn encoded(&self, format: &str, encode: impl FnOnce() -> Bytes) -> Bytes {
        let mut encodings = self.shared.encodings.lock();
        if let Some((.., bytes)) = encodings.iter().find(|(kind, known, _)| *kind == self.kind && **known == *format) {
            return bytes.clone();
        }
        let bytes = encode();
        encodings.push((self.kind, format.into(), bytes.clone()));
        bytes
    }
}

/// A change on its way to its watchers. The history keeps the change alone, so encodings are freed once sent.
struct Shared {
    change: Change,
    /// What watchers are shown if the change takes the object out of their selection.
    departed: OnceLock<Arc<Object>>,
    encodings: Mutex<Vec<(EventKind, Box<str>, Bytes)>>,
}

impl Shared {
    fn new(change: Change) -> Arc<Shared> {
        Arc::new(Shared { change, departed: OnceLock::new(), encodings: Mutex::default() })
    }
}

enum Queued {
    Change(Arc<Shared>),
    CaughtUp(Revision),
    Bookmark(Revision),
}

pub struct Watch {
    selection: Selection,
    backlog: VecDeque<Queued>,
    bookmarker: Bookmarker,
    id: u64,
}

impl Watch {
    pub(crate) fn open(memory: Arc<Memory>, selection: Selection, start: Start) -> Result<Watch, Error> {
        let mut state = memory.write();
        let now = state.revision;
        let backlog = match start {
            Start::Now => VecDeque::new(),
            Start::After(asked) if asked > now => return Err(Error::NotYet { asked, current: now }),
            Start::After(revision) => {
                let missed = state.history.since(&selection.collection, revision)?;
                missed.map(|change| Queued::Change(Shared::new(change.clone()))).collect()
            }
            Start::WithState => {
                let present = list::candidates(&state, &selection, now, None)?;
                let added = present.map(|object| Shared::new(Change { before: None, object, removed: false }));
                added.map(Queued::Change).chain([Queued::CaughtUp(now)]).collect()
            }
        };
        let queue = Arc::new(Mailbox::new());
        let id = state.collection(&selection.collection).watchers.add(selection.narrowest_term(), queue.clone());
        drop(state);
        Ok(Watch { selection, backlog, bookmarker: Bookmarker { memory, queue }, id })
    }

    /// `None` once the watcher has been dropped for falling behind. Safe to cancel.
    pub async fn next(&mut self) -> Option<Notice> {
        loop {
            if let Some(notice) = self.try_next() {
                return Some(notice);
            }
            // The backlog is used up, and may have had room for a whole collection.
            self.backlog = [self.bookmarker.queue.take().await?].into();
        }
    }

    /// The next notice, if it is there already.
    pub fn try_next(&mut self) -> Option<Notice> {
        loop {
            match self.backlog.pop_front().or_else(|| self.bookmarker.queue.try_take())? {
                Queued::CaughtUp(revision) => return Some(Notice::CaughtUp(revision)),
                Queued::Bookmark(revision) => return Some(Notice::Bookmark(revision)),
                Queued::Change(shared) => {
                    if let Some(event) = self.event(shared) {
                        return Some(Notice::Event(event));
                    }
                }
            }
        }
    }

    pub fn bookmarker(&self) -> &Bookmarker {
        &self.bookmarker
    }

    /// What a change looks like from inside the selection.
    fn event(&self, shared: Arc<Shared>) -> Option<Event> {
        let Change { before, object, removed } = &shared.change;
        let was = before.as_ref().filter(|before| self.selection.matches(before));
        let (kind, object) = match (was, !removed && self.selection.matches(object)) {
            (None, false) => return None,
            (None, true) => (EventKind::Added, object),
            (Some(_), true) => (EventKind::Modified, object),
            (Some(_), false) if *removed => (EventKind::Deleted, object),
            (Some(was), false) => (EventKind::Deleted, shared.departed.get_or_init(|| was.at(object.revision).into())),
        };
        Some(Event { kind, object: object.clone(), shared })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let term = self.selection.narrowest_term();
        self.bookmarker.memory.write().collection(&self.selection.collection).watchers.remove(&term, self.id);
    }
}

/// Makes one watch say how far it has come.
#[derive(Clone)]
pub struct Bookmarker {
    memory: Arc<Memory>,
    queue: Arc<Mailbox<Queued>>,
}

impl Bookmarker {
    /// Queues a bookmark behind every change so far.
    pub fn request(&self) {
        let state = self.memory.read();
        self.queue.put(Queued::Bookmark(state.revision), 0);
    }
}

/// The watchers of one collection, each filed under one term, so that a change visits only those it may concern.
#[derive(Default)]
pub(crate) struct Watchers {
    by_term: BTreeMap<Term, BTreeMap<u64, Arc<Mailbox<Queued>>>>,
    last_id: u64,
}

impl Watchers {
    pub fn notify(&mut self, change: &Change) {
        if self.by_term.is_empty() {
            return;
        }
        let shared = Shared::new(change.clone());
        let terms: BTreeSet<_> = change.before.iter().chain([&change.object]).flat_map(|one| Term::of(one)).collect();
        for term in terms {
            if let Some(watchers) = self.by_term.get_mut(&term) {
                watchers.retain(|_, queue| queue.put(Queued::Change(shared.clone()), change.object.size()));
            }
        }
    }

    fn add(&mut self, term: Term, queue: Arc<Mailbox<Queued>>) -> u64 {
        self.last_id += 1;
        self.by_term.entry(term).or_default().insert(self.last_id, queue);
        self.last_id
    }

    fn remove(&mut self, term: &Term, id: u64) {
        if let Some(watchers) = self.by_term.get_mut(term) {
            watchers.remove(&id);
            if watchers.is_empty() {
                self.by_term.remove(term);
            }
        }
    }
}
