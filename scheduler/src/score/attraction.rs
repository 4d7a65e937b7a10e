//! Preferred pod affinity and anti-affinity: the pod's own wishes, and those of the pods that are there.

use skiff_model::Pod;

use crate::cluster::{Cluster, Places};
use crate::topology::Tally;

pub const REASON: &str = "it has the best company";

pub struct Attraction<'a> {
    pod: &'a Pod,
    cluster: &'a Cluster,
    weights: Tally<'a>,
}

impl<'a> Attraction<'a> {
    pub fn new(pod: &'a Pod, cluster: &'a Cluster) -> Self {
        Self { pod, cluster, weights: Tally::new(cluster) }
    }

    pub fn count(&mut self, other: &Pod, places: impl Places) {
        for (owner, meant) in [(self.pod, other), (other, self.pod)] {
            for (weight, term) in owner.spec.company.iter().flat_map(|company| &company.leanings) {
                if self.cluster.means(term, &owner.metadata, &meant.metadata) {
                    self.weights.add(&term.topology_key, places.clone(), *weight);
                }
            }
        }
    }

    pub fn cost(&self, node: usize) -> i64 {
        -self.weights.around(node)
    }

    pub fn is_used(&self) -> bool {
        self.weights.is_used()
    }
}
