//! Topology spread: a pod must not put its domain more than `maxSkew` pods ahead of the emptiest one.

use skiff_model::{Meta, Node, Pod, Spread};

use super::{Misfit, taints};
use crate::cluster::{Cluster, Places};
use crate::topology::Domains;

pub struct Spreads<'a> {
    pod: &'a Meta,
    constraints: Vec<Constraint<'a>>,
}

struct Constraint<'a> {
    spread: &'a Spread,
    domains: Domains,
    /// 1 if the pod is among those that it counts, and otherwise 0.
    own: i64,
    /// The count in the emptiest domain, until the next change.
    floor: std::cell::OnceCell<i64>,
}

impl<'a> Spreads<'a> {
    /// For those of the pod's constraints that are `wanted`.
    pub fn new(pod: &'a Pod, cluster: &Cluster, wanted: fn(&Spread) -> bool) -> Self {
        let spreads = || pod.spec.company.iter().flat_map(|company| &company.spreads).filter(|spread| wanted(spread));
        let constraint = |spread: &'a Spread| {
            let includes = |node: &Node| {
                spreads().all(|any| node.metadata.label(&any.topology_key).is_some())
                    && (!spread.honours_selection() || pod.spec.placement.selects(&node.metadata))
                    && (!spread.honours_taints() || taints::barring(&pod.spec, node).is_none())
            };
            let domains = Domains::new(cluster, &spread.topology_key, includes);
            Constraint {
                spread,
                domains,
                own: spread.counts(&pod.metadata, &pod.metadata).into(),
                floor: <_>::default(),
            }
        };
        Self { pod: &pod.metadata, constraints: spreads().map(constraint).collect() }
    }

    pub fn count(&mut self, other: &Pod, places: impl Places) {
        for constraint in self.constraints.iter_mut().filter(|it| it.spread.counts(self.pod, &other.metadata)) {
            constraint.domains.add(places.clone(), 1);
            constraint.floor.take();
        }
    }

    pub fn check(&self, node: usize) -> Option<Misfit<'static>> {
        self.constraints.iter().find_map(|constraint| match constraint.domains.around(node) {
            None => Some(Misfit::NoDomain),
            Some(count) => {
                (count + constraint.own - constraint.floor() > constraint.spread.max_skew).then_some(Misfit::Skew)
            }
        })
    }

    /// The count in the node's domain, for each constraint.
    pub fn around(&self, node: usize) -> impl Iterator<Item = Option<i64>> {
        self.constraints.iter().map(move |constraint| constraint.domains.around(node))
    }

    pub fn is_used(&self) -> bool {
        !self.constraints.is_empty()
    }
}

impl Constraint<'_> {
    fn floor(&self) -> i64 {
        let counts = &self.domains.counts;
        let has_enough_domains = counts.len() >= self.spread.min_domains;
        *self.floor.get_or_init(|| counts.iter().copied().min().filter(|_| has_enough_domains).unwrap_or(0))
    }
}
