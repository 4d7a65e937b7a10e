//! PodTemplate.

use super::{Column, Deletion, Kind, Rules, template};

pub fn kind() -> Kind {
    let labels = Column::computed("Pod Labels", |it, _| template::labels_cell(&it["template"]["metadata"]["labels"]));
    Kind {
        columns: [Column::name()].into_iter().chain(template::containers()).chain([labels]).collect(),
        rules: Rules {
            defaults: |it| template::default_pod_spec(&mut it["template"]["spec"]),
            validate: |it, _| template::validate_template(&it.at("template")),
            warnings: |it| template::pod_spec_warnings(&it["template"]["spec"], "template.spec"),
            generation_counts: &["/template"],
            deletion: Deletion { shows_object: true, ..Deletion::AT_ONCE },
            ..Rules::PLAIN
        },
        ..Kind::builtin("", "PodTemplate", "podtemplates")
    }
}
