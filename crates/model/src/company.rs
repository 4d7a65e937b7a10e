//! Which pods a pod wants to be near, away from, or spread evenly among.

use serde::Deserialize;

use crate::{LabelSelector, Meta};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Company {
    pub affinity: Vec<PodTerm>,
    pub anti_affinity: Vec<PodTerm>,
    /// Preferred terms with their weights, which are negative for anti-affinity.
    pub leanings: Vec<(i64, PodTerm)>,
    pub spreads: Vec<Spread>,
}

impl Company {
    pub(crate) fn new(near: WrittenAffinity, away: WrittenAffinity, spreads: Vec<Spread>) -> Option<Box<Self>> {
        let weigh =
            |terms: Vec<Weighted>, sign| terms.into_iter().map(move |it| (sign * it.weight, it.pod_affinity_term));
        let leanings = weigh(near.preferred, 1).chain(weigh(away.preferred, -1)).collect();
        let company = Self { affinity: near.required, anti_affinity: away.required, leanings, spreads };
        (company != Self::default()).then(|| Box::new(company))
    }
}

/// Some pods, and what it means to be near one: to be on a node with the same value of the label `topology_key`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTerm {
    /// None selects no pod.
    pub label_selector: Option<LabelSelector>,
    /// With none here and no selector for more, the term means its own pod's namespace.
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<LabelSelector>,
    pub topology_key: String,
}

/// A topology spread constraint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spread {
    pub label_selector: Option<LabelSelector>,
    pub topology_key: String,
    /// How many more pods a domain may have than the emptiest one.
    pub max_skew: i64,
    /// With fewer domains than this, the emptiest counts as having no pod.
    pub min_domains: usize,
    when_unsatisfiable: String,
    node_affinity_policy: String,
    node_taints_policy: String,
}

impl Spread {
    /// Whether `other` is among the pods that are spread, for a constraint of the pod `owner`.
    pub fn counts(&self, owner: &Meta, other: &Meta) -> bool {
        let is_selected = self.label_selector.as_ref().is_some_and(|selector| selector.matches_labels(&other.labels));
        is_selected && owner.namespace == other.namespace && !other.is_deleting()
    }

    pub fn is_required(&self) -> bool {
        self.when_unsatisfiable == "DoNotSchedule"
    }

    /// Whether it leaves out the nodes that the pod does not select.
    pub fn honours_selection(&self) -> bool {
        self.node_affinity_policy != "Ignore"
    }

    /// Whether it leaves out the nodes whose taints the pod does not tolerate.
    pub fn honours_taints(&self) -> bool {
        self.node_taints_policy == "Honor"
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct WrittenAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<PodTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<Weighted>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Weighted {
    weight: i64,
    pod_affinity_term: PodTerm,
}
