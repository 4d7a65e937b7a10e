//! Preferred node affinity.

use skiff_model::{Node, PodSpec};

pub const REASON: &str = "the pod prefers it";

pub fn cost(pod: &PodSpec, node: &Node) -> i64 {
    -pod.placement.liking_for(&node.metadata)
}
