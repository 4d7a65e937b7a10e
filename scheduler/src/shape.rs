//! What makes two waiting pods interchangeable, so that work done for one holds for the other.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use skiff_model::Pod;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    /// The pods' controller, for people to read.
    workload: String,
    /// Of everything that the filters and the ranking read.
    digest: u64,
}

impl Shape {
    /// The shape of a pod that waits for this scheduler; none for any other pod.
    pub fn of_waiting(pod: &Pod) -> Option<Self> {
        let Pod { metadata, spec, .. } = pod;
        if spec.node_name.is_some() || spec.scheduler_name.is_some() || spec.has_scheduling_gates || !pod.is_live() {
            return None;
        }
        let owner = metadata.controller();
        let demands = (owner.map(|owner| &owner.uid), &spec.requests, &spec.host_ports, &spec.placement);
        Some(Self {
            workload: format!("{}/{}", metadata.namespace, owner.map_or("(no owner)", |owner| &owner.name)),
            digest: BuildHasherDefault::<DefaultHasher>::default().hash_one(demands),
        })
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} #{:04x}", self.workload, self.digest as u16)
    }
}
