//! Whether a pod can run on a node, and if not, why. Each filter has a file.

mod affinity;
mod ports;
mod resources;
mod selection;
pub mod spread;
mod taints;
pub mod volumes;

use std::collections::BTreeMap;
use std::fmt;

use skiff_model::{Node, Pod, PodSpec};

use self::affinity::Affinity;
use self::spread::Spreads;
use self::volumes::{Need, Volumes};
use crate::cluster::{Cluster, Load, Places};

/// Why a node cannot take a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Misfit<'a> {
    Unschedulable,
    Taint { key: &'a str, value: &'a str },
    NotSelected,
    PortTaken,
    TooManyPods,
    Insufficient(&'a str),
    ClaimInUse,
    VolumeElsewhere,
    NoVolume,
    NoDomain,
    Skew,
    NoFriend,
    Foe,
    Unwanted,
}

/// The first rule that the node breaks, or else all that it has too little of. No other node bears on this.
pub fn local_misfits<'a>(pod: &'a PodSpec, node: &'a Node, load: &Load) -> Vec<Misfit<'a>> {
    let refusal = taints::check(pod, node).or_else(|| selection::check(pod, node)).or_else(|| ports::check(pod, load));
    refusal.map_or_else(|| resources::check(pod, node, load), |misfit| vec![misfit])
}

/// The filters that look beyond one node. Each does its counting once, for all pods of a shape.
pub struct Filters<'a> {
    pub volumes: Volumes<'a>,
    spreads: Spreads<'a>,
    affinity: Affinity<'a>,
}

impl<'a> Filters<'a> {
    pub fn new(pod: &'a Pod, cluster: &'a Cluster, needs: &'a [Need]) -> Self {
        Self {
            volumes: Volumes::new(pod, cluster, needs),
            spreads: Spreads::new(pod, cluster, |spread| spread.is_required()),
            affinity: Affinity::new(pod, cluster),
        }
    }

    pub fn check(&self, node: usize) -> Option<Misfit<'static>> {
        self.volumes.check(node).or_else(|| self.spreads.check(node)).or_else(|| self.affinity.check(node))
    }

    /// Takes note of pods like `other` as being in the way. A nominee is that already, though it may never come.
    pub fn count_as_obstacle(&mut self, other: &Pod, places: impl Places) {
        self.spreads.count(other, places.clone());
        self.affinity.count_as_foe(other, places);
    }

    pub fn count(&mut self, other: &Pod, places: impl Places) {
        self.affinity.count_as_friend(other, places.clone());
        self.count_as_obstacle(other, places);
    }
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

/// The words are those that people search for, and that their tests expect.
impl fmt::Display for Misfit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Taint { key, value } => return write!(f, "node(s) had untolerated taint {{{key}: {value}}}"),
            Self::Insufficient(resource) => return write!(f, "Insufficient {resource}"),
            Self::Unschedulable => "node(s) were unschedulable",
            Self::NotSelected => "node(s) didn't match Pod's node affinity/selector",
            Self::PortTaken => "node(s) didn't have free ports for the requested pod ports",
            Self::TooManyPods => "Too many pods",
            Self::ClaimInUse => "node(s) unavailable as another pod uses a ReadWriteOncePod claim",
            Self::VolumeElsewhere => "node(s) didn't match PersistentVolume's node affinity",
            Self::NoVolume => "node(s) didn't find available persistent volumes to bind",
            Self::NoDomain => "node(s) didn't match pod topology spread constraints (missing required label)",
            Self::Skew => "node(s) didn't match pod topology spread constraints",
            Self::NoFriend => "node(s) didn't match pod affinity rules",
            Self::Foe => "node(s) didn't match pod anti-affinity rules",
            Self::Unwanted => "node(s) didn't satisfy existing pods anti-affinity rules",
        })
    }
}
