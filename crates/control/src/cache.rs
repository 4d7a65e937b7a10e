//! A loop's typed window on a store. Every list comes in the order of its keys.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use skiff_model::{Key, LabelSelector, Meta, Object, View};

use crate::trace::{note_count, note_subject};
use crate::{Change, Store};

/// The objects of one kind as they last were, each as a `T`. Clones share them.
pub struct Cache<T> {
    store: Arc<Store>,
    view: PhantomData<T>,
}

pub type Finder<T> = dyn Fn(&str) -> Vec<Arc<T>> + Send + Sync;

impl<T: Object> Cache<T> {
    pub(crate) fn new(store: Arc<Store>) -> Self {
        Self { store, view: PhantomData }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        let found = self.store.get(key);
        note_subject(&T::KIND, key, found.as_deref().map(View::meta));
        found.and_then(typed)
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        all_typed(self.store.all())
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<T>> {
        all_typed(self.store.in_namespace(namespace))
    }

    /// The objects in `namespace` whose names start with `prefix`.
    pub fn with_prefix(&self, namespace: &str, prefix: &str) -> Vec<Arc<T>> {
        all_typed(self.store.with_prefix(namespace, prefix))
    }

    pub fn on_node(&self, node: &str) -> Vec<Arc<T>> {
        all_typed(self.store.on_node(node))
    }

    /// The objects whose controller is `owner`.
    pub fn controlled_by(&self, owner: &Meta) -> Vec<Arc<T>> {
        let mut owned = self.store.owned_by(&owner.uid);
        // A reference across namespaces is not valid, and gives no control.
        let is_in_reach = |object: &Meta| owner.namespace.is_empty() || owner.namespace == object.namespace;
        owned.retain(|object| object.meta().is_controlled_by(owner) && is_in_reach(object.meta()));
        all_typed(owned)
    }

    /// The objects in `namespace` that `selector` matches.
    pub fn matching(&self, namespace: &str, selector: &LabelSelector) -> Vec<Arc<T>> {
        all_typed(self.store.matching(namespace, selector))
    }

    /// Those of [`Self::matching`] that have no controller.
    pub fn orphans(&self, namespace: &str, selector: &LabelSelector) -> Vec<Arc<T>> {
        all_typed(self.store.orphans(namespace, selector))
    }

    /// Keeps each object filed under the terms that `terms_of` gives it. The result finds those of one term.
    pub fn index_by<Terms: IntoIterator<Item = String> + 'static>(&self, terms_of: fn(&T) -> Terms) -> Box<Finder<T>> {
        let filing =
            move |object: &dyn View| (object as &dyn Any).downcast_ref().into_iter().flat_map(terms_of).collect();
        let index = self.store.add_index(Box::new(filing));
        let store = self.store.clone();
        Box::new(move |term| all_typed(store.find(index, term)))
    }

    /// The objects whose own selector matches `other`.
    pub fn selecting(&self, other: &Meta) -> Vec<Arc<T>> {
        all_typed(self.store.selecting(other))
    }

    /// Calls `listener` for each object that is here, and then after each change. It holds up the watch: be quick.
    pub fn on_change(&self, listener: impl Fn(&Change<T>) + Send + 'static) {
        self.store.on_change(move |Change { old, new }| {
            listener(&Change { old: old.clone().and_then(typed), new: new.clone().and_then(typed) })
        });
    }
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self { store: self.store.clone(), view: PhantomData }
    }
}

fn all_typed<T: Object>(objects: Vec<Arc<dyn View>>) -> Vec<Arc<T>> {
    note_count(&T::KIND, objects.len());
    objects.into_iter().filter_map(typed).collect()
}

fn typed<T: Object>(object: Arc<dyn View>) -> Option<Arc<T>> {
    (object as Arc<dyn Any + Send + Sync>).downcast().ok()
}
