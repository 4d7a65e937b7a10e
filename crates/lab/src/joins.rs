//! The process that lets other machines in: it approves their certificates, and gives each its addresses and a tunnel.

mod approval;
#[cfg(test)]
mod tests;
mod tunnels;

use std::fs::File;
use std::net::Ipv4Addr;
use std::os::fd::AsFd;
use std::path::PathBuf;

use anyhow::Result;
use ipnet::Ipv4Net;
use serde::Deserialize;
use skiff_control::{Runtime, component};
use skiff_model::{Clock, Conditions, Kind, Meta, Random, object};
use skiff_network::Subnets;

/// On the Node of a joined machine: where that machine takes the tunnel's packets.
pub const ADDRESS_ANNOTATION: &str = "skiff.dev/tunnel-address";
/// How the name of each joined node ends, and that of no other. So no token can pass for a node of the lab.
pub const SUFFIX: &str = ".remote";

#[derive(clap::Args, Debug)]
pub struct Options {
    #[arg(long)]
    kubeconfig: PathBuf,
    block: Ipv4Net,
}

/// Runs on the host, with the hub's network namespace as standard input.
pub fn main(Options { kubeconfig, block }: Options) -> Result<()> {
    let hub = File::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let outcome = component::run(async {
        let client = skiff_control::connect(&kubeconfig).await?;
        let runtime = Runtime::new("skiff-joins", client, Clock::System, Random::from_os());
        let (subnets, _) = Subnets::around(block);
        tunnels::start(&runtime, subnets, hub.try_clone()?)?;
        approval::start(&runtime, subnets);
        match runtime.run().await {}
    });
    outcome.and(crate::block_on(tunnels::remove_all(&hub)))
}

/// The VXLAN identifier of a node's link. A link takes frames from anyone who has that, so it is not reused.
pub fn tunnel_id(node_uid: &str) -> u32 {
    u32::from_str_radix(&crate::sha256(node_uid.as_bytes())[..6], 16).unwrap_or_default()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    metadata: Meta,
    spec: Spec,
    status: Status,
}
object!(Node, Kind::NODE);

#[derive(Default, Deserialize)]
struct Spec {
    #[serde(rename = "podCIDR")]
    pods: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
}

impl Node {
    /// `None` unless it has joined.
    fn machine(&self) -> Option<Ipv4Addr> {
        self.metadata.annotation(ADDRESS_ANNOTATION).filter(|_| self.metadata.name.ends_with(SUFFIX))?.parse().ok()
    }
}

/// The joined nodes by their numbers. A node may have written its own `podCIDR`, so only the first to name one of
/// those for joined machines gets it.
fn numbered<'a>(
    nodes: impl IntoIterator<Item = &'a Node>,
    subnets: Subnets,
) -> std::collections::BTreeMap<u16, &'a Node> {
    let number = |node: &Node| {
        let pods: Ipv4Net = node.machine().and(node.spec.pods.as_ref())?.parse().ok()?;
        Subnets::JOINED.into_iter().find(|&number| subnets.pods(number) == pods)
    };
    let mut claims: Vec<_> = nodes.into_iter().filter_map(|node| Some((number(node)?, node))).collect();
    claims.sort_by_key(|(_, node)| std::cmp::Reverse(node.metadata.creation_timestamp));
    claims.into_iter().collect()
}
