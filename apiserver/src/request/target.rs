//! What a path under `/api` or `/apis` points at.

use std::sync::Arc;

use skiff_store::Key;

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
    pub fn parse(path: &'a str, kinds: &Kinds) -> Result<Route<'a>> {
        let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        let (group, version, rest) = match segments[..] {
            ["api"] => return Ok(Route::CoreVersions),
            ["apis"] => return Ok(Route::Groups),
            ["apis", group] => return Ok(Route::Group(group)),
            ["api", version, ref rest @ ..] => ("", version, rest),
            ["apis", group, version, ref rest @ ..] => (group, version, rest),
            _ => return Err(Status::no_such_path()),
        };
        let find = |plural| kinds.find(group, version, plural);
        let (namespace, kind, rest) = match rest {
            [] => return Ok(Route::Resources { group, version }),
            // Not every path under `namespaces/NAME` is in a namespace: `status` is a part of one.
            ["namespaces", namespace, plural, rest @ ..] if let Some(kind) = find(plural) => {
                (Some(*namespace), kind, rest)
            }
            [plural, rest @ ..] => (None, find(plural).ok_or_else(Status::no_such_path)?, rest),
        };
        let subresource = |name| kind.subresources.iter().copied().find(|known| known.name() == name);
        let (name, subresource) = match *rest {
            [] if namespace.is_none() => (None, None),
            _ if namespace.is_some() != kind.namespaced => return Err(Status::no_such_path()),
            [] => (None, None),
            [name] => (Some(name), None),
            [name, "proxy", ..] if let Some(proxy) = subresource("proxy") => (Some(name), Some(proxy)),
            [name, part] if let Some(part) = subresource(part) => (Some(name), Some(part)),
            _ => return Err(Status::no_such_path()),
        };
        let decode = |segment| percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into_owned();
        Ok(Route::Objects(Target {
            kind: kind.clone(),
            namespace: namespace.map(decode),
            name: name.map(decode),
            subresource,
        }))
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
