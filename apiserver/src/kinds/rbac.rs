//! Role, ClusterRole and their bindings.

use serde_json::Value;

use super::json::{fill, items, items_mut, text};
use super::{Check, Column, Kind, Rules};
use crate::access::rbac::GROUP;
use crate::access::rbac::escalation::check as permit;
use crate::validation::{label_selector, path_segment};

pub fn kinds() -> [Kind; 4] {
    [
        Kind { namespaced: false, ..binding("ClusterRoleBinding", "clusterrolebindings") },
        Kind { namespaced: false, ..role("ClusterRole", "clusterroles") },
        binding("RoleBinding", "rolebindings"),
        role("Role", "roles"),
    ]
}

fn role(name: &str, plural: &str) -> Kind {
    Kind {
        columns: vec![Column::name(), Column::field("Created At", "/metadata/creationTimestamp", "")],
        rules: Rules { name: path_segment, validate: validate_role, permit, put_creates: true, ..Rules::PLAIN },
        ..Kind::builtin(GROUP, name, plural)
    }
}

fn validate_role(role: &Check, _: Option<&Value>) {
    let aggregation = role.at("aggregationRule");
    if aggregation.is_set() {
        for selector in
            aggregation.at("clusterRoleSelectors").required().items().filter(|it| !it.passes(label_selector))
        {
            selector.invalid("invalid label selector");
        }
    }
    for rule in role.at("rules").items() {
        rule.at("verbs").required();
        let paths = rule.at("nonResourceURLs");
        if !paths.is_set() {
            rule.at("apiGroups").required();
            rule.at("resources").required();
        } else if role.value["kind"] == "Role" || rule.at("resources").is_set() {
            paths.invalid("only a ClusterRole's rule that names no resources can apply to non-resource URLs");
        }
    }
}

fn binding(name: &str, plural: &str) -> Kind {
    Kind {
        columns: vec![
            Column::name(),
            Column::computed("Role", |it, _| {
                format!("{}/{}", text(&it["roleRef"]["kind"]), text(&it["roleRef"]["name"])).into()
            }),
            Column::age(),
            Column::computed("Users", |binding, _| subjects(binding, "User")).wide(),
            Column::computed("Groups", |binding, _| subjects(binding, "Group")).wide(),
            Column::computed("ServiceAccounts", |binding, _| subjects(binding, "ServiceAccount")).wide(),
        ],
        rules: Rules {
            name: path_segment,
            defaults,
            validate: validate_binding,
            permit,
            put_creates: true,
            ..Rules::PLAIN
        },
        ..Kind::builtin(GROUP, name, plural)
    }
}

fn defaults(binding: &mut Value) {
    for subject in items_mut(binding, "subjects").iter_mut().filter(|subject| subject["kind"] != "ServiceAccount") {
        fill(subject, "apiGroup", GROUP);
    }
}

fn validate_binding(binding: &Check, old: Option<&Value>) {
    let is_cluster_wide = binding.value["kind"] == "ClusterRoleBinding";
    let role = binding.at("roleRef");
    role.at("apiGroup").one_of(&[GROUP]);
    role.at("kind").required().one_of(if is_cluster_wide { &["ClusterRole"][..] } else { &["Role", "ClusterRole"] });
    role.at("name").required().follows(path_segment);
    role.unchanged(old.map(|old| &old["roleRef"]));
    for subject in binding.at("subjects").items() {
        subject.at("name").required();
        subject.at("kind").required().one_of(&["ServiceAccount", "User", "Group"]);
        match subject.at("kind").text() {
            "ServiceAccount" => {
                subject.at("name").follows(skiff_model::names::dns_subdomain);
                subject.at("apiGroup").one_of(&[""]);
            }
            "User" | "Group" => subject.at("apiGroup").one_of(&[GROUP]),
            _ => {}
        }
        if is_cluster_wide && subject.at("kind").text() == "ServiceAccount" {
            subject.at("namespace").required();
        }
    }
}

fn subjects(binding: &Value, kind: &str) -> Value {
    let name = |subject: &Value| match kind {
        "ServiceAccount" => format!("{}/{}", text(&subject["namespace"]), text(&subject["name"])),
        _ => text(&subject["name"]).into(),
    };
    items(&binding["subjects"])
        .iter()
        .filter(|subject| subject["kind"] == kind)
        .map(name)
        .collect::<Vec<_>>()
        .join(", ")
        .into()
}
