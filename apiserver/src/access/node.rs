//! The node authorizer: an agent reads the Secrets, ConfigMaps and claims of its own pods, and no others.
//! What every node may read is the ClusterRole `system:node`. What it may write is narrowed in [`restriction`].

pub mod restriction;

use serde_json::Value;
use skiff_model::ClaimUse;
use skiff_store::{FieldTest, Selection};

use super::{Action, User};
use crate::ApiServer;
use crate::kinds::{items, text};

pub fn allows(server: &ApiServer, user: &User, action: &Action) -> bool {
    let Some(node) = user.node() else { return false };
    let is_read = matches!(action.verb, "get" | "list" | "watch");
    // A create has no name in its path, so the restriction checks that.
    let is_own = action.name == node || action.verb == "create";
    match (action.group, action.resource, action.subresource, action.verb) {
        ("", "secrets" | "configmaps" | "persistentvolumeclaims", "", _) => is_read && is_used_on(server, node, action),
        ("", "serviceaccounts", "token", "create") => is_used_on(server, node, action),
        ("", "nodes", "" | "status", "create" | "update" | "patch") => is_own,
        ("coordination.k8s.io", "leases", "", verb) => {
            is_own && (action.namespace == "kube-node-lease" || verb == "watch" && action.namespace.is_empty())
        }
        ("", "pods", "", "create" | "delete") | ("", "pods", "status", "update" | "patch") => true,
        ("", "persistentvolumes", "", "patch") => true,
        _ => false,
    }
}

fn is_used_on(server: &ApiServer, node: &str, action: &Action) -> bool {
    let here = FieldTest { pointer: "/spec/nodeName".into(), unset: "", value: node.into(), equal: true };
    let namespace = Some(action.namespace.into());
    let selection = Selection { collection: "pods".into(), namespace, fields: vec![here], ..Selection::default() };
    let pods = server.store.list(&selection, None, None).map(|page| page.objects).unwrap_or_default();
    // The newest pod is the likeliest to be the one that asks.
    let mut pods = Vec::from_iter(pods.iter());
    pods.sort_by_key(|pod| std::cmp::Reverse(pod.revision));
    let mut pods = pods.into_iter().filter_map(|pod| serde_json::from_slice::<Value>(&pod.lean_json()).ok());
    pods.any(|pod| {
        references(&pod).iter().any(|(resource, name)| (*resource, &**name) == (action.resource, action.name))
    })
}

/// The objects in its namespace that a pod uses, each as a resource and a name.
fn references(pod: &Value) -> Vec<(&'static str, String)> {
    let spec = &pod["spec"];
    let mut found = vec![("serviceaccounts", &spec["serviceAccountName"])];
    found.extend(items(&spec["imagePullSecrets"]).iter().map(|secret| ("secrets", &secret["name"])));
    for container in ["containers", "initContainers", "ephemeralContainers"].iter().flat_map(|list| items(&spec[list]))
    {
        for source in items(&container["env"]).iter().map(|variable| &variable["valueFrom"]) {
            found.extend([
                ("secrets", &source["secretKeyRef"]["name"]),
                ("configmaps", &source["configMapKeyRef"]["name"]),
            ]);
        }
        for source in items(&container["envFrom"]) {
            found.extend([("secrets", &source["secretRef"]["name"]), ("configmaps", &source["configMapRef"]["name"])]);
        }
    }
    let mut ephemeral = Vec::new();
    for volume in items(&spec["volumes"]) {
        found.extend([("secrets", &volume["secret"]["secretName"]), ("configmaps", &volume["configMap"]["name"])]);
        found.push(("persistentvolumeclaims", &volume["persistentVolumeClaim"]["claimName"]));
        for source in items(&volume["projected"]["sources"]) {
            found.extend([("secrets", &source["secret"]["name"]), ("configmaps", &source["configMap"]["name"])]);
        }
        let claim = |_| ClaimUse::ephemeral_name(text(&pod["metadata"]["name"]), text(&volume["name"]));
        ephemeral.extend(volume.get("ephemeral").map(claim).map(|name| ("persistentvolumeclaims", name)));
    }
    let named = found.into_iter().filter_map(|(resource, name)| Some((resource, name.as_str()?.to_owned())));
    named.chain(ephemeral).filter(|(_, name)| !name.is_empty()).collect()
}
