//! The priority levels and flow schemas that every cluster has.

use serde_json::{Value, json};

/// The two of each kind without which requests could go unsorted, or administrators be locked out.
pub const MANDATORY: [&str; 2] = ["exempt", "catch-all"];

/// Name, shares, percent lendable, queues and hand size. With no queues a level refuses at once.
const LEVELS: [(&str, u32, u32, u32, u32); 7] = [
    ("catch-all", 5, 0, 0, 0),
    ("global-default", 20, 50, 128, 6),
    ("leader-election", 10, 0, 16, 4),
    ("node-high", 40, 25, 64, 6),
    ("system", 30, 33, 64, 6),
    ("workload-high", 40, 50, 128, 6),
    ("workload-low", 100, 90, 128, 6),
];

/// Each object with its plural and its name.
pub fn all() -> Vec<(&'static str, &'static str, Value)> {
    let object =
        |spec| json!({"metadata": {"annotations": {"apf.kubernetes.io/autoupdate-spec": "true"}}, "spec": spec});
    let levels = levels().map(|(name, spec)| ("prioritylevelconfigurations", name, object(spec)));
    levels.chain(schemas().map(|(name, spec)| ("flowschemas", name, object(spec)))).collect()
}

pub fn levels() -> impl Iterator<Item = (&'static str, Value)> {
    let limited = LEVELS.map(|(name, shares, lendable, queues, hand)| {
        let response = match queues {
            0 => json!({"type": "Reject"}),
            _ => json!({"type": "Queue", "queuing": {"queues": queues, "handSize": hand, "queueLengthLimit": 50}}),
        };
        let limited =
            json!({"nominalConcurrencyShares": shares, "lendablePercent": lendable, "limitResponse": response});
        (name, json!({"type": "Limited", "limited": limited}))
    });
    let exempt = json!({"type": "Exempt", "exempt": {"nominalConcurrencyShares": 0, "lendablePercent": 0}});
    limited.into_iter().chain([("exempt", exempt)])
}

pub fn schemas() -> impl Iterator<Item = (&'static str, Value)> {
    let group = |name| json!({"kind": "Group", "group": {"name": name}});
    let user = |name| json!({"kind": "User", "user": {"name": name}});
    let everyone = json!([group("system:unauthenticated"), group("system:authenticated")]);
    let (scheduler, controllers) = (user("system:kube-scheduler"), user("system:kube-controller-manager"));
    let add_ons = json!({"kind": "ServiceAccount", "serviceAccount": {"namespace": "kube-system", "name": "*"}});

    let on = |group, resources: &[&str]| json!({"verbs": ["*"], "apiGroups": [group], "resources": resources, "namespaces": ["*"], "clusterScope": true});
    let leases = on("coordination.k8s.io", &["leases"]);
    let anything =
        json!({"resourceRules": [on("*", &["*"])], "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}]});
    let probes =
        json!({"nonResourceRules": [{"verbs": ["get"], "nonResourceURLs": ["/healthz", "/readyz", "/livez"]}]});
    let (elections, heartbeats) =
        (json!({"resourceRules": [leases]}), json!({"resourceRules": [on("", &["nodes", "nodes/status"]), leases]}));

    let (by_user, by_namespace) = (Some("ByUser"), Some("ByNamespace"));
    let table = [
        ("exempt", 1, "exempt", None, json!([group("system:masters")]), &anything),
        ("probes", 2, "exempt", None, everyone.clone(), &probes),
        (
            "system-leader-election",
            100,
            "leader-election",
            by_user,
            json!([controllers, scheduler, add_ons]),
            &elections,
        ),
        ("system-node-high", 400, "node-high", by_user, json!([group("system:nodes")]), &heartbeats),
        ("system-nodes", 500, "system", by_user, json!([group("system:nodes"), user("system:gateway")]), &anything),
        ("kube-controller-manager", 800, "workload-high", by_namespace, json!([controllers]), &anything),
        ("kube-scheduler", 800, "workload-high", by_namespace, json!([scheduler]), &anything),
        ("kube-system-service-accounts", 900, "workload-high", by_namespace, json!([add_ons]), &anything),
        ("service-accounts", 9000, "workload-low", by_user, json!([group("system:serviceaccounts")]), &anything),
        ("global-default", 9900, "global-default", by_user, everyone.clone(), &anything),
        ("catch-all", 10000, "catch-all", by_user, everyone, &anything),
    ];
    let schemas = table.map(|(name, precedence, level, distinguisher, subjects, reach)| {
        let mut spec =
            json!({"matchingPrecedence": precedence, "priorityLevelConfiguration": {"name": level}, "rules": [reach]});
        spec["rules"][0]["subjects"] = subjects;
        distinguisher.inspect(|method| spec["distinguisherMethod"] = json!({"type": method}));
        (name, spec)
    });
    schemas.into_iter()
}
