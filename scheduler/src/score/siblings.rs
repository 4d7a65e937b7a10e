//! The pods of one controller spread out, so that they are not all lost with one node.

use skiff_model::Pod;

use crate::cluster::Cluster;

pub const REASON: &str = "it has the fewest pods of this workload";

/// A count for each node; none for a pod that has no controller.
pub struct Siblings(Vec<i64>);

impl Siblings {
    pub fn new(pod: &Pod, cluster: &Cluster) -> Self {
        let mut counts = vec![0; pod.metadata.controller().map_or(0, |_| cluster.sites.len())];
        cluster.siblings_of(pod).into_iter().flatten().for_each(|(node, count)| counts[node] = count);
        Self(counts)
    }

    pub fn add(&mut self, node: usize) {
        self.0.get_mut(node).into_iter().for_each(|count| *count += 1);
    }

    pub fn cost(&self, node: usize) -> i64 {
        self.0.get(node).copied().unwrap_or(0)
    }
}
