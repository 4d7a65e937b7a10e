//! Lists. Every page of one shows the same revision, by undoing the changes made since.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;
use std::ops::Bound::{self, Excluded, Included};
use std::sync::Arc;

use crate::memory::{Collection, Memory, State};
use crate::{Error, Key, Object, Revision, Selection};

pub struct Page {
    pub objects: Vec<Arc<Object>>,
    pub revision: Revision,
    /// Where the next page starts, if there is one.
    pub next: Option<Position>,
}

/// A place in a list.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Position {
    pub revision: Revision,
    /// The last key already listed.
    pub after: Option<Key>,
    /// How many objects follow. They are counted once, on the first page, and only if nothing is filtered out.
    pub remaining: Option<usize>,
}

pub(crate) fn page(
    memory: &Memory,
    selection: &Selection,
    position: Option<&Position>,
    limit: Option<usize>,
) -> Result<Page, Error> {
    let limit = limit.unwrap_or(usize::MAX);
    let mut after = position.and_then(|position| position.after.clone());
    let is_unfiltered = selection.labels.is_empty() && selection.fields.is_empty();
    // One past the limit shows whether a next page is needed.
    let enough = if is_unfiltered && after.is_none() { usize::MAX } else { limit.saturating_add(1) };

    // Candidates are taken a batch at a time, so that their content is read outside the lock.
    let (mut objects, mut revision) = (Vec::new(), position.map(|position| position.revision));
    let revision = loop {
        let state = memory.read();
        let revision = *revision.get_or_insert(state.revision);
        let batch: Vec<_> = candidates(&state, selection, revision, after.as_ref())?.take(enough).collect();
        drop(state);
        let is_last = batch.len() < enough;
        after = batch.last().map(|object| object.key.clone());
        objects.extend(batch.into_iter().filter(|object| selection.matches_content(object)));
        if is_last || objects.len() > limit {
            break revision;
        }
    };

    let counted = position.and_then(|position| position.remaining).or((enough == usize::MAX).then_some(objects.len()));
    let has_more = objects.len() > limit;
    objects.truncate(limit);
    let next = has_more.then(|| Position {
        revision,
        after: objects.last().map(|object| object.key.clone()),
        remaining: counted.filter(|_| is_unfiltered).map(|count| count.saturating_sub(limit)),
    });
    Ok(Page { objects, revision, next })
}

/// The objects past `after`, as they were at `revision`, whose tags match.
pub(crate) fn candidates<'a>(
    state: &'a State,
    selection: &'a Selection,
    revision: Revision,
    after: Option<&Key>,
) -> Result<impl Iterator<Item = Arc<Object>> + use<'a>, Error> {
    if revision > state.revision {
        return Err(Error::NotYet { asked: revision, current: state.revision });
    }
    let mut replaced = BTreeMap::new();
    for change in state.history.since(&selection.collection, revision)? {
        replaced.entry(&change.object.key).or_insert(&change.before);
    }
    let then = replaced.into_values().flatten().filter(|object| after.is_none_or(|after| object.key > *after));

    let collection = state.collections.get(selection.collection.as_str());
    let range = collection.zip(key_range(selection, after));
    let present = range.into_iter().flat_map(|(collection, range)| scan(collection, selection, range));
    let unchanged = present.filter(move |object| object.revision <= revision);
    Ok(merge(unchanged, then.collect::<Vec<_>>()).filter(|object| selection.matches_tags(object)).cloned())
}

type KeyRange = (Bound<Key>, Bound<Key>);

/// `None` if no key can be both selected and past `after`.
fn key_range(selection: &Selection, after: Option<&Key>) -> Option<KeyRange> {
    let collection = &selection.collection;
    // '0' is the character after '/', so these ends are past every key with the prefix.
    let (first, last) = match (&selection.namespace, selection.name()) {
        (Some(namespace), Some(name)) => (format!("{collection}/{namespace}/{name}"), None),
        (Some(namespace), None) => (format!("{collection}/{namespace}/"), Some(format!("{collection}/{namespace}0"))),
        (None, _) => (format!("{collection}/"), Some(format!("{collection}0"))),
    };
    let (first, last) = (Key::from_path(&first), Key::from_path(last.as_ref().unwrap_or(&first)));
    match after.filter(|after| **after >= first) {
        None => Some((Included(first), Included(last))),
        Some(after) => (*after < last).then(|| (Excluded(after.clone()), Included(last))),
    }
}

/// Walks the smallest index entry that covers the selection, or else the whole range.
fn scan<'a>(
    collection: &'a Collection,
    selection: &Selection,
    range: KeyRange,
) -> Box<dyn Iterator<Item = &'a Arc<Object>> + 'a> {
    static NONE: BTreeSet<Key> = BTreeSet::new();
    let entries = selection.index_terms().map(|term| collection.index.get(&term).unwrap_or(&NONE));
    match entries.min_by_key(|keys| keys.len()) {
        Some(keys) => Box::new(keys.range(range).filter_map(|key| collection.objects.get(key))),
        None => Box::new(collection.objects.range(range).map(|(_, object)| object)),
    }
}

fn merge<'a>(
    left: impl Iterator<Item = &'a Arc<Object>>,
    right: Vec<&'a Arc<Object>>,
) -> impl Iterator<Item = &'a Arc<Object>> {
    let (mut left, mut right) = (left.peekable(), right.into_iter().peekable());
    iter::from_fn(move || {
        let earlier = |object: &&Arc<Object>| left.peek().is_none_or(|other| object.key < other.key);
        right.next_if(earlier).or_else(|| left.next())
    })
}
