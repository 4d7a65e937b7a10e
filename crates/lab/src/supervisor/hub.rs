//! The network namespace that joins the nodes to one another, to the host and to the uplink.

use std::cell::RefCell;
use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result};
use rustix::thread::UnshareFlags;
use skiff_network::{HOST_LINK, Netlink, Subnets, nft};

use super::{Supervisor, relay};
use crate::namespaces::{in_network_of, in_new};
use crate::node::{Cut, Node, State};
use crate::settings::HUB_PORT;

pub const BRIDGE: &str = "nodes";
pub const UPLINK: &str = "uplink";
const AGENT_PORT: u16 = 10250;

pub struct Hub {
    pub namespace: File,
    pub links: Netlink,
    pub subnets: Subnets,
    /// The numbers of the nodes that are partitioned.
    cuts: RefCell<Vec<(u16, Cut)>>,
}

impl Hub {
    pub(super) async fn build(Supervisor { id, settings, .. }: &Supervisor) -> Result<Self> {
        let subnets = settings.subnets()?;
        let (namespace, links) = in_new(UnshareFlags::NEWNET, || {
            // Between two nodes the hub forwards a packet over the link that it came from, and means to.
            for setting in ["conf/all/send_redirects", "conf/default/send_redirects"] {
                set(setting, "0")?;
            }
            become_router()
        })?;
        for address in [subnets.api_service(), subnets.dns(), subnets.ingress()] {
            links.configure("lo", address.into()).await?;
        }
        // Or what is sent to an address that nobody has would leave by the uplink.
        links.refuse(subnets.all()).await?;
        links.add_bridge(BRIDGE, subnets.hub()).await?;

        let host = Netlink::open()?;
        // The hub of a supervisor that was killed may not be gone yet.
        host.remove(id).await?;
        host.add_veth(id, HOST_LINK, namespace.as_fd()).await?;
        links.configure(HOST_LINK, subnets.hub_toward_host()).await?;
        host.configure(id, subnets.host()).await?;
        host.route(subnets.all(), subnets.hub_toward_host().addr()).await?;

        let hub = Self { namespace, links, subnets, cuts: RefCell::default() };
        if settings.uplink {
            hub.masquerade().context("cannot prepare the uplink")?;
            relay::dns(in_network_of(&hub.namespace, || relay::DnsSockets::bind(subnets.hub().addr()))?)?;
        }
        Ok(hub)
    }

    /// pasta serves one address, so all that leaves through it must seem to come from the hub.
    fn masquerade(&self) -> Result<()> {
        let rules = format!(
            "add table ip skiff; add chain ip skiff out {{ type nat hook postrouting priority 100; }}; \
             add rule ip skiff out oifname {UPLINK} masquerade"
        );
        in_network_of(&self.namespace, || Ok(nft::run_blocking(&rules)?))
    }

    pub fn listen(&self, address: SocketAddr) -> Result<OwnedFd> {
        in_network_of(&self.namespace, || Ok(TcpListener::bind(address)?.into()))
    }

    /// Makes a node's link, which is called `far_end` in its namespace, and the route to its pods.
    pub async fn plug_in(&self, node: &Node, far_end: &str, namespace: &File) -> Result<()> {
        let link = link(node.number);
        self.unplug(node).await?;
        self.links.add_veth(&link, far_end, namespace.as_fd()).await?;
        self.links.join_bridge(&link, BRIDGE).await?;
        let is_cut = self.cuts.borrow().contains(&(node.number, Cut::Everything));
        if is_cut {
            self.links.set_connected(&link, false).await?;
        }
        Ok(self.links.route(self.subnets.pods(node.number), self.subnets.node(node.number).addr()).await?)
    }

    pub async fn unplug(&self, node: &Node) -> Result<()> {
        Ok(self.links.remove(&link(node.number)).await?)
    }

    /// Makes the partitions that these nodes' states ask for, and ends all others.
    pub async fn partition(&self, nodes: &[Node]) -> Result<()> {
        let cut = |node: &Node| if let State::Partitioned(cut) = node.state { Some((node.number, cut)) } else { None };
        let cuts: Vec<_> = nodes.iter().filter(|node| node.is_real()).filter_map(cut).collect();
        let before = self.cuts.replace(cuts.clone());
        if before == cuts {
            return Ok(());
        }
        for &(number, _) in before.iter().chain(&cuts) {
            self.links.set_connected(&link(number), !cuts.contains(&(number, Cut::Everything))).await?;
        }
        let rules = self.rules_against_control_plane(cuts.iter().map(|(number, _)| *number).collect());
        in_network_of(&self.namespace, || Ok(nft::run_blocking(&rules)?))
    }

    /// Drops, in both directions, what passes between the API server and these nodes' agents and pods.
    fn rules_against_control_plane(&self, numbers: Vec<u16>) -> String {
        let (subnets, table) = (self.subnets, "ip skiff-partitions");
        let node = |&number: &u16| ipnet::Ipv4Net::from(subnets.node(number).addr());
        let addresses = numbers.iter().flat_map(|number| [node(number), subnets.pods(*number)]);
        let Some(cut_off) = nft::set_of(addresses) else { return nft::without_table(table) };
        let server = format!("{{ {} . {HUB_PORT}, {} . 443 }}", subnets.hub().addr(), subnets.api_service());
        nft::without_table(table)
            + &format!(
                "table {table} {{
                    chain in {{ type filter hook input priority 0; ip saddr {cut_off} ip daddr . tcp dport {server} drop; }}
                    chain out {{ type filter hook output priority 0; ip daddr {cut_off} ip saddr . tcp sport {server} drop; }}
                    chain through {{
                        type filter hook forward priority 0
                        ip daddr {cut_off} tcp dport {AGENT_PORT} drop
                        ip saddr {cut_off} tcp sport {AGENT_PORT} drop
                    }}
                }}"
            )
    }
}

fn link(node: u16) -> String {
    format!("node-{node}")
}

/// The hub's end of a joined node's VXLAN link.
pub fn tunnel_link(node: u16) -> String {
    format!("joined-{node}")
}

/// Opens the calling thread's network namespace, and has it forward packets.
pub fn become_router() -> Result<(File, Netlink)> {
    set("ip_forward", "1")?;
    Ok((File::open("/proc/thread-self/ns/net")?, Netlink::open()?))
}

/// A setting of the calling thread's network namespace alone.
fn set(setting: &str, value: &str) -> Result<()> {
    fs::write(format!("/proc/sys/net/ipv4/{setting}"), value).with_context(|| format!("cannot set {setting}"))
}
