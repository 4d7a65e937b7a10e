//! One round on one cluster: each group of rows in turn, on a cluster that is made for it from nothing.

mod api;
mod lab;
mod real;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use crate::client::{connect, in_namespace};
use crate::cluster::Cluster;
use crate::process::{Process, total};
use crate::report::Samples;
use crate::rows::Row;
use crate::wide::{Size, Trial};

#[derive(clap::Args)]
pub struct Work {
    /// The groups of rows to measure [default: all but scale]
    #[arg(long, value_name = "GROUPS", value_delimiter = ',')]
    only: Vec<Group>,
    /// Where skiff keeps its data meanwhile. It must be on a real disk, or durable writes cost nothing
    #[arg(long, value_name = "DIR", default_value = "/var/tmp")]
    pub folder: PathBuf,
    /// How many simulated nodes the group `scale` has, each with 30 pods
    #[arg(long, value_name = "NODES", default_value_t = 5000)]
    fleet: usize,
    /// For how long pods come and go on them
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    churn: u32,
    /// How many pods fill one node
    #[arg(long, value_name = "PODS", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=110))]
    full_node: u32,
    /// How many pods are created, or scheduled, to measure a rate
    #[arg(long, value_name = "PODS", default_value_t = 5000, value_parser = clap::value_parser!(u32).range(1..))]
    creates: u32,
    /// How long a cluster rests before it counts as idle. Idle CPU is measured for twice as long
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    rest: u64,
    /// The image of the pods that run. It must have `sh`, `httpd`, and a `sleep` that takes fractions
    #[arg(long, default_value = "skiff.local/hello:1")]
    image: String,
    /// An archive with that image, to load into both clusters
    #[arg(long, value_name = "FILE")]
    archive: Option<PathBuf>,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Group {
    /// A control plane's start and idle memory
    ControlPlane,
    /// Many clusters at once, a whole test with one pod, and many real nodes
    Lab,
    /// Each verb, in JSON and in protobuf
    Requests,
    /// Lists and watches; the memory and a restart with many pods; rude clients
    Reads,
    /// Custom resources
    Operators,
    /// Pods placed on 1,000 nodes that are only objects
    Scheduling,
    /// Three nodes' start, and their idle agents
    Nodes,
    /// One pod's start
    Pod,
    /// A container's exit reaching a watch
    Exit,
    /// A ConfigMap's edit reaching a mounted file
    Edit,
    /// Many pods on one node: their start, and then the idle agent
    FullNode,
    /// A Service following its pod, among few Services and among many; and DNS
    Network,
    /// Large objects, and very many. It needs kubectl
    Wide,
    /// A long log and a large file. It needs kubectl
    Transfers,
    /// skiff alone, with thousands of simulated nodes
    Scale,
}

impl Work {
    fn has(&self, group: Group) -> bool {
        (self.only.is_empty() && group != Group::Scale) || self.only.contains(&group)
    }
}

pub fn run(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
    if work.has(Group::ControlPlane) && cluster.is_ours_to_start() {
        api::control_plane(cluster, work, samples)?;
    }
    if work.has(Group::Lab) && cluster.is_ours_to_start() {
        lab::run(cluster, work, samples)?;
    }
    if work.has(Group::Requests) {
        api::requests(cluster, work, samples)?;
    }
    if work.has(Group::Reads) && cluster.is_ours_to_start() {
        api::reading(cluster, work, samples)?;
    }
    if work.has(Group::Scale) && cluster.is_skiff() {
        api::at_scale(cluster, work, samples)?;
    }
    if work.has(Group::Operators) && cluster.is_ours_to_start() {
        api::operators(cluster, work, samples)?;
    }
    if work.has(Group::Scheduling) && cluster.is_ours_to_start() {
        api::placing(cluster, work, samples)?;
    }
    if [Group::Nodes, Group::Pod, Group::Exit, Group::Edit].into_iter().any(|group| work.has(group)) {
        real::nodes(cluster, work, samples)?;
    }
    if work.has(Group::Wide) && cluster.is_ours_to_start() {
        api::large_inputs(cluster, samples)?;
    }
    if work.has(Group::Transfers) {
        real::transfers(cluster, work, samples)?;
    }
    if work.has(Group::Network) {
        real::network(cluster, work, samples)?;
    }
    if work.has(Group::FullNode) {
        real::full_node(cluster, work, samples)?;
    }
    Ok(())
}

fn trial(
    cluster: &Cluster,
    size: Size,
    samples: &mut Samples,
    cases: impl AsyncFnOnce(&mut Trial) -> Result<()> + Send,
) -> Result<()> {
    in_namespace(cluster, async |namespace| {
        let mut trial = Trial { cluster, api: connect(cluster).await?, namespace, size, milliseconds: Vec::new() };
        cases(&mut trial).await?;
        trial.milliseconds.into_iter().for_each(|(case, time)| samples.add(Row::Wide(case, size), [time]));
        Ok(())
    })
}

fn idle_megabytes(cluster: &Cluster, work: &Work, role: &[&str]) -> Result<Option<f64>> {
    std::thread::sleep(Duration::from_secs(work.rest));
    total(&cluster.processes()?, role, Process::megabytes)
}
