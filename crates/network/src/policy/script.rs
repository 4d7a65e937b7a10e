//! The nftables table for a node's policies: a pure function.
//!
//! There is a chain for each direction. It accepts what some rule allows, and then drops the rest for every pod that a
//! policy selects. A connection must get through both, and the rules see it after a Service has picked its endpoint.

use std::collections::BTreeSet;

use ipnet::{IpNet, Ipv4Net};
use skiff_model::service::Port;

use super::view::{Block, Direction, NetworkPolicy, Peer, Ports, Rule};
use super::{Member, Observed};
use crate::nft::{set_of, without_table};

const TABLE: &str = "ip skiff-policy";

pub fn write(observed: &Observed) -> String {
    let (egress, ingress) = (chain(observed, Direction::Egress), chain(observed, Direction::Ingress));
    if egress.is_empty() && ingress.is_empty() {
        return without_table(TABLE);
    }
    // What a node sends to its own pods, probes above all, passes no chain here.
    format!(
        "{}table {TABLE} {{
            chain egress {{\n{egress}}}
            chain ingress {{\n{ingress}}}
            chain from-pods {{ type filter hook forward priority 0; jump egress; }}
            chain from-pods-to-node {{ type filter hook input priority 0; jump egress; }}
            chain to-pods {{ type filter hook forward priority 1; jump ingress; }}
        }}\n",
        without_table(TABLE)
    )
}

/// Empty if no pod here is isolated in this direction.
fn chain(observed: &Observed, direction: Direction) -> String {
    let (own, _) = sides(direction);
    let (mut isolated, mut rules) = (BTreeSet::new(), Vec::new());
    for policy in observed.policies.iter().filter(|policy| policy.spec.policy_types.contains(&direction)) {
        let is_selected = |member: &&Member| {
            let meta = &member.pod.metadata;
            member.is_local
                && meta.namespace == policy.metadata.namespace
                && policy.spec.pod_selector.matches_labels(&meta.labels)
        };
        let selected: Vec<_> = observed.members.iter().filter(is_selected).collect();
        let Some(addresses) = addresses(&selected) else { continue };
        isolated.extend(selected.iter().map(|member| member.address));
        for rule in if direction == Direction::Ingress { &policy.spec.ingress } else { &policy.spec.egress } {
            let destinations =
                if direction == Direction::Ingress { selected.clone() } else { observed.members.iter().collect() };
            let ports = ports(rule, &destinations);
            for peer in peers(observed, policy, rule, direction) {
                rules.extend(ports.iter().map(|port| format!("{own} {addresses} {peer} {port} accept\n")));
            }
        }
    }
    let (Some(all), Some(pairs)) = (set_of(&isolated), set_of(isolated.iter().map(|pod| format!("{pod} . {pod}"))))
    else {
        return String::new();
    };
    format!(
        "ct state established,related accept\nip saddr . ip daddr {pairs} accept\n{}{own} {all} drop\n",
        rules.concat()
    )
}

/// How to match the selected pod, and how its peer.
fn sides(direction: Direction) -> (&'static str, &'static str) {
    if direction == Direction::Ingress { ("ip daddr", "ip saddr") } else { ("ip saddr", "ip daddr") }
}

/// Matches, any of which allows the peer.
fn peers(observed: &Observed, policy: &NetworkPolicy, rule: &Rule, direction: Direction) -> Vec<String> {
    if rule.peers.is_empty() {
        return vec![String::new()];
    }
    let (_, side) = sides(direction);
    let selects = |peer: &Peer, Member { pod, .. }: &Member| {
        let is_in_namespace = match &peer.namespace_selector {
            Some(selector) => {
                observed.namespaces.get(&pod.metadata.namespace).is_some_and(|labels| selector.matches_labels(labels))
            }
            None => pod.metadata.namespace == policy.metadata.namespace,
        };
        peer.ip_block.is_none()
            && is_in_namespace
            && peer.pod_selector.iter().all(|selector| selector.matches_labels(&pod.metadata.labels))
    };
    let pods: Vec<_> =
        observed.members.iter().filter(|member| rule.peers.iter().any(|peer| selects(peer, member))).collect();
    let blocks = rule.peers.iter().filter_map(|peer| block(peer.ip_block.as_ref()?, side));
    blocks.chain(addresses(&pods).map(|addresses| format!("{side} {addresses}"))).collect()
}

fn block(Block { cidr, except }: &Block, side: &str) -> Option<String> {
    let ipv4 = |net: &IpNet| if let IpNet::V4(net) = net { Some(net.trunc()) } else { None };
    let holes = set_of(Ipv4Net::aggregate(&except.iter().filter_map(ipv4).collect()));
    Some(format!("{side} {} {}", ipv4(cidr)?, holes.map(|holes| format!("{side} != {holes}")).unwrap_or_default()))
}

/// Matches, any of which allows the port. A name means a number on each of the `destinations` that has it.
fn ports(rule: &Rule, destinations: &[&Member]) -> Vec<String> {
    let one = |Ports { protocol, port, end_port }: &Ports| match (port, end_port) {
        (None, _) => Some(format!("meta l4proto {protocol}")),
        (Some(Port::Number(first)), Some(last)) if last > first => Some(format!("{protocol} dport {first}-{last}")),
        (Some(Port::Number(number)), _) => Some(format!("{protocol} dport {number}")),
        (Some(named), _) => {
            let pairs = destinations
                .iter()
                .filter_map(|to| Some(format!("{} . {}", to.address, to.pod.port(named, *protocol)?)));
            set_of(pairs.collect::<BTreeSet<_>>()).map(|pairs| format!("ip daddr . {protocol} dport {pairs}"))
        }
    };
    if rule.ports.is_empty() { vec![String::new()] } else { rule.ports.iter().filter_map(one).collect() }
}

fn addresses(members: &[&Member]) -> Option<String> {
    set_of(members.iter().map(|member| member.address).collect::<BTreeSet<_>>())
}
