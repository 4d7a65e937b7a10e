//! Runs a node's pods.
//!
//! Two loops do most of the work: `node` keeps the Node and its Lease true, and `pods` brings the container runtime in line
//! with the pods that are bound here. The agent stores nothing, so a restarted one carries on with what it finds.

mod clean_up;
mod disk;
pub mod fleet;
mod health;
mod logs;
mod machine;
mod network;
mod node;
mod node_folders;
mod pod;
mod pods;
mod pressure;
mod renewal;
mod server;
mod storage_limits;
mod streams;
mod usage;
mod websocket;

use std::convert::Infallible;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use ipnet::Ipv4Net;
use skiff_control::{Client, Reporter};
use skiff_cri::{Containerd, Runtime};
use skiff_model::{Clock, Random, Resources, Taint};
use tokio::net::TcpListener;

pub use machine::Machine;

use crate::pods::Pods;

const MANAGER: &str = "skiff-agent";

/// Runs a node's pods
#[derive(clap::Parser, Debug)]
pub struct Options {
    /// How to reach the API server, and as whom
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: PathBuf,
    /// Holds ca.crt, and agent.crt and agent.key for serving
    #[arg(long, value_name = "DIR")]
    pub pki_dir: PathBuf,
    #[arg(long, value_name = "NAME")]
    pub node_name: String,
    /// The node's address, at which the API server asks for logs
    #[arg(long)]
    pub address: IpAddr,
    /// 0 takes any free port
    #[arg(long, default_value_t = 10250)]
    pub port: u16,
    /// The subnet that the node's CNI configuration gives to pods
    #[arg(long, value_name = "CIDR")]
    pub pod_cidr: Ipv4Net,
    #[arg(long, value_name = "SOCKET", default_value = "/run/containerd/containerd.sock")]
    pub containerd: PathBuf,
    /// Where pods' logs and files go
    #[arg(long, value_name = "DIR", default_value = "/var/lib/skiff/pods")]
    pub pod_dir: PathBuf,
    /// The cgroup under which containers run
    #[arg(long, value_name = "PATH", default_value = "/skiff")]
    pub cgroup_parent: String,
    /// Lists the images that must never be cleaned up, a full name on each line
    #[arg(long, value_name = "FILE")]
    pub loaded_images: Option<PathBuf>,
    /// A taint that the node registers with
    #[arg(long, value_name = "KEY=VALUE:EFFECT")]
    pub taint: Vec<Taint>,
    /// What the node offers to pods, in place of what the machine has, as in {"cpu": "2"}
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Resources>(text))]
    pub size: Option<Resources>,
    /// The node came by `skiff join`: renew its certificates, and never register it anew
    #[arg(long)]
    pub joined: bool,
    #[command(flatten)]
    pub settings: pods::Settings,
    #[command(flatten)]
    pub thresholds: pressure::Thresholds,
}

/// Runs until SIGTERM.
pub fn main(options: Options) -> anyhow::Result<()> {
    skiff_control::component::run(async {
        loop {
            until_renewal(&options).await?;
        }
    })
}

/// New certificates take effect as after a restart, which no container notices.
async fn until_renewal(options: &Options) -> anyhow::Result<()> {
    let file = |name| options.pki_dir.join(name);
    let tls = skiff_pki::server_config(&file("ca.crt"), &file("agent.crt"), &file("agent.key"))?;
    let listener = TcpListener::bind((options.address, options.port)).await;
    let listener = listener.with_context(|| format!("cannot listen on {}:{}", options.address, options.port))?;
    let client = skiff_control::connect(&options.kubeconfig).await?;

    let runtime: Arc<dyn Runtime> = Arc::new(Containerd::at(options.containerd.clone()));
    let machine = Machine { endpoint: listener.local_addr()?, ..Machine::this_one(options)? };
    let control = skiff_control::Runtime::new(MANAGER, client, Clock::System, Random::from_os());
    let pods = start(&control, runtime.clone(), machine);
    control.spawn(clean_up::age_images(pods.clone(), runtime.clone()));
    control.spawn(storage_limits::enforce(control.clone(), pods.clone(), runtime.clone()));
    control.spawn(logs::rotation::run(pods.clone(), runtime.clone()));
    tokio::select! {
        never = control.run() => match never {},
        never = skiff_pki::serve(listener, tls, server::service(pods, runtime)) => match never {},
        () = renewal::once_due(control.api(), options), if options.joined => Ok(()),
    }
}

/// Runs an agent that opens no socket, and so serves no logs. Dropping the future stops it as a crash would.
pub async fn run(
    client: Client,
    clock: Clock,
    random: Random,
    runtime: Arc<dyn Runtime>,
    machine: Machine,
) -> Infallible {
    let control = skiff_control::Runtime::new(MANAGER, client, clock, random);
    start(&control, runtime, machine);
    control.run().await
}

fn start(control: &skiff_control::Runtime, runtime: Arc<dyn Runtime>, machine: Machine) -> Pods {
    let machine = Arc::new(machine);
    let pods = Pods::start(control, runtime.clone(), machine.clone());
    let (nodes, health) = node::start(control, machine.clone());
    pressure::start(control, nodes, pods.clone(), runtime.clone());
    node_folders::start(control, machine);
    control.spawn(health::follow(runtime, pods.clone(), health));
    pods
}

fn reporter(machine: &Machine) -> Reporter {
    // The name by which tools know the events of a node's agent.
    Reporter { component: "kubelet".into(), host: Some(machine.name.clone()) }
}
