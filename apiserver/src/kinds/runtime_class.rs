//! RuntimeClass: a name for one of the container runtime's handlers, with what its pods cost and where they can run.

use serde_json::Value;
use skiff_model::names;

use super::{Check, Column, Kind, Rules};
use crate::validation;

pub fn kind() -> Kind {
    Kind {
        namespaced: false,
        columns: vec![Column::name(), Column::field("Handler", "/handler", ""), Column::age()],
        rules: Rules { validate, put_creates: true, put_needs_version: true, ..Rules::PLAIN },
        ..Kind::builtin("node.k8s.io", "RuntimeClass", "runtimeclasses")
    }
}

fn validate(class: &Check, old: Option<&Value>) {
    class.at("handler").required().follows(names::dns_label);
    class.at("handler").unchanged(old.map(|old| &old["handler"]));
    validation::amounts(&class.at("overhead").at("podFixed"));
    validation::placement(&class.at("scheduling"));
}
