//! What `up` is asked for, and how that changes a cluster's settings.

#[cfg(test)]
mod tests;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::value_parser;
use skiff_model::Quantity;

use crate::cluster::Name;
use crate::mirror::Mirror;
use crate::node::{Runtime, State};
use crate::node_options::amount;
use crate::settings::{MAX_SIMULATED_NODES, Port, Request, Settings};
use crate::{cluster_file, machine, problem, unknown};

const USUAL_NODES: u16 = 3;
pub const LEAST_NOTICE_SECONDS: u32 = 5;

#[derive(clap::Args, Debug, Default)]
pub struct UpOptions {
    /// A cluster file: nodes and their traits, ports, images, manifests and more
    #[arg(short, long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// How many nodes; 0 is a control plane alone [default: 3, or as many as the cluster has]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(..=i64::from(MAX_SIMULATED_NODES)))]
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
    #[arg(long, value_name = "PORT", value_parser = value_parser!(u16).range(1..))]
    pub local_registry: Vec<u16>,
    /// Pull a registry's images from a mirror first, as in docker.io=https://mirror.example. No URL ends that
    #[arg(long, value_name = "REGISTRY=URL")]
    pub registry_mirror: Vec<Mirror>,
    /// How long a node may be silent before it counts as lost [default: 50]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(i64::from(LEAST_NOTICE_SECONDS)..))]
    pub notice_seconds: Option<u32>,
    /// How long new pods stay on a lost node [default: 300]
    #[arg(long, value_name = "SECONDS")]
    pub evict_seconds: Option<u32>,
    /// How often each autoscaler measures [default: 15]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    pub autoscale_seconds: Option<u32>,
    /// Loops that are not to run, such as deployment,scheduler. With '' all run again
    #[arg(long, value_name = "LOOPS", value_delimiter = ',')]
    pub loops_off: Option<Vec<String>>,
    #[command(flatten)]
    pub programs: Programs,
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
    /// Destroy the new cluster when this process ends, and leave your usual kubeconfig alone
    #[arg(long, value_name = "PID", value_parser = value_parser!(u32).range(1..))]
    pub bound_to: Option<u32>,

    // Only a file gives these.
    #[arg(skip)]
    pub described_nodes: Option<Vec<Request>>,
    #[arg(skip)]
    pub ports: Option<Vec<Port>>,
    #[arg(skip)]
    pub images: Vec<PathBuf>,
    #[arg(skip)]
    pub manifests: Vec<PathBuf>,
}

#[derive(clap::Args, Debug, Default)]
pub struct Programs {
    /// The containerd that nodes run. A shim and a ctr in its folder are used too
    #[arg(long, value_name = "PATH")]
    pub containerd: Option<PathBuf>,
    /// What containerd starts containers with: runc, crun, or the path of either [default: runc]
    #[arg(long, value_name = "PROGRAM")]
    pub oci_runtime: Option<PathBuf>,
}

impl Programs {
    pub(crate) fn change(&self, settings: &mut Settings) -> Result<()> {
        for (asked, kept) in
            [(&self.containerd, &mut settings.containerd), (&self.oci_runtime, &mut settings.oci_runtime)]
        {
            *kept = asked.as_deref().map(machine::chosen_program).transpose()?.or(kept.take());
        }
        Ok(())
    }
}

impl UpOptions {
    /// Takes from the cluster file, if there is one, all that the command line leaves open.
    pub fn with_file(self) -> Result<Self> {
        let Some(path) = self.file.clone() else { return Ok(self) };
        cluster_file::fill_in(self, &path).with_context(|| format!("cannot use {}", path.display()))
    }

    /// The settings after this `up`. A cluster can gain nodes by it, but not lose or change any.
    pub(crate) fn settings(&self, name: &Name, before: Option<&Settings>) -> Result<Settings> {
        if before.is_some() && self.bound_to.is_some() {
            return Err(problem(
                format!("the cluster {name} exists, and would be destroyed at the end"),
                "use another --name",
            ));
        }
        let mut settings = before.cloned().unwrap_or_default();
        let (has, asked) = (settings.nodes.len(), self.nodes.map(usize::from));
        let swaps_runtime = has > 0 && self.runtime.is_some_and(|runtime| runtime != settings.runtime);
        if asked.is_some_and(|asked| asked < has) || swaps_runtime {
            let what = format!("the cluster {name} exists, with {has} nodes and --runtime {}", settings.runtime);
            let [up, rm, destroy] = ["up", "node rm", "destroy"].map(|command| name.command(command));
            let help = format!(
                "resume it with `{up}`, shrink it with `{rm}`, remove it with `{destroy}`, or use another --name"
            );
            return Err(problem(what, help));
        }
        settings.runtime = self.runtime.unwrap_or(settings.runtime);
        settings.nodes.iter_mut().for_each(|node| node.state = State::On);
        let count = asked.unwrap_or(if before.is_some() { has } else { USUAL_NODES.into() });
        settings.add_nodes(match &self.described_nodes {
            Some(described) => lacking(&settings, described, name)?,
            None => vec![Request::default(); count - has],
        })?;

        settings.offline = (settings.offline || self.offline) && !self.online;
        settings.local_registries.extend(&self.local_registry);
        settings.mirrors.extend(self.registry_mirror.iter().map(|it| (it.registry.clone(), it.url.clone())));
        settings.mirrors.retain(|_, url| !url.is_empty());
        settings.audit_policy = self.audit_policy.clone().unwrap_or(settings.audit_policy);
        settings.notice_seconds = self.notice_seconds.or(settings.notice_seconds);
        settings.evict_seconds = self.evict_seconds.or(settings.evict_seconds);
        settings.autoscale_seconds = self.autoscale_seconds.or(settings.autoscale_seconds);
        settings.bound_to = self.bound_to.or(settings.bound_to);
        if let Some(names) = &self.loops_off {
            settings.loops_off = names.iter().filter(|name| !name.is_empty()).cloned().collect();
        }
        if let Some(ports) = &self.ports {
            ports.iter().try_for_each(|port| check_port(port, &settings))?;
            let mut taken = std::collections::BTreeSet::new();
            if let Some(port) = ports.iter().find(|port| !taken.insert(port.on_host())) {
                anyhow::bail!("the file lists the port {} twice", port.host);
            }
            settings.ports.clone_from(ports);
        }
        let least = [("memory", self.min_free_memory), ("disk", self.min_free_disk), ("pids", self.min_free_pids)];
        settings.min_free.extend(least.into_iter().filter_map(|(name, amount)| Some((name.into(), amount?))));
        self.programs.change(&mut settings)?;
        Ok(settings)
    }
}

/// Those of a file's nodes that the cluster does not have yet.
fn lacking(settings: &Settings, described: &[Request], cluster: &Name) -> Result<Vec<Request>> {
    let existing: std::collections::BTreeMap<_, _> = settings.nodes.iter().map(|node| (&node.name, node)).collect();
    let mut lacking = Vec::new();
    for request in described {
        match request.name.as_ref().and_then(|name| existing.get(name)) {
            None => lacking.push(request.clone()),
            Some(node)
                if (node.runtime, &node.traits) == (request.runtime.unwrap_or(settings.runtime), &request.traits) => {}
            Some(node) => {
                let [rm, destroy] = [&format!("node rm {}", node.name), "destroy"].map(|it| cluster.command(it));
                let what = format!("{} exists, and is not as the file describes it", node.name);
                return Err(problem(what, format!("remove it with `{rm}`, or the whole cluster with `{destroy}`")));
            }
        }
    }
    Ok(lacking)
}

fn check_port(port: &Port, settings: &Settings) -> Result<()> {
    let mut ends: Vec<_> = settings.real_nodes().map(|node| &*node.name).collect();
    anyhow::ensure!(!ends.is_empty(), "the port {} would lead nowhere, as no node is real", port.host);
    ends.push(Port::INGRESS);
    port.to.as_deref().filter(|to| !ends.contains(to)).map_or(Ok(()), |to| Err(unknown("real node", to, ends)))
}
