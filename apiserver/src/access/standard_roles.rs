//! The roles and bindings that every cluster has, from the table in `standard_roles.txt`.

use serde_json::{Value, json};

use super::rbac::GROUP;

/// Each gathers the rules of the roles that are labelled for it, the one before it among them.
const LADDER: [&str; 3] = ["view", "edit", "admin"];

/// Each object with its plural and its name.
pub fn all() -> Vec<(&'static str, &'static str, Value)> {
    let label = |rung: &str| json!({format!("{GROUP}/aggregate-to-{rung}"): "true"});
    let mut objects = Vec::new();
    for (rank, name) in LADDER.into_iter().enumerate() {
        let mut role = json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": label(name)}]}});
        LADDER.get(rank + 1).inspect(|next| role["metadata"]["labels"] = label(next));
        objects.push(("clusterroles", name, role));
    }
    let lines: Vec<_> =
        include_str!("standard_roles.txt").lines().filter(|it| !it.is_empty() && !it.starts_with('#')).collect();
    for entry in lines.chunk_by(|_, next| next.starts_with(' ')) {
        let (name, subjects) = entry[0].split_once(" to ").unwrap_or((entry[0], ""));
        let mut role = json!({"rules": entry[1..].iter().map(|line| rule(line)).collect::<Value>()});
        name.strip_prefix("system:aggregate-to-").inspect(|rung| role["metadata"]["labels"] = label(rung));
        objects.push(("clusterroles", name, role));
        if !subjects.is_empty() {
            let subjects: Value = subjects.split(' ').map(subject).collect();
            let binding =
                json!({"roleRef": {"apiGroup": GROUP, "kind": "ClusterRole", "name": name}, "subjects": subjects});
            objects.push(("clusterrolebindings", name, binding));
        }
    }
    for (_, _, object) in &mut objects {
        object["metadata"]["labels"]["kubernetes.io/bootstrapping"] = "rbac-defaults".into();
        object["metadata"]["annotations"]["rbac.authorization.kubernetes.io/autoupdate"] = "true".into();
    }
    objects
}

fn rule(line: &str) -> Value {
    let spell_out = |word| match word {
        "read" => vec!["get", "list", "watch"],
        "write" => vec!["create", "delete", "deletecollection", "patch", "update"],
        "core" => vec![""],
        word => vec![word],
    };
    let cell =
        |index| Vec::from_iter(line.split('|').nth(index).unwrap_or_default().split_whitespace().flat_map(spell_out));
    match cell(1)[..] {
        [] => json!({"verbs": cell(0), "nonResourceURLs": cell(2)}),
        _ => json!({"verbs": cell(0), "apiGroups": cell(1), "resources": cell(2), "resourceNames": cell(3)}),
    }
}

fn subject(word: &str) -> Value {
    let (kind, name) = word.strip_prefix('+').map_or(("User", word), |group| ("Group", group));
    json!({"apiGroup": GROUP, "kind": kind, "name": name})
}
