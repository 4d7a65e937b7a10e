//! The paths below an object, and the two kinds that exist only as their bodies.

use std::sync::LazyLock;

use serde_json::Value;

use super::{Check, Column, Kind, Rules};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subresource {
    Binding,
    Finalize,
    Log,
    Scale,
    Status,
}

impl Subresource {
    pub fn name(self) -> &'static str {
        match self {
            Subresource::Binding => "binding",
            Subresource::Finalize => "finalize",
            Subresource::Log => "log",
            Subresource::Scale => "scale",
            Subresource::Status => "status",
        }
    }

    pub fn verbs(self) -> &'static [&'static str] {
        match self {
            Subresource::Binding => &["create"],
            Subresource::Finalize => &["update"],
            Subresource::Log => &["get"],
            Subresource::Scale | Subresource::Status => &["get", "patch", "update"],
        }
    }

    /// The kind of its bodies, if that is not the object's own.
    pub fn own_kind(self) -> Option<&'static Kind> {
        match self {
            Subresource::Binding => Some(&BINDING),
            Subresource::Scale => Some(&SCALE),
            Subresource::Finalize | Subresource::Log | Subresource::Status => None,
        }
    }
}

static SCALE: LazyLock<Kind> = LazyLock::new(|| Kind {
    columns: vec![
        Column::name(),
        Column::integer("Desired", "/spec/replicas"),
        Column::integer("Available", "/status/replicas"),
        Column::age(),
    ],
    rules: Rules { validate: |scale, _| scale.at("spec").at("replicas").non_negative(), ..Rules::PLAIN },
    ..Kind::builtin("autoscaling", "Scale", "scale")
});

static BINDING: LazyLock<Kind> = LazyLock::new(|| Kind {
    rules: Rules { validate: validate_binding, ..Rules::PLAIN },
    ..Kind::builtin("", "Binding", "binding")
});

fn validate_binding(binding: &Check, _: Option<&Value>) {
    let target = binding.at("target");
    target.at("kind").one_of(&["Node"]);
    target.at("name").required().follows(skiff_model::names::dns_subdomain);
    crate::validation::annotations(&binding.at("metadata").at("annotations"));
}
