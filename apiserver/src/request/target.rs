//! What a path under `/api` or `/apis` points at.

use std::sync::Arc;

use skiff_store::Key;

use super::Address;
use crate::kinds::{Kind, Kinds, Subresource};
use crate::status::{Result, Status};

pub enum Route<'a> {
    /// `/api`
    CoreVersions,
    /// `/apis`
    Groups,
    /// `/apis/apps`
    Group(&'a str),
    /// `/apis/apps/v1`
    Resources {
        group: &'a str,
        version: &'a str,
    },
    Objects(Target),
}

#[derive(Clone)]
pub struct Target {
    pub kind: Arc<Kind>,
    /// `None` for a kind that has no namespace, and for a list across all of them.
    pub namespace: Option<String>,
    /// `None` for the collection.
    pub name: Option<String>,
    pub subresource: Option<Subresource>,
}

impl<'a> Route<'a> {
    pub fn of(path: &str, address: &Address<'a>, kinds: &Kinds) -> Result<Route<'a>> {
        let Address { group, version, plural, .. } = *address;
        let kind = match (group, version, plural) {
            ("", "", _) if path.contains("apis") => return Ok(Route::Groups),
            ("", "", _) => return Ok(Route::CoreVersions),
            (_, "", _) => return Ok(Route::Group(group)),
            (_, _, "") => return Ok(Route::Resources { group, version }),
            _ => kinds.find(group, version, plural).ok_or_else(Status::no_such_path)?,
        };
        let [namespace, name] = [&address.namespace, &address.name].map(|it| (!it.is_empty()).then(|| it.to_string()));
        let subresource = kind.subresources.iter().copied().find(|known| known.name() == address.subresource);
        let is_in_scope = namespace.is_some() == kind.namespaced || (namespace.is_none() && name.is_none());
        let ends_well = subresource.is_some() != address.subresource.is_empty()
            && (!address.has_tail || subresource == Some(Subresource::Proxy))
            && !(address.is_watch && subresource.is_some());
        let target = Target { kind: kind.clone(), namespace, name, subresource };
        if is_in_scope && ends_well { Ok(Route::Objects(target)) } else { Err(Status::no_such_path()) }
    }
}

impl Target {
    /// Empty for the collection.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    pub fn key(&self, name: &str) -> Key {
        Key::new(&self.kind.collection, self.namespace.as_deref().unwrap_or_default(), name)
    }
}
