//! How full a node would be with the pod on it.

use skiff_model::{Node, PodSpec};

use crate::cluster::Load;

/// In percent, as the mean of CPU and memory.
pub fn cost(pod: &PodSpec, node: &Node, load: &Load) -> i64 {
    let share = |resource| {
        let requested = load.requested.get(resource) + pod.requests.get(resource);
        requested.milli() as f64 / node.status.allocatable.get(resource).milli().max(1) as f64
    };
    (50.0 * (share("cpu") + share("memory"))) as i64
}
