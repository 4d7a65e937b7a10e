//! Which nodes a pod may run on: node selectors, node affinity, taints and tolerations.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Labels, Meta, Requirement};

/// The part of a pod's spec that chooses among nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    pub node_selector: Labels,
    pub(crate) affinity: NodeAffinity,
    pub tolerations: Vec<Toleration>,
}

impl Placement {
    /// Whether the node selector and the required node affinity both accept `node`.
    pub fn selects(&self, node: &Meta) -> bool {
        self.node_selector.iter().all(|(key, value)| node.label(key) == Some(value))
            && self.affinity.required.as_ref().is_none_or(|selector| selector.matches(node))
    }

    /// The weights of the preferred terms that `node` matches, added up.
    pub fn liking_for(&self, node: &Meta) -> i64 {
        self.affinity.preferred.iter().filter(|term| term.preference.matches(node)).map(|term| term.weight).sum()
    }

    /// The node that the affinity asks for by name, as a DaemonSet's pod does.
    pub fn pinned_node(&self) -> Option<&str> {
        let [term] = self.affinity.required.as_ref()?.terms.as_deref()? else { return None };
        term.match_fields.iter().find_map(|field| match (field.operator, field.values.as_slice()) {
            (crate::Operator::In, [name]) => Some(name.as_str()),
            _ => None,
        })
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// The first of `taints` that has one of `effects` and is not tolerated.
    pub fn untolerated<'a>(&self, taints: &'a [Taint], effects: &[Effect]) -> Option<&'a Taint> {
        taints.iter().find(|taint| effects.contains(&taint.effect) && !self.tolerates(taint))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(crate) struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<NodeSelector>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Box<[Preference]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Preference {
    weight: i64,
    preference: Term,
}

/// Terms of which a node must match one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct NodeSelector {
    #[serde(rename = "nodeSelectorTerms")]
    terms: Option<Box<[Term]>>,
}

impl NodeSelector {
    pub fn matches(&self, node: &Meta) -> bool {
        self.terms.iter().flatten().any(|term| term.matches(node))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Requirement>,
    /// The only field that the API allows here is `metadata.name`.
    match_fields: Vec<Requirement>,
}

impl Term {
    /// Unlike an empty label selector, an empty term matches nothing.
    fn matches(&self, node: &Meta) -> bool {
        *self != Self::default()
            && self.match_expressions.iter().all(|label| label.matches(node.label(&label.key)))
            && self.match_fields.iter().all(|field| field.matches(Some(&node.name)))
    }
}

/// A mark on a node that repels the pods that do not tolerate it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    pub effect: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Timestamp>,
}

impl Taint {
    pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
    pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
    pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
    pub const MEMORY_PRESSURE: &str = "node.kubernetes.io/memory-pressure";
    pub const DISK_PRESSURE: &str = "node.kubernetes.io/disk-pressure";
    pub const PID_PRESSURE: &str = "node.kubernetes.io/pid-pressure";

    pub fn new(key: &str, effect: Effect) -> Self {
        Self { key: key.to_owned(), value: String::new(), effect, time_added: None }
    }
}

/// As kubectl takes it: `KEY=VALUE:EFFECT` or `KEY:EFFECT`.
impl std::str::FromStr for Taint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts =
            text.split_once(':').and_then(|(pair, effect)| Some((pair, Effect::deserialize(json!(effect)).ok()?)));
        let (pair, effect) =
            parts.ok_or("write a taint as KEY=VALUE:EFFECT, with NoSchedule, PreferNoSchedule or NoExecute")?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        crate::names::check_label(key, value)?;
        Ok(Self { value: value.into(), ..Self::new(key, effect) })
    }
}

impl std::fmt::Display for Taint {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}={}:{:?}", self.key, self.value, self.effect)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Effect {
    /// New pods go elsewhere if they can.
    PreferNoSchedule,
    /// New pods go elsewhere.
    NoSchedule,
    /// Running pods leave too.
    NoExecute,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Toleration {
    /// Empty for every key.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub operator: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// None for every effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    /// How long the pod may stay under a `NoExecute` taint; none for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

impl Toleration {
    /// Tolerates the taint `key` for ever, whatever its value.
    pub fn of(key: &str, effect: Effect) -> Self {
        Self { key: key.to_owned(), operator: "Exists".to_owned(), effect: Some(effect), ..Self::default() }
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.key.is_empty() || self.key == taint.key)
            && self.effect.is_none_or(|effect| effect == taint.effect)
            && (self.operator == "Exists" || self.value == taint.value)
    }
}
