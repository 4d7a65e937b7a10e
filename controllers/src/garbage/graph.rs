//! Who owns whom, read from the caches of all kinds.

use std::fmt;
use std::sync::Arc;

use skiff_control::Store;
use skiff_model::{Key, Kind, Meta, OwnerReference, Reference, View};

pub const ORPHAN: &str = "orphan";
pub const FOREGROUND: &str = "foregroundDeletion";

/// An owner as its dependents name it. It may no longer exist.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct OwnerKey {
    uid: String,
    api_version: String,
    kind: String,
    /// In the namespace of the dependent, which counts only if the kind has namespaces.
    key: Key,
}

impl OwnerKey {
    pub fn of(kind: &Kind, object: &Meta) -> Self {
        Self {
            uid: object.uid.clone(),
            api_version: kind.api_version.to_string(),
            kind: kind.name.to_string(),
            key: object.key(),
        }
    }

    pub fn named_by(dependent: &Meta, owner: &OwnerReference) -> Self {
        let OwnerReference { uid, api_version, kind, name, .. } = owner.clone();
        Self { uid, api_version, kind, key: Key::new(&dependent.namespace, &name) }
    }

    pub fn uid(&self) -> &str {
        &self.uid
    }
}

impl fmt::Display for OwnerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}

pub struct Owner {
    pub reference: Reference,
    pub fate: Fate,
    pub finalizers: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    /// It exists and asks nothing of the collector.
    Stays,
    Gone,
    /// Left when its dependents no longer name it.
    Orphans,
    /// Left when the dependents that block it are gone.
    AwaitsDependents,
}

impl Fate {
    fn of(object: &Meta) -> Self {
        match object.is_deleting() {
            true if object.has_finalizer(ORPHAN) => Self::Orphans,
            true if object.has_finalizer(FOREGROUND) => Self::AwaitsDependents,
            _ => Self::Stays,
        }
    }
}

pub struct Dependent {
    pub reference: Reference,
    pub object: Arc<dyn View>,
    pub blocks_owner: bool,
    /// None for one that cannot be looked up.
    pub other_owners: Vec<Option<Owner>>,
    /// Whether it has dependents, and none of them waits already: in a cycle, they would wait for each other.
    pub can_await_its_own: bool,
}

impl Dependent {
    /// Whether another owner still wants it, as far as we can tell.
    pub fn is_kept(&self) -> bool {
        self.other_owners
            .iter()
            .any(|owner| owner.as_ref().is_none_or(|it| matches!(it.fate, Fate::Stays | Fate::Orphans)))
    }
}

pub struct Graph(pub Vec<Arc<Store>>);

impl Graph {
    /// None if the kind is not served, or if a cluster-wide object names a kind that has namespaces.
    pub fn owner(&self, OwnerKey { uid, api_version, kind, key }: &OwnerKey) -> Option<Owner> {
        let store = self.0.iter().find(|store| store.kind().is(api_version, kind))?;
        let kind = store.kind().clone();
        let key = match kind.namespaced {
            true if key.namespace.is_empty() => return None,
            true => key.clone(),
            false => Key::cluster_wide(&key.name),
        };
        Some(match store.get(&key).as_deref().map(View::meta).filter(|meta| meta.uid == *uid) {
            Some(meta) => Owner {
                reference: Reference::new(kind, meta),
                fate: Fate::of(meta),
                finalizers: meta.finalizers.clone(),
            },
            None => Owner {
                reference: Reference { uid: uid.clone(), ..Reference::named(kind, key) },
                fate: Fate::Gone,
                finalizers: Vec::new(),
            },
        })
    }

    pub fn dependents(&self, Owner { reference: owner, .. }: &Owner) -> Vec<Dependent> {
        let mut dependents = Vec::new();
        for (kind, object) in self.owned_by(&owner.uid) {
            let meta = object.meta();
            // The name counts too, so that one mistaken reference cannot make a live owner look gone to the others.
            let is_this = |named: &&OwnerReference| {
                named.uid == owner.uid
                    && *named.name == *owner.key.name
                    && owner.kind.is(&named.api_version, &named.kind)
            };
            let is_in_reach = !owner.kind.namespaced || *owner.key.namespace == *meta.namespace;
            let Some(named) = meta.owner_references.iter().find(is_this).filter(|_| is_in_reach) else { continue };
            let others = meta.owners_without(&owner.uid).into_iter();
            let its_own = self.owned_by(&meta.uid);
            dependents.push(Dependent {
                reference: Reference::new(kind.clone(), meta),
                blocks_owner: named.block_owner_deletion == Some(true),
                other_owners: others.map(|other| self.owner(&OwnerKey::named_by(meta, other))).collect(),
                can_await_its_own: !its_own.is_empty()
                    && its_own.iter().all(|(_, it)| Fate::of(it.meta()) != Fate::AwaitsDependents),
                object: object.clone(),
            });
        }
        dependents
    }

    pub fn owned_by(&self, uid: &str) -> Vec<(&Kind, Arc<dyn View>)> {
        self.0.iter().flat_map(|store| store.owned_by(uid).into_iter().map(|object| (store.kind(), object))).collect()
    }
}
