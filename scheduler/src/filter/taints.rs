//! A pod must tolerate a node's taints, its cordon, and its not being ready.

use skiff_model::{Effect, Node, PodSpec, Taint};

use super::Misfit;

/// The node controller turns a cordon and a lack of readiness into taints too, but only a moment later.
pub fn check<'a>(pod: &PodSpec, node: &'a Node) -> Option<Misfit<'a>> {
    let minds = |key| !pod.placement.tolerates(&Taint::new(key, Effect::NoSchedule));
    if node.spec.unschedulable && minds(Taint::UNSCHEDULABLE) {
        return Some(Misfit::Unschedulable);
    }
    if let Some(Taint { key, value, .. }) = barring(pod, node) {
        return Some(Misfit::Taint { key, value });
    }
    (!node.is_ready() && minds(Taint::NOT_READY)).then_some(Misfit::Taint { key: Taint::NOT_READY, value: "" })
}

pub fn barring<'a>(pod: &PodSpec, node: &'a Node) -> Option<&'a Taint> {
    pod.placement.untolerated(&node.spec.taints, &[Effect::NoSchedule, Effect::NoExecute])
}
