//! Nobody may grant, by a role or a binding, what they may not do themselves.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::bindings::RoleRef;
use super::{GROUP, Role, Rule, role, roles_of};
use crate::access::{Action, allows};
use crate::kinds::{Context, text};

/// A role with more combinations of verb, group, resource and name is not checked, but refused.
const MOST_GRANTS: usize = 100_000;

/// The error says what would be granted.
pub fn check(context: &Context, object: &Value, old: Option<&Value>) -> Result<(), String> {
    // The garbage collector must be able to edit the metadata of any role.
    let grants_the_same = |old: &Value| ["rules", "aggregationRule", "subjects"].iter().all(|it| old[it] == object[it]);
    let only_collects = |old: &Value| grants_the_same(old) && old["metadata"]["labels"] == object["metadata"]["labels"];
    let Some(user) = context.user.filter(|_| !old.is_some_and(only_collects)) else { return Ok(()) };

    let (namespace, name) = (text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
    let bound = RoleRef::deserialize(&object["roleRef"]).ok().map(|role| role.key(namespace));
    let (verb, scope, name) =
        bound.as_ref().map_or(("escalate", namespace, name), |it| ("bind", it.namespace(), it.name()));
    let resource = if scope.is_empty() { "clusterroles" } else { "roles" };
    if allows(context, user, &Action { verb, group: GROUP, resource, namespace, name, ..Action::default() }) {
        return Ok(());
    }
    let granted = match &bound {
        Some(key) => role(context, key).ok_or_else(|| format!("{resource} {name:?} not found"))?,
        None if [Some(object), old].iter().flatten().any(|role| role.get("aggregationRule").is_some()) => {
            return Err("an aggregationRule needs the right to escalate".into());
        }
        None => Arc::new(Role::deserialize(object).map_err(|error| error.to_string())?),
    };
    let held = roles_of(context, user, namespace);
    let mut grants = granted.rules().iter().flat_map(|rule| each_grant(rule, namespace)).enumerate();
    match grants.find(|(count, action)| *count > MOST_GRANTS || !held.iter().any(|role| role.allows(action))) {
        Some((_, action)) => {
            Err(format!("user {:?} is attempting to grant RBAC permissions not currently held: {action}", user.name))
        }
        None => Ok(()),
    }
}

/// A `*` stays a `*`, which only another `*` allows.
fn each_grant<'a>(rule: &'a Rule, namespace: &'a str) -> impl Iterator<Item = Action<'a>> {
    let names = || rule.resource_names.iter().map(String::as_str).chain(rule.resource_names.is_empty().then_some(""));
    let resources =
        rule.api_groups.iter().flat_map(|group| rule.resources.iter().map(move |resource| (group, resource)));
    let objects = resources.flat_map(move |(group, resource)| {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        names().map(move |name| Action { group, resource, subresource, namespace, name, ..Action::default() })
    });
    let paths = rule.paths.iter().map(|path| Action { path, ..Action::default() });
    objects.chain(paths).flat_map(|action| rule.verbs.iter().map(move |verb| Action { verb, ..action }))
}
