//! Role-based access: a client may do what the roles that are bound to it allow, and nothing else.

mod bindings;
pub mod escalation;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skiff_store::{Decoded, Key, Mirror};

use self::bindings::{Binding, Bindings};
use super::action::covers;
use super::{Action, User};
use crate::ApiServer;

pub const GROUP: &str = "rbac.authorization.k8s.io";
const ROLES: &str = "roles.rbac.authorization.k8s.io";
const CLUSTER_ROLES: &str = "clusterroles.rbac.authorization.k8s.io";

pub struct Rbac {
    cluster_bindings: Mirror<Bindings>,
    bindings: Mirror<Bindings>,
    cluster_roles: Mirror<Decoded<Role>>,
    roles: Mirror<Decoded<Role>>,
}

impl Default for Rbac {
    fn default() -> Self {
        Self {
            cluster_bindings: Mirror::new("clusterrolebindings.rbac.authorization.k8s.io"),
            bindings: Mirror::new("rolebindings.rbac.authorization.k8s.io"),
            cluster_roles: Mirror::new(CLUSTER_ROLES),
            roles: Mirror::new(ROLES),
        }
    }
}

/// A binding by which `user` may do `action`.
pub fn grant(server: &ApiServer, user: &User, action: &Action) -> Option<Arc<Binding>> {
    find(server, user, action.namespace, |binding, role| role.allows(action).then(|| binding.clone()))
}

/// The roles that `user` has in `namespace`, or with an empty one in the whole cluster.
pub fn roles_of(server: &ApiServer, user: &User, namespace: &str) -> Vec<Arc<Role>> {
    let mut roles = Vec::new();
    find(server, user, namespace, |_, role| {
        roles.push(role.clone());
        None::<()>
    });
    roles
}

fn find<T>(
    server: &ApiServer,
    user: &User,
    namespace: &str,
    mut visit: impl FnMut(&Arc<Binding>, &Arc<Role>) -> Option<T>,
) -> Option<T> {
    let mut search = |bindings: &Mirror<Bindings>, scope| {
        bindings.read(&server.store).of(user, scope).find_map(|binding| visit(binding, &role(server, &binding.role)?))
    };
    search(&server.rbac.cluster_bindings, "").or_else(|| search(&server.rbac.bindings, namespace))
}

fn role(server: &ApiServer, key: &Key) -> Option<Arc<Role>> {
    let roles = if key.collection() == ROLES { &server.rbac.roles } else { &server.rbac.cluster_roles };
    roles.read(&server.store).get(key).cloned()
}

#[derive(Deserialize)]
pub struct Role {
    rules: Option<Vec<Rule>>,
}

impl Role {
    pub fn rules(&self) -> &[Rule] {
        self.rules.as_deref().unwrap_or_default()
    }

    pub fn allows(&self, action: &Action) -> bool {
        self.rules().iter().any(|rule| rule.allows(action))
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    verbs: Vec<String>,
    api_groups: Vec<String>,
    resources: Vec<String>,
    resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs")]
    pub paths: Vec<String>,
}

impl Rule {
    fn allows(&self, action: &Action) -> bool {
        let is_object_covered = || {
            covers(&self.api_groups, action.group)
                && self.resources.iter().any(|pattern| action.has_resource(pattern))
                && (self.resource_names.is_empty() || self.resource_names.iter().any(|name| name == action.name))
        };
        covers(&self.verbs, action.verb)
            && if action.path.is_empty() {
                is_object_covered()
            } else {
                self.paths.iter().any(|it| action.has_path(it))
            }
    }
}
