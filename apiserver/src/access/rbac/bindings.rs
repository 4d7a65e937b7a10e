//! Role bindings, filed by whom they are for, so that a request looks only at its own.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use skiff_store::{Digest, Key, Object};

use super::{CLUSTER_ROLES, ROLES};
use crate::access::User;

#[derive(Clone, Default)]
pub struct Bindings {
    all: BTreeMap<Key, Arc<Binding>>,
    /// By a term for each subject.
    filed: BTreeMap<String, BTreeMap<Key, Arc<Binding>>>,
}

pub struct Binding {
    key: Key,
    pub role: Key,
    terms: Vec<String>,
}

impl Bindings {
    pub fn of(&self, user: &User, scope: &str) -> impl Iterator<Item = &Arc<Binding>> {
        let subjects = [("User", &user.name)].into_iter().chain(user.groups.iter().map(|group| ("Group", group)));
        subjects.filter_map(move |(kind, name)| self.filed.get(&term(scope, kind, name))).flat_map(BTreeMap::values)
    }
}

impl Digest for Bindings {
    fn update(&mut self, key: &Key, object: Option<&Object>) {
        for term in self.all.remove(key).iter().flat_map(|old| &old.terms) {
            if self.filed.get_mut(term).is_some_and(|filed| filed.remove(key).is_some() && filed.is_empty()) {
                self.filed.remove(term);
            }
        }
        let Some(Ok(Written { subjects, role_ref })) = object.map(Object::decode) else {
            return;
        };
        let scope = key.namespace();
        let term = |Subject { kind, name, namespace }| match kind.as_str() {
            "ServiceAccount" => term(scope, "User", &User::account_name(namespace.as_deref().unwrap_or(scope), &name)),
            kind => term(scope, kind, &name),
        };
        let terms = subjects.into_iter().map(term).collect();
        let binding = Arc::new(Binding { key: key.clone(), role: role_ref.key(scope), terms });
        for term in &binding.terms {
            self.filed.entry(term.clone()).or_default().insert(key.clone(), binding.clone());
        }
        self.all.insert(key.clone(), binding);
    }
}

fn term(scope: &str, kind: &str, name: &str) -> String {
    [scope, kind, name].join("/")
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let reach = |key: &Key| if key.namespace().is_empty() { "Cluster" } else { "" };
        let (binding, role) = (&self.key, &self.role);
        write!(f, "{}RoleBinding {:?} of {}Role {:?}", reach(binding), binding.name(), reach(role), role.name())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    #[serde(default)]
    subjects: Vec<Subject>,
    role_ref: RoleRef,
}

#[derive(Deserialize)]
struct Subject {
    kind: String,
    name: String,
    namespace: Option<String>,
}

#[derive(Deserialize)]
pub struct RoleRef {
    kind: String,
    name: String,
}

impl RoleRef {
    pub fn key(&self, scope: &str) -> Key {
        if self.kind == "Role" { Key::new(ROLES, scope, &self.name) } else { Key::new(CLUSTER_ROLES, "", &self.name) }
    }
}
