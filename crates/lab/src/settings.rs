//! What `up` is asked for, and what a cluster keeps from one `up` to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use skiff_model::Quantity;
use skiff_network::Subnets;

use crate::cluster::Name;
use crate::mirror::Mirror;
use crate::problem;

/// The API server's port in the hub, where nothing else could have taken it.
const HUB_PORT: u16 = 6443;
const MAX_SIMULATED_NODES: i64 = 10_000;

#[derive(clap::Args, Debug, Default)]
pub struct UpOptions {
    /// How many nodes; 0 is a control plane alone [default: 3, or as many as the cluster has]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..=MAX_SIMULATED_NODES))]
    pub nodes: Option<u16>,
    /// What runs the containers [default: containerd, or what the cluster has]
    #[arg(long)]
    pub runtime: Option<Runtime>,
    /// Put the cluster's context in this file instead of your usual kubeconfig
    #[arg(long, value_name = "PATH")]
    pub kubeconfig: Option<PathBuf>,
    /// Give nodes and pods no way out of this machine, from now on
    #[arg(long)]
    pub offline: bool,
    /// Undo an earlier --offline
    #[arg(long, conflicts_with = "offline")]
    pub online: bool,
    /// Let nodes pull from a registry on this machine, as localhost:PORT/IMAGE
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    pub local_registry: Vec<u16>,
    /// Pull a registry's images from a mirror first, as in docker.io=https://mirror.example. No URL ends that
    #[arg(long, value_name = "REGISTRY=URL")]
    pub registry_mirror: Vec<Mirror>,
    /// Evict pods while the machine has less memory available than this [default: 100Mi]
    #[arg(long, value_name = "BYTES", value_parser = amount)]
    pub min_free_memory: Option<Quantity>,
    /// Clean up, and then evict pods, while the disk has less room than this [default: 500Mi]
    #[arg(long, value_name = "BYTES", value_parser = amount)]
    pub min_free_disk: Option<Quantity>,
    /// Evict pods while the machine has fewer process IDs left than this [default: 500]
    #[arg(long, value_name = "COUNT", value_parser = amount)]
    pub min_free_pids: Option<Quantity>,
    /// Record requests in logs/audit.log, as this audit.k8s.io/v1 Policy says. An empty file ends that
    #[arg(long, value_name = "FILE", value_parser = |path: &str| std::fs::read_to_string(path))]
    pub audit_policy: Option<String>,
}

fn amount(text: &str) -> Result<Quantity, &'static str> {
    text.parse::<Quantity>().ok().filter(|it| !it.is_negative()).ok_or("write an amount such as 0, 500Mi or 2G")
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Runtime {
    /// Real containers; needs root
    Containerd,
    /// Pretend containers that run nothing; needs no root
    Sim,
}

impl Display for Runtime {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(if *self == Self::Sim { "sim" } else { "containerd" })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub nodes: u16,
    pub runtime: Runtime,
    pub offline: bool,
    /// Whether real nodes are connected to the outside: they are not offline, and the host has a way out.
    pub uplink: bool,
    pub local_registries: BTreeSet<u16>,
    /// Each URL by the registry that it stands in for.
    #[serde(default)]
    pub mirrors: BTreeMap<String, String>,
    /// The agents' `--min-free-` options that were given, by the rest of their names.
    #[serde(default)]
    pub min_free: BTreeMap<String, Quantity>,
    /// As the user wrote it. Empty if nothing is recorded.
    #[serde(default)]
    pub audit_policy: String,
    /// The API server's port on the host's loopback, once chosen.
    pub port: u16,
    /// Chosen once, unless the nodes are simulated.
    pub subnets: Option<Subnets>,
    /// The files that hold a context for this cluster.
    pub kubeconfigs: BTreeSet<PathBuf>,
}

impl Settings {
    pub fn new(options: &UpOptions) -> Self {
        Self {
            nodes: options.nodes.unwrap_or(3),
            runtime: options.runtime.unwrap_or(Runtime::Containerd),
            offline: options.offline,
            uplink: false,
            local_registries: BTreeSet::new(),
            mirrors: BTreeMap::new(),
            min_free: BTreeMap::new(),
            audit_policy: String::new(),
            port: 0,
            subnets: None,
            kubeconfigs: BTreeSet::new(),
        }
        .adding(options)
    }

    /// The options that add to those of earlier runs.
    fn adding(mut self, options: &UpOptions) -> Self {
        self.local_registries.extend(&options.local_registry);
        self.mirrors.extend(options.registry_mirror.iter().map(|it| (it.registry.clone(), it.url.clone())));
        self.audit_policy = options.audit_policy.clone().unwrap_or(self.audit_policy);
        self.mirrors.retain(|_, url| !url.is_empty());
        let least =
            [("memory", options.min_free_memory), ("disk", options.min_free_disk), ("pids", options.min_free_pids)];
        self.min_free.extend(least.into_iter().filter_map(|(name, amount)| Some((name.into(), amount?))));
        self
    }

    pub fn read(path: &Path) -> Result<Self> {
        Ok(serde_json::from_slice(&std::fs::read(path)?)?)
    }

    /// The settings of an existing cluster after another `up`. It can gain nodes, but not lose or swap them.
    pub fn resumed(self, name: &Name, options: &UpOptions) -> Result<Self> {
        let (nodes, runtime) = (options.nodes.unwrap_or(self.nodes), options.runtime.unwrap_or(self.runtime));
        if nodes < self.nodes || (runtime != self.runtime && self.nodes > 0) {
            let what = format!("the cluster {name} exists, with --nodes {} --runtime {}", self.nodes, self.runtime);
            let (up, destroy) = (name.command("up"), name.command("destroy"));
            return Err(problem(
                what,
                format!("resume it with `{up}`, remove it with `{destroy}`, or use another --name"),
            ));
        }
        Ok(Self { nodes, runtime, offline: (self.offline || options.offline) && !options.online, ..self }
            .adding(options))
    }

    pub fn has_real_nodes(&self) -> bool {
        self.nodes > 0 && self.runtime == Runtime::Containerd
    }

    pub fn subnets(&self) -> Subnets {
        self.subnets.unwrap_or(Subnets::SIMULATED)
    }

    /// Where the host reaches the API server.
    pub fn server(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }

    /// Where nodes reach the API server.
    pub fn server_for_nodes(&self) -> SocketAddr {
        if self.has_real_nodes() { (self.subnets().hub().addr(), HUB_PORT).into() } else { self.server() }
    }

    pub fn each_node(&self) -> impl Iterator<Item = Node> + use<> {
        let (real, subnets) = (self.has_real_nodes(), self.subnets());
        (1..=self.nodes).map(move |number| Node {
            number,
            name: format!("node-{number}"),
            address: if real { subnets.node(number).addr() } else { Ipv4Addr::LOCALHOST },
        })
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Node {
    #[serde(skip)]
    pub number: u16,
    pub name: String,
    pub address: Ipv4Addr,
}

impl Node {
    /// Within the cluster's folder. A real node sees it as `/var/lib`.
    pub fn folder(&self) -> String {
        format!("nodes/{}", self.name)
    }

    /// The part of the node's folder that holds credentials, configuration and logs.
    pub fn skiff_folder(&self) -> String {
        format!("{}/skiff", self.folder())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resume(first: UpOptions, second: UpOptions) -> Result<Settings> {
        Settings::new(&first).resumed(&"lab".parse().unwrap(), &second)
    }

    fn nodes(count: u16) -> UpOptions {
        UpOptions { nodes: Some(count), ..Default::default() }
    }

    #[test]
    fn a_bare_up_changes_nothing() {
        let first = || UpOptions { runtime: Some(Runtime::Sim), offline: true, ..nodes(5) };
        assert_eq!(resume(first(), UpOptions::default()).unwrap(), Settings::new(&first()));
    }

    #[test]
    fn a_cluster_can_gain_nodes_but_not_lose_them() {
        assert_eq!(resume(nodes(1), nodes(2)).unwrap().nodes, 2);
        assert!(resume(nodes(2), nodes(1)).unwrap_err().to_string().contains("skiff destroy --name lab"));
    }

    #[test]
    fn the_runtime_is_settled_by_the_first_node() {
        let simulated = || UpOptions { runtime: Some(Runtime::Sim), ..nodes(1) };
        assert!(resume(nodes(0), simulated()).is_ok());
        assert!(resume(nodes(1), simulated()).is_err());
    }
}
