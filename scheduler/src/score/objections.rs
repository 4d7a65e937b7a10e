//! A node with a `PreferNoSchedule` taint is the last resort of a pod that does not tolerate it.

use skiff_model::{Effect, Node, PodSpec};

pub const REASON: &str = "the others prefer not to have it";

pub fn cost(pod: &PodSpec, node: &Node) -> i64 {
    let objections = node.spec.taints.iter().filter(|taint| taint.effect == Effect::PreferNoSchedule);
    objections.filter(|taint| !pod.placement.tolerates(taint)).count() as i64
}
