//! The kinds that are served now: the built-in ones, and those of the stored definitions.
//! A request works with one snapshot from start to end.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use skiff_store::{Digest, Key, Mirror, Object, Store};

use super::Kind;
use crate::catalogue::openapi::{GroupDocuments, WholeDocuments};
use crate::custom::{DEFINITIONS, Definition, names};
use crate::status::{Result, Status};

pub struct Registry {
    store: Store,
    kinds: Mirror<Kinds>,
}

impl Registry {
    pub(crate) fn new(store: Store) -> Registry {
        Registry { store, kinds: Mirror::new(DEFINITIONS) }
    }

    /// Shows every definition whose write has been answered.
    pub fn snapshot(&self) -> Arc<Kinds> {
        self.kinds.read(&self.store)
    }
}

#[derive(Clone)]
pub struct Kinds {
    groups: BTreeMap<Arc<str>, Arc<Group>>,
    pub(crate) openapi: Arc<WholeDocuments>,
}

#[derive(Clone, Default)]
struct Group {
    /// The place in discovery of a built-in group. kubectl takes the first match for a name.
    rank: Option<usize>,
    builtin: Vec<Arc<Kind>>,
    /// By plural.
    definitions: BTreeMap<String, Arc<Definition>>,
    openapi: Arc<GroupDocuments>,
}

impl Kinds {
    pub fn find(&self, group: &str, version: &str, plural: &str) -> Option<&Arc<Kind>> {
        let group = self.groups.get(group)?;
        let custom = group.definitions.get(plural).into_iter().flat_map(|definition| &definition.kinds);
        group.builtin.iter().chain(custom).find(|kind| kind.plural == plural && kind.version == version)
    }

    pub(crate) fn core(&self, plural: &str) -> Result<Arc<Kind>> {
        self.find("", "v1", plural).cloned().ok_or_else(Status::no_such_path)
    }

    pub fn all(&self) -> impl Iterator<Item = &Kind> {
        self.groups().into_iter().flat_map(|group| self.of_group(group))
    }

    pub fn of_group<'a>(&'a self, group: &str) -> impl Iterator<Item = &'a Kind> + use<'a> {
        self.groups.get(group).into_iter().flat_map(|group| group.kinds())
    }

    pub fn of(&self, group: &str, version: &str) -> impl Iterator<Item = &Kind> {
        self.of_group(group).filter(move |kind| kind.version == version)
    }

    /// The built-in ones first.
    pub fn groups(&self) -> Vec<&str> {
        let mut served: Vec<_> = self.groups.iter().filter(|(_, group)| group.kinds().next().is_some()).collect();
        served.sort_by_key(|(_, group)| group.rank.unwrap_or(usize::MAX));
        served.into_iter().map(|(name, _)| &**name).collect()
    }

    /// The preferred one first.
    pub fn versions(&self, group: &str) -> Vec<&str> {
        let mut versions: Vec<_> = self.of_group(group).map(|kind| kind.version.as_str()).collect();
        versions.sort_by_key(|version| names::rank(version));
        versions.dedup();
        versions
    }

    /// By a name such as `widgets.example.com`.
    pub(crate) fn definition(&self, name: &str) -> Option<&Arc<Definition>> {
        let (plural, group) = name.split_once('.')?;
        self.groups.get(group)?.definitions.get(plural)
    }

    pub(crate) fn definitions_of(&self, group: &str) -> impl Iterator<Item = &Arc<Definition>> {
        self.groups.get(group).into_iter().flat_map(|group| group.definitions.values())
    }

    pub(crate) fn definitions(&self) -> impl Iterator<Item = &Arc<Definition>> {
        self.groups.values().flat_map(|group| group.definitions.values())
    }

    pub(crate) fn is_builtin(&self, collection: &str) -> bool {
        let group = collection.split_once('.').and_then(|(_, group)| self.groups.get(group));
        group.is_some_and(|group| group.builtin.iter().any(|kind| kind.resource() == collection))
    }

    pub(crate) fn documents_of(&self, group: &str) -> Option<&GroupDocuments> {
        self.groups.get(group).map(|group| &*group.openapi)
    }
}

impl Group {
    fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.builtin
            .iter()
            .chain(self.definitions.values().flat_map(|definition| &definition.kinds))
            .map(|kind| &**kind)
    }
}

impl Default for Kinds {
    fn default() -> Kinds {
        static BUILTIN: LazyLock<Vec<Arc<Kind>>> =
            LazyLock::new(|| super::builtin().into_iter().map(Arc::new).collect());
        let mut groups = BTreeMap::<Arc<str>, Arc<Group>>::new();
        for (rank, kind) in BUILTIN.iter().enumerate() {
            let group = Arc::make_mut(groups.entry(kind.group.as_str().into()).or_default());
            group.rank.get_or_insert(rank);
            group.builtin.push(kind.clone());
        }
        Kinds { groups, openapi: Arc::default() }
    }
}

impl Digest for Kinds {
    fn update(&mut self, key: &Key, object: Option<&Object>) {
        let Some((plural, name)) = key.name().split_once('.') else { return };
        let is_builtin = self.is_builtin(key.name());
        let group = Arc::make_mut(self.groups.entry(name.into()).or_default());
        let before = group.definitions.remove(plural);
        if let Some(mut definition) = object.and_then(|object| Definition::read(object, before.as_deref())) {
            definition.kinds.retain(|_| !is_builtin);
            group.definitions.insert(plural.into(), definition.into());
        }
        (group.openapi, self.openapi) = Default::default();
        if group.builtin.is_empty() && group.definitions.is_empty() {
            self.groups.remove(name);
        }
    }
}
