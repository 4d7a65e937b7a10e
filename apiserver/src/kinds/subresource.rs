//! The paths below an object, and the kinds that exist only as their bodies.

use std::borrow::Cow;
use std::sync::LazyLock;

use serde_json::Value;

use super::{Check, Column, Kind, Rules, pod_changes, token};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subresource {
    Approval,
    Attach,
    Binding,
    EphemeralContainers,
    Eviction,
    Exec,
    Finalize,
    Log,
    PortForward,
    Proxy,
    Resize,
    Scale,
    Status,
    Token,
}

/// A part of the spec that only its own subresource can change.
pub struct Part {
    /// Copies it into the first spec from the second.
    pub take: fn(&mut Value, &Value),
    /// Takes the place of the kind's own rule.
    pub validate: fn(&Check, Option<&Value>),
}

/// Where an object has what its Scale shows, as JSON pointers.
pub struct ScalePaths {
    pub wanted: Cow<'static, str>,
    pub present: Cow<'static, str>,
    /// For a custom kind, which keeps its selector as a text.
    pub selector: Option<String>,
}

impl ScalePaths {
    pub const USUAL: ScalePaths = ScalePaths {
        wanted: Cow::Borrowed("/spec/replicas"),
        present: Cow::Borrowed("/status/replicas"),
        selector: None,
    };
}

impl Subresource {
    pub fn name(self) -> &'static str {
        match self {
            Subresource::Approval => "approval",
            Subresource::Attach => "attach",
            Subresource::Binding => "binding",
            Subresource::EphemeralContainers => "ephemeralcontainers",
            Subresource::Eviction => "eviction",
            Subresource::Exec => "exec",
            Subresource::Finalize => "finalize",
            Subresource::Log => "log",
            Subresource::PortForward => "portforward",
            Subresource::Proxy => "proxy",
            Subresource::Resize => "resize",
            Subresource::Scale => "scale",
            Subresource::Status => "status",
            Subresource::Token => "token",
        }
    }

    pub fn verbs(self) -> &'static [&'static str] {
        match self {
            Subresource::Binding | Subresource::Eviction | Subresource::Token => &["create"],
            Subresource::Finalize => &["update"],
            Subresource::Log => &["get"],
            Subresource::Attach | Subresource::Exec | Subresource::PortForward => &["create", "get"],
            Subresource::Proxy => &["create", "delete", "get", "patch", "update"],
            Subresource::Approval
            | Subresource::EphemeralContainers
            | Subresource::Resize
            | Subresource::Scale
            | Subresource::Status => &["get", "patch", "update"],
        }
    }

    /// Whether a write through it reaches the status, and not the spec.
    pub fn is_status(self) -> bool {
        matches!(self, Subresource::Approval | Subresource::Status)
    }

    /// Whether its requests are passed on to somebody else.
    pub fn is_connection(self) -> bool {
        use Subresource::*;
        matches!(self, Attach | Exec | Log | PortForward | Proxy)
    }

    /// The kind of its bodies, if that is not the object's own.
    pub fn own_kind(self) -> Option<&'static Kind> {
        match self {
            Subresource::Binding => Some(&BINDING),
            Subresource::Eviction => Some(&EVICTION),
            Subresource::Scale => Some(&SCALE),
            Subresource::Token => Some(&token::REQUEST),
            _ => None,
        }
    }

    pub fn part(self) -> Option<Part> {
        use pod_changes::*;
        match self {
            Subresource::EphemeralContainers => {
                Some(Part { take: take_ephemeral_containers, validate: validate_ephemeral_containers })
            }
            Subresource::Resize => Some(Part { take: take_resources, validate: validate_resize }),
            _ => None,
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

static EVICTION: LazyLock<Kind> = LazyLock::new(|| Kind::builtin("policy", "Eviction", "eviction"));

static BINDING: LazyLock<Kind> = LazyLock::new(binding_kind);

/// Besides being a pod's subresource, it has a collection of its own, which many schedulers use.
pub fn binding_kind() -> Kind {
    Kind {
        verbs: &["create"],
        rules: Rules { validate: validate_binding, ..Rules::PLAIN },
        ..Kind::builtin("", "Binding", "bindings")
    }
}

fn validate_binding(binding: &Check, _: Option<&Value>) {
    let target = binding.at("target");
    target.at("kind").one_of(&["Node"]);
    target.at("name").required().follows(skiff_model::names::dns_subdomain);
    crate::validation::annotations(&binding.at("metadata").at("annotations"));
}
