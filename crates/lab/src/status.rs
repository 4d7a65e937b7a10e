//! `status`: what a cluster was set up as, and which of its processes run right now.

use std::fmt::{self, Display};
use std::path::PathBuf;

use anyhow::Result;
use ipnet::Ipv4Net;
use serde::Serialize;

use crate::cluster::Name;
use crate::home::Home;
use crate::processes::{self, Process, SUPERVISOR};
use crate::settings::{Node, Runtime};

pub fn status(name: &Name) -> Result<Status> {
    let cluster = Home::find(name)?;
    let settings = cluster.settings()?;
    let processes = processes::find(&cluster.id, cluster.owner.uid)?;
    let state = match processes.iter().any(|process| process.is(SUPERVISOR)) {
        true => State::Running,
        false if processes.is_empty() => State::Stopped,
        false => State::Unsupervised,
    };
    Ok(Status {
        name: name.to_string(),
        id: cluster.id,
        state,
        runtime: settings.runtime,
        server: format!("https://{}", settings.server()),
        folder: cluster.path.to_string_lossy().into_owned().into(),
        subnet: settings.subnets.filter(|_| settings.has_real_nodes()).map(|subnets| subnets.all()),
        host_address: settings
            .subnets
            .filter(|_| settings.has_real_nodes())
            .map(|subnets| subnets.host().addr().to_string()),
        uplink: settings.uplink,
        nodes: settings.each_node().collect(),
        processes,
    })
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    name: String,
    id: String,
    state: State,
    runtime: Runtime,
    server: String,
    folder: PathBuf,
    subnet: Option<Ipv4Net>,
    /// Where nodes and pods reach the host.
    host_address: Option<String>,
    uplink: bool,
    nodes: Vec<Node>,
    processes: Vec<Process>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Running,
    /// The supervisor was killed: all runs on, but nothing that dies is started again.
    Unsupervised,
    Stopped,
}

impl Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let state = match self.state {
            State::Running => "running",
            State::Unsupervised => "running without its supervisor; `skiff up` starts a new one",
            State::Stopped => "stopped",
        };
        let nodes = match (self.nodes.len(), self.runtime) {
            (0, _) => "none".into(),
            (count, Runtime::Sim) => format!("{count}, simulated"),
            (count, Runtime::Containerd) => format!("{count}, on containerd"),
        };
        writeln!(out, "Cluster:  {} ({state})", self.name)?;
        writeln!(out, "Server:   {}", self.server)?;
        writeln!(out, "Nodes:    {nodes}")?;
        if let (Some(subnet), Some(host)) = (self.subnet, &self.host_address) {
            let uplink = if self.uplink { "with an uplink" } else { "offline" };
            writeln!(out, "Network:  {subnet}, {uplink}; this machine is {host}")?;
        }
        writeln!(out, "Folder:   {}", self.folder.display())?;
        if !self.processes.is_empty() {
            writeln!(out, "\n{:<21}{:<11}PID", "COMPONENT", "NODE")?;
        }
        for Process { role, pid, .. } in &self.processes {
            writeln!(out, "{:<21}{:<11}{pid}", role.component, role.node.as_deref().unwrap_or("-"))?;
        }
        Ok(())
    }
}
