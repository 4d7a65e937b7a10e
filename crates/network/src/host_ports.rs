//! Leads ports of a node to a pod, by an nftables table of that pod's own. A pod with no host port has none.

use std::fmt::{self, Write as _};
use std::io::{self, Write as _};
use std::net::Ipv4Addr;
use std::process::{Command, Stdio};

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Hash)]
pub struct HostPort {
    /// Unspecified for every address of the node.
    pub address: Ipv4Addr,
    pub port: u16,
    pub protocol: Protocol,
    /// The pod's own port.
    pub target: u16,
}

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

impl fmt::Display for Protocol {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&format!("{self:?}").to_lowercase())
    }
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
    nft(&format!(
        "add {table}
        delete {table}
        {table} {{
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
        }}"
    ))?;
    // Lets a call to 127.0.0.1 leave for the pod. The guard keeps the pod from using that way back.
    std::fs::write(format!("/proc/sys/net/ipv4/conf/{link}/route_localnet"), "1")
}

pub fn close(pod_uid: &str) -> io::Result<()> {
    nft(&format!("add {0}\ndelete {0}", table(pod_uid)))
}

fn table(pod_uid: &str) -> String {
    format!("table ip ports_{}", pod_uid.replace(|letter: char| !letter.is_ascii_alphanumeric(), ""))
}

/// The node's end of a pod's veth.
fn link_to(pod: Ipv4Addr) -> io::Result<String> {
    let destination = format!("{:08X}", u32::from_ne_bytes(pod.octets()));
    let routes = std::fs::read_to_string("/proc/net/route")?;
    let route =
        routes.lines().filter_map(|line| line.split_once('\t')).find(|(_, rest)| rest.starts_with(&destination));
    route.map(|(link, _)| link.to_owned()).ok_or_else(|| io::Error::other(format!("the node has no route to {pod}")))
}

fn nft(script: &str) -> io::Result<()> {
    let mut command = Command::new("nft");
    command.args(["-f", "-"]).env("PATH", std::env::var("PATH").unwrap_or_default() + ":/usr/sbin:/sbin");
    let child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child =
        child.map_err(|error| io::Error::other(format!("host ports need nftables: cannot run nft: {error}")))?;
    child.stdin.take().map(|mut input| writeln!(input, "{script}")).transpose()?;
    let ended = child.wait_with_output()?;
    if ended.status.success() { Ok(()) } else { Err(io::Error::other(String::from_utf8_lossy(&ended.stderr))) }
}
