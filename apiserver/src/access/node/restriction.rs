//! Node restriction: an agent writes only about its own node, and nothing by which it could draw others' pods to it.

use serde_json::Value;
use skiff_model::storage::HOME;

use super::references;
use crate::access::User;
use crate::kinds::{Context, MIRROR_ANNOTATION, Subresource, items, text};

/// Under `kubernetes.io` and `k8s.io`, a node may give itself only these labels, and those that end so.
const OWN_LABELS: [&str; 9] = [
    "kubernetes.io/arch",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/os",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
    "node-role.kubernetes.io/simulated",
];
const OWN_DOMAINS: [&str; 2] = ["node.kubernetes.io", "kubelet.kubernetes.io"];

/// `new` is `None` for a delete, and the request's body for a subresource that has one of its own.
pub fn check(context: &Context, collection: &str, new: Option<&Value>, old: Option<&Value>) -> Result<(), String> {
    let Some((node, object)) = context.user.and_then(User::node).zip(old.or(new)) else { return Ok(()) };
    let keeps = |pointer| old.zip(new).is_none_or(|(old, new)| old.pointer(pointer) == new.pointer(pointer));
    let is_named_so = object["metadata"]["name"] == node;
    let rules = match collection {
        "nodes" => vec![
            (is_named_so, "modify another node"),
            (keeps("/spec/taints"), "modify taints"),
            (keeps("/metadata/ownerReferences"), "modify ownerReferences"),
            (new.is_none_or(|new| changes_only_own_labels(new, old)), "modify labels that are kept for administrators"),
        ],
        "leases.coordination.k8s.io" => vec![(is_named_so, "use a lease that is not its own")],
        "pods" => vec![
            (object["spec"]["nodeName"] == node, "touch a pod that is not bound to it"),
            (keeps("/metadata/labels") && keeps("/metadata/ownerReferences"), "change a pod's labels or owners"),
            (
                old.is_some() || is_plain_mirror(object, node),
                "create a pod other than a mirror that refers to no object",
            ),
        ],
        "persistentvolumes" => vec![(
            object["metadata"]["labels"][HOME] == node
                && ["/spec", "/metadata/labels", "/metadata/annotations"].into_iter().all(keeps),
            "change more of a volume than the finalizers of its own",
        )],
        "serviceaccounts" if context.subresource == Some(Subresource::Token) => {
            let bound = &object["spec"]["boundObjectRef"];
            let pod = context.look_up("pods", text(&object["metadata"]["namespace"]), text(&bound["name"]));
            let is_own = bound["kind"] == "Pod" && pod.is_some_and(|pod| pod["spec"]["nodeName"] == node);
            vec![(is_own, "request a token that is not bound to one of its pods")]
        }
        _ => Vec::new(),
    };
    rules
        .into_iter()
        .find(|(holds, _)| !holds)
        .map_or(Ok(()), |(_, deed)| Err(format!("node {node:?} is not allowed to {deed}")))
}

fn is_plain_mirror(pod: &Value, node: &str) -> bool {
    let is_the_node = |owner: &Value| owner["kind"] == "Node" && owner["name"] == node;
    pod["metadata"]["annotations"].get(MIRROR_ANNOTATION).is_some()
        && items(&pod["metadata"]["ownerReferences"]).iter().all(is_the_node)
        && references(pod).is_empty()
}

fn changes_only_own_labels(new: &Value, old: Option<&Value>) -> bool {
    let [new, old] = [new, old.unwrap_or(&Value::Null)].map(|node| &node["metadata"]["labels"]);
    let keys = [new, old].into_iter().filter_map(Value::as_object).flat_map(|labels| labels.keys());
    keys.filter(|key| new[key] != old[key]).all(|key| {
        let domain = key.split_once('/').map_or("", |(domain, _)| domain);
        let is_under =
            |parent: &&str| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
        !["kubernetes.io", "k8s.io"].iter().any(is_under)
            || OWN_DOMAINS.iter().any(is_under)
            || OWN_LABELS.contains(&&**key)
    })
}
