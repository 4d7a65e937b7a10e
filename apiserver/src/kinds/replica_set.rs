//! ReplicaSet.

use super::{Column, Kind, Rules, Selectable, Subresource, template};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["rs".into()],
        categories: vec!["all".into()],
        subresources: vec![Subresource::Scale, Subresource::Status],
        columns: template::columns([
            Column::name(),
            Column::integer("Desired", "/spec/replicas"),
            Column::integer("Current", "/status/replicas"),
            Column::integer("Ready", "/status/readyReplicas"),
        ]),
        selectable: Selectable::metadata_and([Selectable::new("status.replicas").or("0")]),
        rules: Rules {
            defaults: template::defaults,
            validate: template::validate_long_running,
            warnings: template::warnings,
            generation_counts: &["/spec"],
            validate_status: crate::validation::status::replicas,
            ..Rules::PLAIN
        },
        ..Kind::builtin("apps", "ReplicaSet", "replicasets")
    }
}
