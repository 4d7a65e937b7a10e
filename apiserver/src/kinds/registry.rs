//! The kinds that are served now. A request works with one snapshot from start to end.

use std::sync::Arc;

use parking_lot::RwLock;

use super::Kind;
use crate::catalogue::openapi::Documents;
use crate::status::{Result, Status};

pub struct Registry(RwLock<Arc<Kinds>>);

impl Registry {
    pub(crate) fn builtin() -> Registry {
        Registry(RwLock::new(Kinds::new(super::builtin().into_iter().map(Arc::new))))
    }

    pub fn snapshot(&self) -> Arc<Kinds> {
        self.0.read().clone()
    }

    /// Serves `kind` from the next request on, in place of any with its group, version and plural.
    pub fn register(&self, kind: Kind) {
        let (mut kinds, kind) = (self.0.write(), Arc::new(kind));
        *kinds = Kinds::new(kinds.without(&kind.group, &kind.version, &kind.plural).chain([kind.clone()]));
    }

    /// Stops serving a kind. Its objects stay in the store.
    pub fn unregister(&self, group: &str, version: &str, plural: &str) {
        let mut kinds = self.0.write();
        *kinds = Kinds::new(kinds.without(group, version, plural));
    }
}

pub struct Kinds {
    /// In the order of discovery, in which kubectl takes the first match for a name.
    all: Vec<Arc<Kind>>,
    pub(crate) openapi: Documents,
}

impl Kinds {
    pub fn find(&self, group: &str, version: &str, plural: &str) -> Option<&Arc<Kind>> {
        self.all.iter().find(|kind| is_named(kind, group, version, plural))
    }

    pub(crate) fn core(&self, plural: &str) -> Result<Arc<Kind>> {
        self.find("", "v1", plural).cloned().ok_or_else(Status::no_such_path)
    }

    pub fn all(&self) -> impl Iterator<Item = &Kind> {
        self.all.iter().map(|kind| &**kind)
    }

    pub fn of(&self, group: &str, version: &str) -> impl Iterator<Item = &Kind> {
        self.all().filter(move |kind| kind.group == group && kind.version == version)
    }

    pub fn groups(&self) -> Vec<&str> {
        distinct(self.all().map(|kind| kind.group.as_str()))
    }

    pub fn versions(&self, group: &str) -> Vec<&str> {
        distinct(self.all().filter(|kind| kind.group == group).map(|kind| kind.version.as_str()))
    }

    fn new(all: impl Iterator<Item = Arc<Kind>>) -> Arc<Kinds> {
        Arc::new(Kinds { all: all.collect(), openapi: Documents::default() })
    }

    fn without(&self, group: &str, version: &str, plural: &str) -> impl Iterator<Item = Arc<Kind>> {
        self.all.iter().filter(move |kind| !is_named(kind, group, version, plural)).cloned()
    }
}

fn is_named(kind: &Kind, group: &str, version: &str, plural: &str) -> bool {
    kind.plural == plural && kind.group == group && kind.version == version
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::BTreeSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}
