//! The step *impersonate*: a client may act as another user, if it may `impersonate` each part of that identity.

use http::HeaderMap;
use percent_encoding::percent_decode_str;

use super::{Action, User, authorize};
use crate::ApiServer;
use crate::status::{Result, Status};

const GROUP: &str = "authentication.k8s.io";

/// `None` if the client acts as itself.
pub fn assume(server: &ApiServer, user: &User, headers: &HeaderMap) -> Result<Option<User>> {
    let mut assumed = None;
    for (header, value) in headers {
        let Some(part) = header.as_str().strip_prefix("impersonate-") else { continue };
        let (assumed, value) =
            (assumed.get_or_insert_with(User::default), String::from_utf8_lossy(value.as_bytes()).into());
        match part {
            "user" => assumed.name = value,
            "uid" => assumed.uid = value,
            "group" => assumed.groups.push(value),
            _ if let Some(key) = part.strip_prefix("extra-") => {
                assumed.extra.entry(percent_decode_str(key).decode_utf8_lossy().into()).or_default().push(value);
            }
            _ => return Err(Status::bad_request(format!("unknown header {header}"))),
        }
    }
    let Some(mut assumed) = assumed else { return Ok(None) };
    if assumed.name.is_empty() {
        return Err(Status::bad_request("impersonating a group, a UID or an extra needs a user to impersonate"));
    }
    rights_to_be(&assumed).try_for_each(|action| authorize(server, user, &action))?;

    if let Some((namespace, _)) = assumed.account().filter(|_| assumed.groups.is_empty()) {
        assumed.groups = User::account_groups(namespace);
    }
    let standing = if assumed.name == "system:anonymous" { "system:unauthenticated" } else { User::AUTHENTICATED };
    if !assumed.is_in(standing) && !assumed.is_in("system:unauthenticated") {
        assumed.groups.push(standing.into());
    }
    Ok(Some(assumed))
}

fn rights_to_be<'a>(user: &'a User) -> impl Iterator<Item = Action<'a>> {
    let right =
        |group, resource, name: &'a str| Action { verb: "impersonate", group, resource, name, ..Action::default() };
    let name = match user.account() {
        Some((namespace, name)) => Action { namespace, ..right("", "serviceaccounts", name) },
        None => right("", "users", &user.name),
    };
    let uid = (!user.uid.is_empty()).then(|| right(GROUP, "uids", &user.uid));
    let groups = user.groups.iter().map(move |group| right("", "groups", group));
    let extras = user.extra.iter().flat_map(move |(key, values)| {
        values.iter().map(move |value| Action { subresource: key, ..right(GROUP, "userextras", value) })
    });
    [name].into_iter().chain(uid).chain(groups).chain(extras)
}
