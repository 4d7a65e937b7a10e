//! Whether a pod can run on a node, and if not, why.

use std::collections::BTreeMap;
use std::fmt;

use skiff_model::{Effect, Node, PodSpec, Quantity, Taint};

use crate::ledger::Load;

/// Why a node cannot take a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Misfit<'a> {
    Unschedulable,
    Taint { key: &'a str, value: &'a str },
    NotSelected,
    PortTaken,
    TooManyPods,
    Insufficient(&'a str),
}

/// The first thing that rules the node out, or else all that it has too little of.
pub fn misfits<'a>(pod: &'a PodSpec, node: &'a Node, load: &Load) -> Vec<Misfit<'a>> {
    let refusal = cordon(pod, node)
        .or_else(|| taints(pod, node))
        .or_else(|| readiness(pod, node))
        .or_else(|| selection(pod, node))
        .or_else(|| host_ports(pod, load));
    refusal.map_or_else(|| shortages(pod, node, load), |misfit| vec![misfit])
}

fn cordon(pod: &PodSpec, node: &Node) -> Option<Misfit<'static>> {
    (node.spec.unschedulable && !tolerates(pod, Taint::UNSCHEDULABLE)).then_some(Misfit::Unschedulable)
}

fn taints<'a>(pod: &PodSpec, node: &'a Node) -> Option<Misfit<'a>> {
    let Taint { key, value, .. } =
        pod.placement.untolerated(&node.spec.taints, &[Effect::NoSchedule, Effect::NoExecute])?;
    Some(Misfit::Taint { key, value })
}

/// The node controller taints a node that is not ready, but only a moment later.
fn readiness(pod: &PodSpec, node: &Node) -> Option<Misfit<'static>> {
    (!node.is_ready() && !tolerates(pod, Taint::NOT_READY))
        .then_some(Misfit::Taint { key: Taint::NOT_READY, value: "" })
}

fn selection(pod: &PodSpec, node: &Node) -> Option<Misfit<'static>> {
    (!pod.placement.selects(&node.metadata)).then_some(Misfit::NotSelected)
}

fn host_ports(pod: &PodSpec, load: &Load) -> Option<Misfit<'static>> {
    let is_taken = |port| load.host_ports.iter().any(|taken| taken.clashes_with(port));
    pod.host_ports.iter().any(is_taken).then_some(Misfit::PortTaken)
}

fn shortages<'a>(pod: &'a PodSpec, node: &Node, load: &Load) -> Vec<Misfit<'a>> {
    let offered = &node.status.allocatable;
    let is_full = Quantity::from_units(load.pods as i64) >= offered.get("pods");
    let lacking = pod
        .requests
        .iter()
        .filter(|(name, amount)| !amount.is_zero() && load.requested.get(name) + *amount > offered.get(name));
    is_full
        .then_some(Misfit::TooManyPods)
        .into_iter()
        .chain(lacking.map(|(name, _)| Misfit::Insufficient(name)))
        .collect()
}

fn tolerates(pod: &PodSpec, key: &str) -> bool {
    pod.placement.tolerates(&Taint::new(key, Effect::NoSchedule))
}

/// Sums up the verdicts of all `nodes` for the user.
pub fn explain<'a>(nodes: usize, misfits: impl Iterator<Item = Misfit<'a>>) -> String {
    if nodes == 0 {
        return "no nodes available to schedule pods".to_owned();
    }
    let mut counts = BTreeMap::new();
    misfits.for_each(|misfit| *counts.entry(misfit).or_insert(0) += 1);
    let mut parts: Vec<_> = counts.iter().map(|(misfit, count)| format!("{count} {misfit}")).collect();
    parts.sort();
    format!("0/{nodes} nodes are available: {}.", parts.join(", "))
}

impl fmt::Display for Misfit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unschedulable => f.write_str("node(s) were unschedulable"),
            Self::Taint { key, value } => write!(f, "node(s) had untolerated taint {{{key}: {value}}}"),
            Self::NotSelected => f.write_str("node(s) didn't match Pod's node affinity/selector"),
            Self::PortTaken => f.write_str("node(s) didn't have free ports for the requested pod ports"),
            Self::TooManyPods => f.write_str("Too many pods"),
            Self::Insufficient(resource) => write!(f, "Insufficient {resource}"),
        }
    }
}
