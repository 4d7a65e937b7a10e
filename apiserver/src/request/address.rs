//! What a path under `/api` or `/apis` says, before anyone asks whether such a kind is served. Authorization and
//! routing both start from here, so they cannot disagree.

use std::borrow::Cow;

use http::Method;
use percent_encoding::percent_decode_str;

use super::Query;

/// A part that the path does not reach is empty.
#[derive(Default)]
pub struct Address<'a> {
    pub group: &'a str,
    pub version: &'a str,
    pub namespace: Cow<'a, str>,
    pub plural: &'a str,
    pub name: Cow<'a, str>,
    pub subresource: &'a str,
    /// Whether the path goes on, as a proxy's may.
    pub has_tail: bool,
    /// Whether it asks for a watch in the old way, as `/api/v1/watch/pods` does.
    pub is_watch: bool,
}

impl<'a> Address<'a> {
    /// `None` for a path that is not under `/api` or `/apis`.
    pub fn parse(path: &'a str) -> Option<Self> {
        let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        let (group, rest) = match segments[..] {
            ["api", ref rest @ ..] => ("", rest),
            ["apis"] => ("", &[][..]),
            ["apis", group, ref rest @ ..] => (group, rest),
            _ => return None,
        };
        let (version, is_watch, rest) = match *rest {
            [] => ("", false, rest),
            [version, "watch", _, ..] => (version, true, &rest[2..]),
            [version, ref rest @ ..] => (version, false, rest),
        };
        let (namespace, rest) = match *rest {
            // These two are parts of a namespace, and not kinds in it.
            ["namespaces", _, "status" | "finalize", ..] if group.is_empty() => ("", rest),
            ["namespaces", namespace, _, ..] => (namespace, &rest[2..]),
            _ => ("", rest),
        };
        let part = |index| rest.get(index).copied().unwrap_or_default();
        let decode = |segment| percent_decode_str(segment).decode_utf8_lossy();
        let (namespace, name, has_tail) = (decode(namespace), decode(part(1)), rest.len() > 3);
        Some(Self { group, version, namespace, plural: part(0), name, subresource: part(2), has_tail, is_watch })
    }

    /// Empty for a method that the API does not have.
    pub fn verb(&self, method: &Method, query: &Query) -> &'static str {
        let is_read = matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS);
        let wants_watch = self.is_watch || query.flag("watch") == Some(true);
        match (method, self.name.is_empty()) {
            _ if is_read && self.subresource.is_empty() && wants_watch => "watch",
            _ if self.is_watch => "",
            (_, true) if is_read => "list",
            (_, false) if is_read => "get",
            (&Method::POST, _) => "create",
            (&Method::PUT, _) => "update",
            (&Method::PATCH, _) => "patch",
            (&Method::DELETE, true) => "deletecollection",
            (&Method::DELETE, false) => "delete",
            _ => "",
        }
    }
}
