//! A host port goes to one pod on each node, address and protocol.

use skiff_model::PodSpec;

use super::Misfit;
use crate::cluster::Load;

pub fn check(pod: &PodSpec, load: &Load) -> Option<Misfit<'static>> {
    let is_taken = |port| load.host_ports.iter().any(|taken| taken.clashes_with(port));
    pod.host_ports.iter().any(is_taken).then_some(Misfit::PortTaken)
}
