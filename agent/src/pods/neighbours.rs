//! What the node's other pods hold that one pod wants. Few pods want any of it, and the rest cost nothing here.

use std::collections::BTreeMap;
use std::sync::Arc;

use skiff_model::HostPort;

use super::resize::{self, RESIZABLE};
use crate::pod::Pod;

#[derive(Default)]
pub struct Neighbours {
    /// In thousandths, of each resource of which the pod asks for more than it has.
    pub requests: BTreeMap<&'static str, i64>,
    /// Names a host port that another pod has, or is ahead for. Only a static pod waits for one; others are refused.
    pub port_clash: Option<String>,
}

impl Neighbours {
    pub fn of(pod: &Pod, all: impl Fn() -> Vec<Arc<Pod>>) -> Self {
        let others = || all().into_iter().filter(|it| it.metadata.uid != pod.metadata.uid && !it.status.is_final());
        let used = |resource| {
            let of_pod =
                |it: Arc<Pod>| it.spec.peak(|container| resize::held(&it, container).requests.get(resource).milli());
            others().map(of_pod).fold(0, i64::saturating_add)
        };
        let turn = |it: &Pod| (it.status.pod_ip.is_none(), it.metadata.creation_timestamp, it.metadata.uid.clone());
        let clash = |port: &HostPort| {
            let mut rivals =
                others().filter(|it| it.spec.demands.host_ports.iter().any(|theirs| port.clashes_with(theirs)));
            let rival = rivals.find(|it| turn(it) < turn(pod))?;
            Some(format!("host port {} is taken by the pod {}", port.number, rival.metadata.key()))
        };
        let growing = RESIZABLE.into_iter().filter(|resource| resize::asks_for_more(pod, resource));
        let port_clash = pod.spec.demands.host_ports.iter().filter(|_| pod.is_static()).find_map(clash);
        Self { requests: growing.map(|it| (it, used(it))).collect(), port_clash }
    }
}
