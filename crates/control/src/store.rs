//! The objects of one kind in memory, with indexes, and listeners that hear of each change.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use skiff_model::{Key, Kind, LabelSelector, Meta, View};

use crate::trace::News;

/// What a cache holds, whatever its view. [`Cache`](crate::Cache) gives it a type.
pub struct Store {
    kind: Kind,
    contents: Mutex<Contents>,
    /// Held while a change is made and told, so that every listener hears every change once and in order.
    listeners: Mutex<Vec<Listener>>,
}

type Listener = Box<dyn Fn(&Change<dyn View>) + Send>;

/// One object before and after a change. It has no `old` when it is new, and no `new` when it is gone.
pub struct Change<T: ?Sized> {
    pub old: Option<Arc<T>>,
    pub new: Option<Arc<T>>,
}

impl<T: ?Sized> Change<T> {
    /// The object before and after, as far as it existed.
    pub fn versions(&self) -> impl Iterator<Item = &Arc<T>> {
        self.old.iter().chain(&self.new)
    }

    /// Whether an object changed and is `same` as before in the respect that matters.
    pub fn keeps(&self, same: impl Fn(&T, &T) -> bool) -> bool {
        matches!((&self.old, &self.new), (Some(old), Some(new)) if same(old, new))
    }
}

impl Store {
    pub(crate) fn new(kind: Kind) -> Self {
        Self { kind, contents: Mutex::default(), listeners: Mutex::default() }
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    pub fn get(&self, key: &Key) -> Option<Arc<dyn View>> {
        self.contents.lock().objects.get(key).cloned()
    }

    pub fn all(&self) -> Vec<Arc<dyn View>> {
        self.contents.lock().objects.values().cloned().collect()
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<dyn View>> {
        self.with_prefix(namespace, "")
    }

    /// The objects in `namespace` whose names start with `prefix`.
    pub fn with_prefix(&self, namespace: &str, prefix: &str) -> Vec<Arc<dyn View>> {
        let contents = self.contents.lock();
        let from_first = contents.objects.range(Key::new(namespace, prefix)..);
        let fitting = from_first.take_while(|(key, _)| *key.namespace == *namespace && key.name.starts_with(prefix));
        fitting.map(|(_, object)| object.clone()).collect()
    }

    /// The objects that list the owner with this UID, as their controller or not.
    pub fn owned_by(&self, uid: &str) -> Vec<Arc<dyn View>> {
        self.contents.lock().find(Index::Owner, uid)
    }

    pub fn on_node(&self, node: &str) -> Vec<Arc<dyn View>> {
        self.contents.lock().find(Index::Node, node)
    }

    /// The objects in `namespace` that `selector` matches.
    pub fn matching(&self, namespace: &str, selector: &LabelSelector) -> Vec<Arc<dyn View>> {
        self.select(Index::Label, namespace, selector).unwrap_or_else(|| {
            let mut found = self.in_namespace(namespace);
            found.retain(|object| selector.matches_labels(&object.meta().labels));
            found
        })
    }

    /// Those of [`Self::matching`] that have no controller, found without a look at the others.
    pub fn orphans(&self, namespace: &str, selector: &LabelSelector) -> Vec<Arc<dyn View>> {
        self.select(Index::Orphan, namespace, selector).unwrap_or_else(|| {
            let mut found = self.contents.lock().find(Index::Orphan, &label_term(namespace, ANY_LABEL));
            found.retain(|object| selector.matches_labels(&object.meta().labels));
            found
        })
    }

    /// Searches among the objects that have the rarest of the labels that `selector` requires, if it requires any.
    fn select(&self, index: Index, namespace: &str, selector: &LabelSelector) -> Option<Vec<Arc<dyn View>>> {
        let mut contents = self.contents.lock();
        let terms = selector.required_labels().map(|label| label_term(namespace, label));
        let rarest = terms.min_by_key(|term| contents.build(index).get(term).map_or(0, Objects::len))?;
        let mut found = contents.find(index, &rarest);
        found.retain(|object| selector.matches_labels(&object.meta().labels));
        Some(found)
    }

    /// Adds an index of a loop's own, which files each object under the terms that `filing` gives it.
    pub(crate) fn add_index(&self, filing: Filing) -> Index {
        let mut contents = self.contents.lock();
        contents.filings.push(filing);
        Index::Own(contents.filings.len() - 1)
    }

    pub(crate) fn find(&self, index: Index, term: &str) -> Vec<Arc<dyn View>> {
        self.contents.lock().find(index, term)
    }

    /// The objects whose own selector matches `other`.
    pub fn selecting(&self, other: &Meta) -> Vec<Arc<dyn View>> {
        let labels = other.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain([ANY_LABEL]);
        let mut contents = self.contents.lock();
        labels
            .flat_map(|label| contents.find(Index::Selector, &label_term(&other.namespace, label)))
            .filter(|object| object.selector().is_some_and(|selector| selector.matches_labels(&other.labels)))
            .collect()
    }

    /// Calls `listener` for each object that is here, and then after each change. It may read any store.
    pub fn on_change(&self, listener: impl Fn(&Change<dyn View>) + Send + 'static) {
        let mut listeners = self.listeners.lock();
        self.all().into_iter().for_each(|object| listener(&Change { old: None, new: Some(object) }));
        listeners.push(Box::new(listener));
    }

    pub(crate) fn dismiss_listeners(&self) {
        let listeners = std::mem::take(&mut *self.listeners.lock());
        drop(listeners);
    }

    /// For a store that no watch fills any more, once its objects are known to be gone. Listeners hear of each.
    pub fn clear(&self) {
        self.all().iter().for_each(|object| self.set(object.meta().key(), None, News::ABSENT));
    }

    /// Puts `new` under `key`, or removes what is there.
    pub(crate) fn set(&self, key: Key, new: Option<Arc<dyn View>>, news: News) {
        let listeners = self.listeners.lock();
        let old = self.contents.lock().replace(key, new.clone());
        let change = Change { old, new };
        let is_repeat = change.keeps(|old, new| old.meta().resource_version == new.meta().resource_version);
        if !is_repeat && change.versions().next().is_some() {
            news.during(|| listeners.iter().for_each(|listener| listener(&change)));
        }
    }
}

#[derive(Default)]
struct Contents {
    objects: Objects,
    /// Each is built when first asked, so an index that nobody uses costs nothing.
    indexes: BTreeMap<Index, Entries>,
    filings: Vec<Filing>,
}

type Filing = Box<dyn Fn(&dyn View) -> Vec<String> + Send>;

type Objects = BTreeMap<Key, Arc<dyn View>>;

/// The objects that have each term.
type Entries = BTreeMap<String, Objects>;

impl Contents {
    fn find(&mut self, index: Index, term: &str) -> Vec<Arc<dyn View>> {
        self.build(index).get(term).map_or(Vec::new(), |objects| objects.values().cloned().collect())
    }

    fn build(&mut self, index: Index) -> &Entries {
        self.indexes.entry(index).or_insert_with(|| {
            let mut entries = Entries::new();
            for (key, object) in &self.objects {
                file(&mut entries, key, object, index.terms(&**object, &self.filings));
            }
            entries
        })
    }

    fn replace(&mut self, key: Key, new: Option<Arc<dyn View>>) -> Option<Arc<dyn View>> {
        let old = match &new {
            Some(new) => self.objects.insert(key.clone(), new.clone()),
            None => self.objects.remove(&key),
        };
        for (index, entries) in &mut self.indexes {
            let [before, after] =
                [&old, &new].map(|object| object.as_deref().map_or(Vec::new(), |it| index.terms(it, &self.filings)));
            for term in before.iter().filter(|term| !after.contains(term)) {
                if entries.get_mut(term).is_some_and(|objects| objects.remove(&key).is_some() && objects.is_empty()) {
                    entries.remove(term);
                }
            }
            if let Some(new) = &new {
                file(entries, &key, new, after);
            }
        }
        old
    }
}

fn file(entries: &mut Entries, key: &Key, object: &Arc<dyn View>, terms: Vec<String>) {
    for term in terms {
        entries.entry(term).or_default().insert(key.clone(), object.clone());
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Index {
    Owner,
    Node,
    Label,
    /// By label, of the objects that have no controller.
    Orphan,
    /// By one label that the object's selector requires.
    Selector,
    /// By the filing with this number.
    Own(usize),
}

/// Where every orphan is filed, and a selector that requires no label in particular.
const ANY_LABEL: (&str, &str) = ("", "");

impl Index {
    fn terms(self, object: &dyn View, filings: &[Filing]) -> Vec<String> {
        let Meta { namespace, labels, owner_references, .. } = object.meta();
        match self {
            Self::Owner => owner_references.iter().map(|owner| owner.uid.clone()).collect(),
            Self::Node => object.node().into_iter().map(str::to_owned).collect(),
            Self::Label => labels.iter().map(|(key, value)| label_term(namespace, (key, value))).collect(),
            Self::Orphan if object.meta().controller().is_some() => Vec::new(),
            Self::Orphan => [Self::Label.terms(object, filings), vec![label_term(namespace, ANY_LABEL)]].concat(),
            Self::Own(number) => filings[number](object),
            Self::Selector => {
                let label = object.selector().map(|selector| selector.required_labels().last().unwrap_or(ANY_LABEL));
                label.into_iter().map(|label| label_term(namespace, label)).collect()
            }
        }
    }
}

fn label_term(namespace: &str, (key, value): (&str, &str)) -> String {
    [namespace, " ", key, "=", value].concat()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use skiff_model::Pod;

    use super::*;

    fn put(store: &Store, name: &str, revision: u64, app: &str) {
        let metadata = json!({
            "namespace": "a", "name": name, "resourceVersion": revision.to_string(),
            "labels": {"app": app}, "ownerReferences": [{"uid": app}],
        });
        let pod: Pod = serde_json::from_value(json!({"metadata": metadata, "spec": {"nodeName": app}})).unwrap();
        store.set(pod.metadata.key(), Some(Arc::new(pod)), News::PRESENT);
    }

    #[test]
    fn indexes_follow_changes_made_before_and_after_their_first_use() {
        let store = Store::new(Kind::POD);
        let web = "app=web".parse().unwrap();
        let counts =
            || [store.matching("a", &web), store.owned_by("web"), store.on_node("web")].map(|found| found.len());
        put(&store, "one", 1, "web");
        assert_eq!(counts(), [1; 3]);
        put(&store, "two", 2, "web");
        assert_eq!(counts(), [2; 3]);
        put(&store, "one", 3, "db");
        store.set(Key::new("a", "two"), None, News::ABSENT);
        assert_eq!(counts(), [0; 3]);
    }

    #[test]
    fn a_listener_hears_of_each_revision_once() {
        let store = Store::new(Kind::POD);
        let (sender, heard) = std::sync::mpsc::channel();
        put(&store, "one", 1, "web");
        store.on_change(move |change| sender.send(change.new.as_ref().unwrap().meta().resource_version.0).unwrap());
        put(&store, "one", 1, "web");
        put(&store, "one", 2, "web");
        assert_eq!(heard.try_iter().collect::<Vec<_>>(), [1, 2]);
    }
}
