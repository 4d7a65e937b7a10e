//! `status` and `list`: what a cluster was set up as, and which of its processes run right now.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt::{self, Display};
use std::io::Read;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::Result;
use ipnet::Ipv4Net;
use jiff::Timestamp;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use serde::Serialize;

use crate::cluster::{Cluster, Name};
use crate::home::{self, Home};
use crate::node::{self, Runtime};
use crate::processes::{Process, SUPERVISOR};
use crate::settings::{Place, Port};
use crate::supervisor::{RESTARTS, Restarts};

pub fn status(name: &Name) -> Result<Status> {
    Status::of(Home::find(name)?)
}

/// Shows the status now, and again whenever a file in the cluster's folder is replaced, as its settings are.
pub fn follow_status(name: &Name, mut show: impl FnMut(Status)) -> Result<Infallible> {
    let watcher = inotify::init(CreateFlags::CLOEXEC)?;
    inotify::add_watch(&watcher, Home::find(name)?.at("."), WatchFlags::MOVED_TO)?;
    let mut changes = std::fs::File::from(watcher);
    loop {
        show(status(name)?);
        _ = changes.read(&mut [0; 4096])?;
    }
}

/// Every cluster in the home whose settings can be read.
pub fn list() -> Result<Vec<Status>> {
    let clusters = if home::location()?.exists() { Home::open()?.clusters() } else { Vec::new() };
    clusters.into_iter().filter(|cluster| cluster.settings().is_ok()).map(Status::of).collect()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub name: String,
    id: String,
    pub state: State,
    runtime: Runtime,
    /// `None` on a machine that has joined a cluster.
    server: Option<String>,
    /// The machine whose cluster this one has joined.
    joined: Option<Ipv4Addr>,
    folder: PathBuf,
    subnet: Option<Ipv4Net>,
    /// Where nodes and pods reach the host.
    host_address: Option<Ipv4Addr>,
    uplink: bool,
    ports: Vec<Port>,
    /// Where other machines can join now.
    join_address: Option<String>,
    loops_off: Vec<String>,
    /// How each is held. Only the components know, so it is for the caller to ask them.
    pub held_loops: BTreeMap<String, String>,
    nodes: Vec<Node>,
    processes: Vec<Process>,
    restarts: Vec<Restarts>,
}

#[derive(Serialize)]
struct Node {
    name: String,
    runtime: Runtime,
    address: Ipv4Addr,
    state: node::State,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    /// The supervisor was killed: all runs on, but nothing that dies is started again.
    Unsupervised,
    Stopped,
}

impl Status {
    fn of(cluster: Cluster) -> Result<Self> {
        let (settings, processes) = (cluster.settings()?, cluster.processes()?);
        let state = match processes.iter().any(|process| process.is(SUPERVISOR)) {
            true => State::Running,
            false if processes.is_empty() => State::Stopped,
            false => State::Unsupervised,
        };
        let restarts = std::fs::read(cluster.at(RESTARTS)).ok().filter(|_| state == State::Running);
        let describe = |node: &node::Node| Node {
            name: node.name.clone(),
            runtime: node.runtime,
            address: settings
                .subnets
                .filter(|_| node.is_real())
                .map_or(Ipv4Addr::LOCALHOST, |it| it.node(node.number).addr()),
            state: if state == State::Stopped { node::State::Off } else { node.state },
        };
        let subnets = settings.subnets.filter(|_| settings.place == Place::Hub);
        let door = settings.door.filter(|door| state == State::Running && door.until > Timestamp::now());
        Ok(Self {
            name: cluster.name.to_string(),
            id: cluster.id,
            runtime: settings.runtime,
            server: settings.has_control_plane().then(|| format!("https://{}", settings.server())),
            joined: if let Place::Elsewhere(tunnel) = settings.place { Some(tunnel.machine) } else { None },
            folder: cluster.path.to_string_lossy().into_owned().into(),
            subnet: subnets.map(|subnets| subnets.all()),
            host_address: subnets.map(|subnets| subnets.host().addr()),
            uplink: settings.uplink,
            join_address: door.map(|door| format!("{}:{}", door.address, settings.port)),
            nodes: settings.nodes.iter().map(describe).collect(),
            ports: settings.ports,
            loops_off: settings.loops_off.into_iter().collect(),
            held_loops: BTreeMap::new(),
            restarts: restarts.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default(),
            state,
            processes,
        })
    }

    pub fn server(&self) -> String {
        self.server.clone().or(self.joined.map(|server| format!("joined at {server}"))).unwrap_or_default()
    }

    pub fn is_serving(&self) -> bool {
        self.processes.iter().any(|process| process.is("apiserver"))
    }

    /// The nodes that are stopped or cut off, each with its state in words.
    pub fn troubles(&self) -> impl Iterator<Item = (&str, String)> {
        self.nodes.iter().filter(|node| node.state != node::State::On).map(|node| (&*node.name, node.state.to_string()))
    }

    /// As in `3 real, 50 simulated`.
    pub fn node_counts(&self) -> String {
        let count = |runtime| self.nodes.iter().filter(|node| node.runtime == runtime).count();
        let counts = [(count(Runtime::Containerd), "real"), (count(Runtime::Sim), "simulated")];
        let words: Vec<_> =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, sort)| format!("{count} {sort}")).collect();
        if words.is_empty() { "none".into() } else { words.join(", ") }
    }
}

impl Display for State {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let remedy = if self.state == State::Unsupervised { "; `skiff up` starts a new supervisor" } else { "" };
        writeln!(out, "Cluster:  {} ({}{remedy})", self.name, self.state)?;
        writeln!(out, "Server:   {}", self.server())?;
        if let Some(address) = &self.join_address {
            writeln!(out, "          and {address}, for machines that join")?;
        }
        writeln!(out, "Nodes:    {}", self.node_counts())?;
        for (node, state) in self.troubles().filter(|_| self.state != State::Stopped) {
            writeln!(out, "          {node} is {state}")?;
        }
        if let (Some(subnet), Some(host)) = (self.subnet, &self.host_address) {
            let uplink = if self.uplink { "with an uplink" } else { "offline" };
            writeln!(out, "Network:  {subnet}, {uplink}; this machine is {host}")?;
        }
        for port in &self.ports {
            writeln!(
                out,
                "          {} leads to port {} of {}",
                port.on_host(),
                port.port,
                port.to.as_deref().unwrap_or("any node")
            )?;
        }
        if !self.loops_off.is_empty() {
            writeln!(out, "Off:      {}", self.loops_off.join(", "))?;
        }
        for (name, hold) in &self.held_loops {
            writeln!(out, "Held:     the {name} loop is {hold}")?;
        }
        writeln!(out, "Folder:   {}", self.folder.display())?;

        let width =
            self.processes.iter().filter_map(|it| it.role.node.as_ref()).map(String::len).max().unwrap_or(0).max(8) + 3;
        if !self.processes.is_empty() {
            writeln!(out, "\n{:<21}{:<width$}PID", "COMPONENT", "NODE")?;
        }
        for Process { role, pid, .. } in &self.processes {
            writeln!(out, "{:<21}{:<width$}{pid}", role.component, role.node.as_deref().unwrap_or("-"))?;
        }
        if !self.restarts.is_empty() {
            writeln!(out, "\nStarted again:")?;
        }
        for Restarts { role, count, last_time, last_cause } in &self.restarts {
            let ago = jiff::SignedDuration::from_secs(last_time.duration_until(Timestamp::now()).as_secs());
            let times = if *count == 1 { "once,".into() } else { format!("{count} times, last") };
            writeln!(out, "  {role} {times} {ago:#} ago ({last_cause})")?;
        }
        Ok(())
    }
}
