//! Starts the loops that keep a node's rules for Services and NetworkPolicies.

use std::net::IpAddr;

use skiff_control::Runtime;
use skiff_model::service::Protocol::{Tcp, Udp};
use skiff_network::policy::{Policies, StandIn};
use skiff_network::services::{self, Place};

use crate::Machine;

/// `None` for a simulated node, which has no network.
pub fn start(control: &Runtime, machine: &Machine) -> Option<Policies> {
    let (IpAddr::V4(address), Some(_)) = (machine.endpoint.ip(), &machine.pod_dir) else { return None };
    services::start(control, Place::Node { name: machine.name.clone(), address, pods: machine.pod_cidr });

    let stand_in = |label, ports, address| match address {
        Some(IpAddr::V4(address)) => Some(StandIn { label, ports, address }),
        _ => None,
    };
    let dns =
        stand_in(("k8s-app", "kube-dns"), &[("dns", Udp, 53), ("dns-tcp", Tcp, 53)], machine.settings.cluster_dns);
    let ingress = stand_in(
        ("app.kubernetes.io/name", "skiff-ingress"),
        &[("http", Tcp, 80), ("https", Tcp, 443)],
        machine.settings.ingress_address,
    );
    Some(Policies::start(control, &machine.name, dns.into_iter().chain(ingress).collect()))
}
