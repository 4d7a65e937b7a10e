//! The step *authorize*: a client may do what the roles that are bound to it allow, and nothing else.

use std::fmt;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use skiff_pki::Identity;
use skiff_store::{Key, Selection};

use super::tokens::account_name;
use crate::ApiServer;

pub const GROUP: &str = "rbac.authorization.k8s.io";
/// A role with more combinations of verb, group, resource and name is not checked for escalation, but refused.
const MOST_GRANTS: usize = 100_000;

#[derive(Clone, Copy)]
pub struct Action<'a> {
    pub verb: &'a str,
    pub group: &'a str,
    /// As in `pods` or `pods/log`.
    pub resource: &'a str,
    /// Empty for the whole cluster.
    pub namespace: &'a str,
    /// Empty for a collection.
    pub name: &'a str,
}

/// Administrators, and the cluster's own components.
pub fn may_do_anything(who: &Identity) -> bool {
    who.groups.iter().any(|group| group == "system:masters" || group == "system:nodes")
        || [Identity::apiserver(), Identity::scheduler(), Identity::controller_manager(), Identity::gateway()]
            .contains(who)
}

pub fn allows(server: &ApiServer, who: &Identity, action: Action) -> bool {
    may_do_anything(who) || rules_of(server, who, action.namespace).iter().any(|rule| rule.allows(action))
}

/// Nobody may grant, by a role or a binding, what they may not do themselves. The error says what that is.
pub fn check_grant(server: &ApiServer, who: &Identity, plural: &str, object: &Value) -> Result<(), String> {
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    let held = rules_of(server, who, namespace);
    let holds = |action| held.iter().any(|rule| rule.allows(action));
    let role = RoleRef::deserialize(&object["roleRef"]).ok();
    let (verb, resource, name) = match &role {
        Some(role) => ("bind", role.plural(), role.name.as_str()),
        None => ("escalate", plural, object["metadata"]["name"].as_str().unwrap_or_default()),
    };
    if holds(Action { verb, group: GROUP, resource, namespace, name }) {
        return Ok(());
    }
    let granted = match &role {
        Some(role) => {
            role.rules(server, namespace).ok_or_else(|| format!("{} {:?} not found", role.plural(), role.name))?
        }
        None if object.get("aggregationRule").is_some() => {
            return Err("an aggregationRule needs the right to escalate".into());
        }
        None => Role::deserialize(object).map_err(|error| error.to_string())?.rules.unwrap_or_default(),
    };
    let refuse = |what: String| {
        Err(format!("user {:?} is attempting to grant RBAC permissions not currently held: {what}", who.name))
    };
    if granted.iter().any(|rule| !rule.paths.is_empty()) {
        return refuse("nonResourceURLs".into());
    }
    match granted
        .iter()
        .flat_map(|rule| rule.grants(namespace))
        .enumerate()
        .find(|&(count, action)| count > MOST_GRANTS || !holds(action))
    {
        Some((_, action)) => refuse(action.to_string()),
        None => Ok(()),
    }
}

fn rules_of(server: &ApiServer, who: &Identity, namespace: &str) -> Vec<Rule> {
    let everywhere = all::<Binding>(server, "clusterrolebindings", "").into_iter().map(|binding| (binding, ""));
    let here = all::<Binding>(server, "rolebindings", namespace).into_iter().map(|binding| (binding, namespace));
    let own =
        everywhere.chain(here).filter(|(binding, scope)| binding.subjects.iter().any(|subject| subject.is(who, scope)));
    own.filter_map(|(binding, scope)| binding.role_ref.rules(server, scope)).flatten().collect()
}

fn all<T: DeserializeOwned>(server: &ApiServer, plural: &str, namespace: &str) -> Vec<T> {
    let selection = Selection {
        collection: format!("{plural}.{GROUP}"),
        namespace: Some(namespace.into()),
        ..Selection::default()
    };
    let objects = server.store.list(&selection, None, None).map(|page| page.objects).unwrap_or_default();
    objects.iter().filter_map(|object| serde_json::from_slice(&object.json).ok()).collect()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Binding {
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

impl Subject {
    fn is(&self, who: &Identity, scope: &str) -> bool {
        match self.kind.as_str() {
            "User" => who.name == self.name,
            "Group" => self.name == "system:authenticated" || who.groups.contains(&self.name),
            _ => who.name == account_name(self.namespace.as_deref().unwrap_or(scope), &self.name),
        }
    }
}

#[derive(Deserialize)]
struct RoleRef {
    kind: String,
    name: String,
}

impl RoleRef {
    fn plural(&self) -> &'static str {
        if self.kind == "Role" { "roles" } else { "clusterroles" }
    }

    fn rules(&self, server: &ApiServer, scope: &str) -> Option<Vec<Rule>> {
        let key =
            Key::new(&format!("{}.{GROUP}", self.plural()), if self.kind == "Role" { scope } else { "" }, &self.name);
        Some(serde_json::from_slice::<Role>(&server.store.get(&key)?.json).ok()?.rules.unwrap_or_default())
    }
}

#[derive(Deserialize)]
struct Role {
    rules: Option<Vec<Rule>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    verbs: Vec<String>,
    api_groups: Vec<String>,
    resources: Vec<String>,
    resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs")]
    paths: Vec<String>,
}

impl Rule {
    fn allows(&self, action: Action) -> bool {
        let covers = |list: &[String], asked| list.iter().any(|own| own == "*" || own == asked);
        let any_parent = action.resource.split_once('/').map(|(_, part)| format!("*/{part}"));
        covers(&self.verbs, action.verb)
            && covers(&self.api_groups, action.group)
            && (covers(&self.resources, action.resource) || any_parent.is_some_and(|any| self.resources.contains(&any)))
            && (self.resource_names.is_empty() || self.resource_names.iter().any(|name| name == action.name))
    }

    /// A `*` stays a `*`, which only another `*` allows.
    fn grants<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = Action<'a>> {
        let names =
            || self.resource_names.iter().map(String::as_str).chain(self.resource_names.is_empty().then_some(""));
        let targets =
            self.api_groups.iter().flat_map(|group| self.resources.iter().map(move |resource| (group, resource)));
        targets.flat_map(move |(group, resource)| {
            self.verbs
                .iter()
                .flat_map(move |verb| names().map(move |name| Action { verb, group, resource, namespace, name }))
        })
    }
}

impl fmt::Display for Action<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} resource {:?} in API group {:?} ", self.verb, self.resource, self.group)?;
        if self.namespace.is_empty() {
            f.write_str("at the cluster scope")
        } else {
            write!(f, "in the namespace {:?}", self.namespace)
        }
    }
}
