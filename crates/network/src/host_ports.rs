//! Leads ports of a node to a pod, by an nftables table of that pod's own. A pod with no host port has none.

use std::fmt::Write;
use std::io;
use std::net::Ipv4Addr;

use skiff_model::service::Protocol;

use crate::nft::{run_blocking, without_table};

#[derive(Clone, Copy, Debug, Hash)]
pub struct HostPort {
    /// Unspecified for every address of the node.
    pub address: Ipv4Addr,
    pub port: u16,
    pub protocol: Protocol,
    /// The pod's own port.
    pub target: u16,
}

/// Replaces, in one step, whatever the pod had.
pub fn open(pod_uid: &str, pod: Ipv4Addr, ports: &[HostPort]) -> io::Result<()> {
    let (table, link) = (table(pod_uid), link_to(pod)?);
    let mut rules = String::new();
    for HostPort { address, port, protocol, target } in ports {
        let only_at = if address.is_unspecified() { String::new() } else { format!("ip daddr {address}") };
        _ = writeln!(rules, "{only_at} fib daddr type local {protocol} dport {port} dnat to {pod}:{target}");
    }
    // Neither the node's loopback address nor its own is one that the pod could answer to.
    run_blocking(&format!(
        "{}table {table} {{
            chain arriving {{ type nat hook prerouting priority -100; {rules} }}
            chain local {{ type nat hook output priority -100; {rules} }}
            chain answerable {{
                type nat hook postrouting priority 100
                ip daddr {pod} ip saddr {{ 127.0.0.0/8, {pod} }} masquerade
            }}
            chain guard {{
                type filter hook prerouting priority -300
                iifname {link:?} ip daddr 127.0.0.0/8 drop
                iifname {link:?} ip saddr 127.0.0.0/8 drop
            }}
        }}",
        without_table(&table)
    ))?;
    // Lets a call to 127.0.0.1 leave for the pod. The guard keeps the pod from using that way back.
    std::fs::write(format!("/proc/sys/net/ipv4/conf/{link}/route_localnet"), "1")
}

pub fn close(pod_uid: &str) -> io::Result<()> {
    run_blocking(&without_table(&table(pod_uid)))
}

fn table(pod_uid: &str) -> String {
    format!("ip ports_{}", pod_uid.replace(|letter: char| !letter.is_ascii_alphanumeric(), ""))
}

/// The node's end of a pod's veth.
fn link_to(pod: Ipv4Addr) -> io::Result<String> {
    let destination = format!("{:08X}", u32::from_ne_bytes(pod.octets()));
    let routes = std::fs::read_to_string("/proc/net/route")?;
    let route =
        routes.lines().filter_map(|line| line.split_once('\t')).find(|(_, rest)| rest.starts_with(&destination));
    route.map(|(link, _)| link.to_owned()).ok_or_else(|| io::Error::other(format!("the node has no route to {pod}")))
}
