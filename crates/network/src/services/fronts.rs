//! What a Service asks of the network: for each address and port at which it is reached, where connections go.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};
use std::sync::Arc;

use ipnet::Ipv4Net;
use skiff_model::Key;
use skiff_model::endpoints::{Endpoint, EndpointSlice};
use skiff_model::service::{Protocol, Service, ServicePort, TrafficPolicy};

/// The older way to say `loadBalancerSourceRanges`.
const SOURCES_ANNOTATION: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";

/// Whose connections the rules are for.
pub enum Place {
    /// A node's own, its pods', and those that come to its node ports.
    Node { name: String, address: Ipv4Addr, pods: Ipv4Net },
    /// The host's, which come through the hub.
    Hub,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Front {
    pub address: Ipv4Addr,
    pub protocol: Protocol,
    pub port: u16,
}

#[derive(Debug, Default, PartialEq)]
pub struct Backing {
    /// With none, connections are refused.
    pub endpoints: BTreeSet<SocketAddrV4>,
    /// Whether endpoints are to see the node as the client, so that answers come back through it.
    pub masquerade: bool,
    pub affinity_seconds: Option<u32>,
    /// Who may connect, if not everyone.
    pub sources: Option<Vec<Ipv4Net>>,
    /// The address is one that the user chose, which must not take over one that the cluster gave out.
    is_unofficial: bool,
}

pub fn of(service: &Service, slices: &[Arc<EndpointSlice>], place: &Place) -> Vec<(Front, Backing)> {
    let (spec, meta) = (&service.spec, &service.metadata);
    let Some(inside) = service.address().filter(|_| !is_served_in_place(service, place)) else {
        return vec![];
    };
    let mut ranges: Vec<_> = spec.load_balancer_source_ranges.iter().map(String::as_str).collect();
    if ranges.is_empty() {
        ranges.extend(meta.annotation(SOURCES_ANNOTATION).unwrap_or_default().trim().split_terminator(','));
    }
    let sources =
        (!ranges.is_empty()).then(|| ranges.iter().filter_map(|range| range.trim().parse().ok()).collect::<Vec<_>>());
    let node_for = |policy| match place {
        Place::Node { name, .. } if policy == TrafficPolicy::Local => Some(name.as_str()),
        _ => None,
    };

    let mut fronts = Vec::new();
    for port in &spec.ports {
        let front = |address, number| Front { address, protocol: port.protocol, port: number };
        let backing = |node| Backing {
            endpoints: endpoints(slices, port, node),
            affinity_seconds: service.affinity_seconds(),
            ..Backing::default()
        };
        fronts.push((front(inside, port.port), backing(node_for(spec.internal_traffic_policy))));
        // These keep their client's address under either policy, as answers come back through the hub anyway.
        for address in ipv4(service.status.addresses()) {
            fronts.push((front(address, port.port), Backing { sources: sources.clone(), ..backing(None) }));
        }
        for address in ipv4(spec.external_ips.iter().copied()) {
            fronts.push((front(address, port.port), Backing { is_unofficial: true, ..backing(None) }));
        }
        if let (Place::Node { address, .. }, Some(number)) = (place, port.node_port) {
            let node = node_for(spec.external_traffic_policy);
            fronts.push((front(*address, number), Backing { masquerade: node.is_none(), ..backing(node) }));
        }
    }
    fronts
}

/// Two Services answer at their own addresses in the hub. A node has rules for the API server's all the same, since
/// policies name it by its endpoint.
fn is_served_in_place(Service { metadata, .. }: &Service, place: &Place) -> bool {
    matches!(
        (&*metadata.namespace, &*metadata.name, place),
        ("kube-system", "kube-dns", _) | ("default", "kubernetes", Place::Hub)
    )
}

/// Those on `node` alone, if one is given.
fn endpoints(slices: &[Arc<EndpointSlice>], port: &ServicePort, node: Option<&str>) -> BTreeSet<SocketAddrV4> {
    let is_near = |endpoint: &Endpoint| node.is_none() || endpoint.node_name.as_deref() == node;
    EndpointSlice::targets(slices, port, is_near).into_iter().collect()
}

fn ipv4(addresses: impl Iterator<Item = IpAddr>) -> impl Iterator<Item = Ipv4Addr> {
    addresses.filter_map(|address| if let IpAddr::V4(address) = address { Some(address) } else { None })
}

/// The fronts of all Services. Two can name one external address, and then one must win on every node alike.
#[derive(Default)]
pub struct Claims {
    by_front: BTreeMap<Front, BTreeMap<Key, Arc<Backing>>>,
    by_service: BTreeMap<Key, Vec<Front>>,
}

impl Claims {
    /// Gives the fronts that the Service had or has.
    pub fn replace(&mut self, service: Key, fronts: Vec<(Front, Backing)>) -> Vec<Front> {
        let mut touched = self.by_service.remove(&service).unwrap_or_default();
        for front in &touched {
            if self.by_front.get_mut(front).is_some_and(|claims| claims.remove(&service).is_some() && claims.is_empty())
            {
                self.by_front.remove(front);
            }
        }
        for (front, backing) in fronts {
            self.by_front.entry(front).or_default().entry(service.clone()).or_insert(backing.into());
            self.by_service.entry(service.clone()).or_default().push(front);
            touched.push(front);
        }
        touched
    }

    pub fn get(&self, front: &Front) -> Option<Arc<Backing>> {
        self.by_front.get(front)?.values().min_by_key(|backing| backing.is_unofficial).cloned()
    }

    pub fn fronts(&self) -> impl Iterator<Item = Front> {
        self.by_front.keys().copied()
    }

    pub fn len(&self) -> usize {
        self.by_front.len()
    }
}
