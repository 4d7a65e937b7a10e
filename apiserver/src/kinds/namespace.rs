//! Namespace. Its own list of finalizers, in the spec, holds it until the controller has emptied it.

use serde_json::{Value, json};
use skiff_model::names;

use super::json::items;
use super::{Column, Deletion, Kind, Rules, Selectable, Subresource};

pub const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-public", "kube-system", "kube-node-lease"];

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["ns".into()],
        namespaced: false,
        verbs: &["create", "delete", "get", "list", "patch", "update", "watch"],
        subresources: vec![Subresource::Finalize, Subresource::Status],
        columns: vec![Column::name(), Column::field("Status", "/status/phase", ""), Column::age()],
        selectable: Selectable::metadata_and([Selectable::new("status.phase")]),
        rules: Rules {
            name: names::dns_label,
            defaults: label_with_name,
            prepare,
            validate: |namespace, _| {
                crate::validation::finalizers(&namespace.at("spec").at("finalizers"));
                crate::admission::pod_security::validate_labels(&namespace.at("metadata").at("labels"));
            },
            deletion: Deletion {
                on_mark: |namespace| namespace["status"]["phase"] = "Terminating".into(),
                held_by: &["/metadata/finalizers", "/spec/finalizers"],
                // Without kube-node-lease no node could show that it is alive.
                never: &SYSTEM_NAMESPACES,
                shows_object: true,
                ..Deletion::AT_ONCE
            },
            validate_status: crate::validation::status::namespace,
            ..Rules::PLAIN
        },
        ..Kind::builtin("", "Namespace", "namespaces")
    }
}

/// So that a label selector can pick a namespace by name.
fn label_with_name(namespace: &mut Value) {
    if let Some(name) = namespace["metadata"].get("name").cloned() {
        namespace["metadata"]["labels"]["kubernetes.io/metadata.name"] = name;
    }
}

fn prepare(namespace: &mut Value, old: Option<&Value>) {
    if let Some(old) = old {
        // Only `finalize` changes the spec.
        namespace["spec"] = old["spec"].clone();
        return;
    }
    // A generated name is known only now.
    label_with_name(namespace);
    let others = items(&namespace["spec"]["finalizers"]).iter().filter(|name| *name != "kubernetes");
    namespace["spec"]["finalizers"] = others.cloned().chain([json!("kubernetes")]).collect();
    namespace["status"] = json!({"phase": "Active"});
}
