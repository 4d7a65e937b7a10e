//! The ClusterRoles that manifests bind to by name: `view`, `edit`, `admin` and `cluster-admin`.

use serde_json::{Value, json};

const READ: &str = "get list watch";
const WRITE: &str = "create delete deletecollection patch update";

/// The least of the three roles that has a right, its verbs, its API group and its resources.
const RIGHTS: &[(&str, &str, &str, &str)] = &[
    (
        "view",
        READ,
        "",
        "configmaps endpoints events namespaces namespaces/status pods pods/log pods/status serviceaccounts services services/status",
    ),
    (
        "view",
        READ,
        "apps",
        "controllerrevisions daemonsets daemonsets/status deployments deployments/scale deployments/status",
    ),
    ("view", READ, "apps", "replicasets replicasets/scale replicasets/status"),
    ("view", READ, "", "replicationcontrollers replicationcontrollers/scale replicationcontrollers/status"),
    ("view", READ, "", "persistentvolumeclaims persistentvolumeclaims/status"),
    ("view", READ, "apps", "statefulsets statefulsets/scale statefulsets/status"),
    ("view", READ, "autoscaling", "horizontalpodautoscalers horizontalpodautoscalers/status"),
    ("view", READ, "policy", "poddisruptionbudgets poddisruptionbudgets/status"),
    ("view", READ, "batch", "cronjobs cronjobs/status jobs jobs/status"),
    ("view", READ, "discovery.k8s.io", "endpointslices"),
    ("view", READ, "networking.k8s.io", "ingresses ingresses/status networkpolicies"),
    ("view", READ, "metrics.k8s.io", "pods"),
    ("edit", READ, "", "pods/attach pods/exec pods/portforward pods/proxy secrets"),
    (
        "edit",
        WRITE,
        "",
        "configmaps events pods pods/attach pods/exec pods/portforward pods/proxy secrets serviceaccounts services",
    ),
    ("edit", "create", "", "serviceaccounts/token"),
    ("edit", WRITE, "apps", "daemonsets deployments deployments/scale replicasets replicasets/scale"),
    ("edit", WRITE, "", "replicationcontrollers replicationcontrollers/scale"),
    ("edit", "create", "", "pods/eviction"),
    ("edit", WRITE, "", "persistentvolumeclaims"),
    ("edit", WRITE, "apps", "statefulsets statefulsets/scale"),
    ("edit", WRITE, "autoscaling", "horizontalpodautoscalers"),
    ("edit", WRITE, "policy", "poddisruptionbudgets"),
    ("edit", WRITE, "batch", "cronjobs jobs"),
    ("edit", WRITE, "networking.k8s.io", "ingresses networkpolicies"),
    ("edit", READ, "", "services/proxy"),
    ("edit", WRITE, "", "services/proxy"),
    ("edit", READ, "coordination.k8s.io", "leases"),
    ("edit", WRITE, "coordination.k8s.io", "leases"),
    ("admin", READ, super::rbac::GROUP, "rolebindings roles"),
    ("admin", WRITE, super::rbac::GROUP, "rolebindings roles"),
];

/// Each name with its rules.
pub fn all() -> Vec<(&'static str, Value)> {
    let words = |text: &'static str| text.split(' ').collect::<Value>();
    let ladder = ["view", "edit", "admin"];
    let role = |rank: usize| {
        let rights = RIGHTS.iter().filter(|(least, ..)| ladder[..=rank].contains(least));
        let rules = rights.map(|(_, verbs, group, resources)| json!({"verbs": words(verbs), "apiGroups": [group], "resources": words(resources)}));
        (ladder[rank], rules.collect())
    };
    let everything =
        json!([{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}, {"verbs": ["*"], "nonResourceURLs": ["*"]}]);
    (0..ladder.len()).map(role).chain([("cluster-admin", everything)]).collect()
}
