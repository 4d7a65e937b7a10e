//! A node must match the pod's node selector and its required node affinity.

use skiff_model::{Node, PodSpec};

use super::Misfit;

pub fn check(pod: &PodSpec, node: &Node) -> Option<Misfit<'static>> {
    (!pod.placement.selects(&node.metadata)).then_some(Misfit::NotSelected)
}
