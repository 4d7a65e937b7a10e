//! What makes two waiting pods interchangeable, so that work done for one holds for the other.

use std::cmp::Reverse;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use skiff_model::Pod;

use crate::score::Profile;

/// Shapes of higher priority sort first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub priority: Reverse<i32>,
    /// The pods' controller, for people to read.
    workload: String,
    /// Of everything that the filters and the scores read.
    digest: u64,
}

impl Shape {
    /// The shape of a pod that waits for this scheduler; none for any other pod.
    pub fn of_waiting(pod: &Pod) -> Option<Self> {
        let Pod { metadata, spec, .. } = pod;
        if spec.node_name.is_some() || spec.has_scheduling_gates || !pod.is_live() {
            return None;
        }
        let owner = metadata.controller();
        let identity = (owner.map(|owner| &owner.uid), &metadata.labels, Profile::of(pod)?, spec.never_preempts);
        let demands = (&spec.requests, &spec.host_ports, &spec.placement, &spec.company, Vec::from_iter(pod.claims()));
        Some(Self {
            priority: Reverse(spec.priority),
            workload: format!("{}/{}", metadata.namespace, owner.map_or("(no owner)", |owner| &owner.name)),
            digest: digest((identity, demands)),
        })
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} #{:04x}", self.workload, self.digest as u16)
    }
}

pub fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
