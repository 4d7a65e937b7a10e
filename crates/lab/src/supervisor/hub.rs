//! The network namespace that joins the nodes to one another, to the host and to the uplink.

use std::convert::Infallible;
use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result};
use ipnet::Ipv4Net;
use rustix::thread::UnshareFlags;
use skiff_network::{HOST_LINK, Netlink, Subnets, nft};

use super::{Supervisor, keep_running, relay};
use crate::machine;
use crate::namespaces::{in_network_of, in_new};
use crate::processes::{Process, Role};
use crate::settings::Node;

const BRIDGE: &str = "nodes";
const UPLINK: &str = "uplink";
const IN_NODE: &str = "eth0";

pub struct Hub {
    namespace: File,
    links: Netlink,
    pub subnets: Subnets,
}

impl Hub {
    pub(super) async fn build(Supervisor { id, settings }: &Supervisor) -> Result<Self> {
        let subnets = settings.subnets();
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

        let hub = Self { namespace, links, subnets };
        if settings.uplink {
            hub.masquerade().context("cannot prepare the uplink")?;
            relay::dns(in_network_of(&hub.namespace, || relay::DnsSockets::bind(subnets.hub().addr()))?);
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

    /// Gives a node its link and routes, in place of any that it had.
    pub async fn connect(&self, node: &Node, init: &Process) -> Result<()> {
        let (namespace, links) = in_network_of(init, become_router)?;
        links.remove(IN_NODE).await?;
        self.links.remove(&node.name).await?;
        self.links.add_veth(&node.name, IN_NODE, namespace.as_fd()).await?;
        self.links.join_bridge(&node.name, BRIDGE).await?;
        self.links.route(self.subnets.pods(node.number), node.address).await?;
        links.bring_up("lo").await?;
        links.configure(IN_NODE, self.subnets.node(node.number)).await?;
        Ok(links.route(Ipv4Net::default(), self.subnets.hub().addr()).await?)
    }
}

/// Opens the calling thread's network namespace, and has it forward packets.
fn become_router() -> Result<(File, Netlink)> {
    set("ip_forward", "1")?;
    Ok((File::open("/proc/thread-self/ns/net")?, Netlink::open()?))
}

/// A setting of the calling thread's network namespace alone.
fn set(setting: &str, value: &str) -> Result<()> {
    fs::write(format!("/proc/sys/net/ipv4/{setting}"), value).with_context(|| format!("cannot set {setting}"))
}

impl Supervisor {
    pub(super) async fn gateway(&self, hub: &Hub) -> Infallible {
        let (role, subnets) = (Role::new(None, "gateway"), hub.subnets);
        keep_running(&role, || {
            let mut gateway = self.skiff(&role)?;
            gateway.args(["--kubeconfig", "pki/gateway.kubeconfig", "--pki-dir", "pki"]);
            gateway
                .args([format!("--cluster-dns={}", subnets.dns()), format!("--ingress-address={}", subnets.ingress())]);
            gateway.args(self.settings.uplink.then(|| format!("--upstream-dns={}:53", subnets.hub().addr())));
            in_network_of(&hub.namespace, || Ok(gateway.spawn()?))
        })
        .await
    }

    /// pasta turns the hub's packets into ordinary sockets of the host, so the host's firewall needs no rule.
    pub(super) async fn uplink(&self, hub: &Hub) -> Infallible {
        let role = Role::new(None, "pasta");
        let (address, gateway) = (hub.subnets.hub_toward_uplink(), hub.subnets.uplink_gateway());
        keep_running(&role, || {
            let mut pasta = self.command(&role, machine::program("pasta")?)?;
            pasta.args(["--foreground", "--quiet", "--ipv4-only", "--config-net", "--ns-ifname", UPLINK]);
            // The hub has no name in the file system, and pasta gives up the right to open another's descriptors.
            pasta.stdin(hub.namespace.try_clone()?);
            pasta.args(["--netns", "/proc/self/fd/0", "--netns-only", "--no-netns-quit"]);
            pasta.args(["--address", &address.addr().to_string(), "--netmask", &address.prefix_len().to_string()]);
            pasta.args(["--gateway", &gateway.addr().to_string()]);
            // It must stay root to enter the hub, forward no port either way, and keep the host's loopback closed.
            pasta.args(["--runas", "0", "-t", "none", "-u", "none", "-T", "none", "-U", "none", "--no-map-gw"]);
            Ok(pasta.spawn()?)
        })
        .await
    }
}
