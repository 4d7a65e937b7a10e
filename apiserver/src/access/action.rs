//! What a client wants to do, in the terms that roles, flow schemas and audit policies use.

use std::fmt;

use super::User;
use crate::request::Address;
use crate::status::Status;

#[derive(Clone, Copy, Debug, Default)]
pub struct Action<'a> {
    pub verb: &'a str,
    /// Set, in place of all that follows, if the request is not about objects.
    pub path: &'a str,
    pub group: &'a str,
    pub version: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
    /// Empty for the whole cluster.
    pub namespace: &'a str,
    /// Empty for a collection.
    pub name: &'a str,
}

impl<'a> Action<'a> {
    /// A list or a watch of one `selected` name is about that object, and a namespace is inside itself.
    pub fn at(address: &'a Address, verb: &'a str, selected: Option<&'a str>) -> Self {
        let Address { group, version, plural, subresource, .. } = *address;
        let selected = selected.filter(|_| address.name.is_empty() && matches!(verb, "list" | "watch"));
        let namespace = if (group, plural) == ("", "namespaces") { &address.name } else { &address.namespace };
        let name = selected.unwrap_or(&address.name);
        Self { verb, path: "", group, version, resource: plural, subresource, namespace, name }
    }

    /// Whether `pattern` is `*`, or names the resource as in `pods`, `pods/log` or `*/scale`.
    pub fn has_resource(&self, pattern: &str) -> bool {
        match pattern.split_once('/') {
            None => pattern == "*" || (pattern == self.resource && self.subresource.is_empty()),
            Some((resource, part)) => {
                [self.resource, "*"].contains(&resource) && part == self.subresource && !part.is_empty()
            }
        }
    }

    /// Whether `pattern` is the path, or its start and a `*`.
    pub fn has_path(&self, pattern: &str) -> bool {
        !self.path.is_empty()
            && pattern.strip_suffix('*').map_or(pattern == self.path, |start| self.path.starts_with(start))
    }

    /// Whether the connection may stay open for as long as the client likes.
    pub fn is_endless(&self) -> bool {
        self.verb == "watch" || ["attach", "exec", "log", "portforward", "proxy"].contains(&self.subresource)
    }

    pub fn refused_to(&self, user: &User) -> Status {
        Status::forbidden_on(self.group, self.resource, self.name, format!("User {:?} cannot {self}", user.name))
    }
}

impl fmt::Display for Action<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { verb, path, group, resource, subresource, namespace, .. } = self;
        if !path.is_empty() {
            return write!(f, "{verb} path {path:?}");
        }
        let resource = if subresource.is_empty() { resource.to_string() } else { format!("{resource}/{subresource}") };
        write!(f, "{verb} resource {resource:?} in API group {group:?} ")?;
        if namespace.is_empty() {
            f.write_str("at the cluster scope")
        } else {
            write!(f, "in the namespace {namespace:?}")
        }
    }
}

/// Whether `patterns` has `asked` or a `*`.
pub fn covers(patterns: &[String], asked: &str) -> bool {
    patterns.iter().any(|pattern| pattern == "*" || pattern == asked)
}
