//! The requests of a node's pods must not add up to more than it offers. An extended resource is one more name.

use skiff_model::{Node, PodSpec, Quantity};

use super::Misfit;
use crate::cluster::Load;

/// All that the node has too little of.
pub fn check<'a>(pod: &'a PodSpec, node: &Node, load: &Load) -> Vec<Misfit<'a>> {
    let offered = &node.status.allocatable;
    let is_full = Quantity::from_units(load.pods) >= offered.get("pods");
    let is_lacking =
        |(name, amount): &(&str, Quantity)| !amount.is_zero() && load.requested.get(name) + *amount > offered.get(name);
    let lacking = pod.requests.iter().filter(is_lacking).map(|(name, _)| Misfit::Insufficient(name));
    is_full.then_some(Misfit::TooManyPods).into_iter().chain(lacking).collect()
}
