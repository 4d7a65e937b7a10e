//! What a cluster keeps from one `up` to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use skiff_model::Quantity;
use skiff_network::Subnets;

use crate::node::{Node, Runtime, State, Traits};
use crate::{problem, unknown};

/// The API server's port in the hub, where nothing else could have taken it.
pub const HUB_PORT: u16 = 6443;
pub const MAX_SIMULATED_NODES: u16 = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub nodes: Vec<Node>,
    /// Of the nodes for which none is named.
    pub runtime: Runtime,
    pub place: Place,
    pub offline: bool,
    /// Whether real nodes are connected to the outside: they are not offline, and the host has a way out.
    pub uplink: bool,
    pub ports: Vec<Port>,
    pub local_registries: BTreeSet<u16>,
    /// Each URL by the registry that it stands in for.
    pub mirrors: BTreeMap<String, String>,
    /// The agents' `--min-free-` options that were given, by the rest of their names.
    pub min_free: BTreeMap<String, Quantity>,
    /// As the user wrote it. Empty if nothing is recorded.
    pub audit_policy: String,
    pub notice_seconds: Option<u32>,
    pub evict_seconds: Option<u32>,
    pub autoscale_seconds: Option<u32>,
    pub loops_off: BTreeSet<String>,
    pub containerd: Option<PathBuf>,
    pub oci_runtime: Option<PathBuf>,
    /// The folder cannot hold overlays, so each container gets a copy of its image.
    pub copies_layers: bool,
    /// The API server's port on the host's loopback, once chosen.
    pub port: u16,
    /// Chosen once, unless the cluster was made for simulated nodes alone.
    pub subnets: Option<Subnets>,
    /// Set once other machines have been invited.
    pub door: Option<Door>,
    /// The process with which the cluster ends.
    pub bound_to: Option<u32>,
    /// The snapshot that is being put back. If that is cut short, the next `up` does it again.
    pub restoring: Option<String>,
    /// The files that hold a context for this cluster.
    pub kubeconfigs: BTreeSet<PathBuf>,
}

/// Where nodes find the control plane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Place {
    /// There has never been a real node.
    #[default]
    Loopback,
    Hub,
    /// In the hub of another machine. This one has a single node, and nothing else.
    Elsewhere(Tunnel),
}

/// A VXLAN link, as one of its ends sees it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tunnel {
    pub machine: Ipv4Addr,
    pub id: u32,
}

/// Where other machines reach the API server to join, until the last token expires.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Door {
    pub address: Ipv4Addr,
    pub until: Timestamp,
}

/// A TCP port of the host that leads into the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Port {
    pub host: NonZeroU16,
    pub address: Option<Ipv4Addr>,
    /// `ingress` or a node's name. Without it, any node.
    pub to: Option<String>,
    pub port: NonZeroU16,
}

impl Port {
    pub const INGRESS: &str = "ingress";

    pub fn on_host(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.address.unwrap_or(Ipv4Addr::LOCALHOST), self.host.get())
    }
}

/// A node that is asked for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub name: Option<String>,
    pub runtime: Option<Runtime>,
    pub traits: Traits,
}

impl Settings {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(serde_json::from_slice(&std::fs::read(path)?)?)
    }

    /// Gives each the lowest free number and, if it has none, the lowest free name.
    pub fn add_nodes(&mut self, requests: impl IntoIterator<Item = Request>) -> Result<()> {
        let mut names: BTreeSet<_> = self.nodes.iter().map(|node| node.name.clone()).collect();
        let taken: BTreeSet<_> = self.nodes.iter().map(|node| (node.runtime, node.number)).collect();
        let (mut usual_names, mut real, mut simulated) =
            ((1..).map(|number| format!("node-{number}")), 1..=Subnets::MAX_NODES, 1..=MAX_SIMULATED_NODES);
        for Request { name, runtime, traits } in requests {
            if let Place::Elsewhere(Tunnel { machine: server, .. }) = self.place {
                return Err(problem(format!("this machine only joined a cluster at {server}"), "add nodes there"));
            }
            let name = name.or_else(|| usual_names.find(|name| !names.contains(name))).unwrap_or_default();
            if !names.insert(name.clone()) {
                return Err(problem(format!("there is a node named {name} already"), "choose another name"));
            }
            let runtime = runtime.unwrap_or(self.runtime);
            let numbers = if runtime == Runtime::Sim { &mut simulated } else { &mut real };
            let number = numbers.find(|&number| !taken.contains(&(runtime, number))).ok_or_else(too_many)?;
            if runtime == Runtime::Sim && !traits.folders.is_empty() {
                return Err(problem(
                    format!("{name} is simulated, and so has no files"),
                    "give folders to a real node",
                ));
            }
            self.nodes.push(Node { name, runtime, number, state: State::On, traits });
        }
        if self.place == Place::Loopback && self.real_nodes().next().is_some() {
            self.place = Place::Hub;
        }
        Ok(())
    }

    pub fn node(&self, name: &str) -> Result<&Node> {
        let found = self.nodes.iter().find(|node| node.name == name);
        if found.is_none() && name.ends_with(crate::joins::SUFFIX) && self.has_control_plane() {
            return Err(problem(
                format!("{name} is no node of this machine"),
                "if it has joined, run this command on its own",
            ));
        }
        found.ok_or_else(|| unknown("node", name, self.nodes.iter().map(|node| &*node.name)))
    }

    pub fn real_nodes(&self) -> impl Iterator<Item = &Node> + Clone {
        self.nodes.iter().filter(|node| node.is_real())
    }

    pub fn needs_root(&self) -> bool {
        self.place != Place::Loopback
    }

    pub fn has_control_plane(&self) -> bool {
        !matches!(self.place, Place::Elsewhere(_))
    }

    pub fn subnets(&self) -> Result<Subnets> {
        self.subnets.context("the cluster has no addresses for real nodes")
    }

    /// Where the host reaches the API server.
    pub fn server(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }

    /// Where real nodes and their pods reach it.
    pub fn server_in_hub(&self) -> Result<SocketAddr> {
        Ok((self.subnets()?.hub().addr(), HUB_PORT).into())
    }

    pub fn snapshotter(&self) -> &'static str {
        if self.copies_layers { "native" } else { "overlayfs" }
    }

    /// Of a pod's link. A joined node's must leave room for the tunnel's headers.
    pub fn mtu(&self) -> u32 {
        if self.has_control_plane() { 1500 } else { 1450 }
    }
}

fn too_many() -> anyhow::Error {
    let what = format!("a cluster has at most {} real nodes, and {MAX_SIMULATED_NODES} simulated", Subnets::MAX_NODES);
    problem(what, "ask for fewer")
}
