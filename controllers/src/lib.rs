//! The controllers, one module each. Every one has a `start`, an `observe` and a `compare`.

mod admission_policy;
mod api_service;
mod autoscaler;
mod cron_job;
mod daemon_set;
mod deployment;
mod disruption;
mod endpoints;
mod eviction;
#[cfg(test)]
mod fixtures;
mod flow_schema;
mod garbage;
mod inventory;
mod job;
mod load_balancer;
mod namespace;
mod node_health;
mod quota;
mod replica_set;
mod role_aggregation;
mod root_ca;
mod scale;
mod service_account;
mod signer;
mod stateful_set;
mod storage;
mod token_secret;
mod workload;

use std::path::PathBuf;

use skiff_control::{Client, Runtime, component};
use skiff_model::{Clock, Random, nearest};
use skiff_pki::Authority;

pub use crate::node_health::USUAL_GRACE_SECONDS;

/// Runs the controllers
#[derive(clap::Parser)]
pub struct Options {
    /// How to reach the API server, and as whom
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: PathBuf,
    /// The folder with the cluster's ca.crt, which pods get, and ca.key, which signs certificate requests
    #[arg(long, value_name = "DIR")]
    pub pki_dir: PathBuf,
    /// The block that LoadBalancer Services get their addresses from, as large as that of all Services
    #[arg(long, value_name = "CIDR")]
    pub load_balancer_addresses: Option<ipnet::Ipv4Net>,
    #[command(flatten)]
    pub pace: Pace,
    /// Loops that are to make no pass
    #[arg(long, value_name = "LOOPS", value_delimiter = ',')]
    pub loops_off: Vec<String>,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Pace {
    /// How long a node may be silent before it counts as lost
    #[arg(long, value_name = "SECONDS", default_value_t = Pace::default().node_grace_seconds, value_parser = 5..)]
    pub node_grace_seconds: i64,
    /// How often each autoscaler measures
    #[arg(long, value_name = "SECONDS", default_value_t = Pace::default().autoscale_seconds, value_parser = 1..)]
    pub autoscale_seconds: i64,
}

impl Default for Pace {
    fn default() -> Self {
        Self { node_grace_seconds: USUAL_GRACE_SECONDS, autoscale_seconds: 15 }
    }
}

/// Runs the controllers until the process is told to stop.
pub fn main(options: Options) -> anyhow::Result<()> {
    component::run(async {
        let client = skiff_control::connect(&options.kubeconfig).await?;
        let authority = Authority::load(&options.pki_dir)?;
        let runtime = assemble(client, Clock::System, Random::from_os(), authority.certificate(), options.pace);
        signer::start(&runtime, authority);
        options.load_balancer_addresses.inspect(|block| load_balancer::start(&runtime, *block));
        let mut known = runtime.panel().names();
        known.extend(["load-balancer", "scheduler"]);
        if let Some(unknown) = options.loops_off.iter().find(|name| !known.contains(&name.as_str())) {
            let nearest = nearest(unknown, known).unwrap_or_default();
            anyhow::bail!("there is no loop named {unknown:?}; the nearest is {nearest:?}");
        }
        runtime.leave_off(&options.loops_off);
        match runtime.run().await {}
    })
}

/// All controllers, ready to [`run`](Runtime::run) against whatever stands behind `client`.
pub fn assemble(client: Client, clock: Clock, random: Random, root_ca: &str, pace: Pace) -> Runtime {
    let runtime = Runtime::new("kube-controller-manager", client, clock, random);
    replica_set::start(&runtime);
    deployment::start(&runtime);
    daemon_set::start(&runtime);
    stateful_set::start(&runtime);
    job::start(&runtime);
    cron_job::start(&runtime);
    autoscaler::start(&runtime, pace.autoscale_seconds);
    disruption::start(&runtime);
    storage::start(&runtime);
    node_health::start(&runtime, pace.node_grace_seconds);
    eviction::start(&runtime);
    service_account::start(&runtime);
    root_ca::start(&runtime, root_ca);
    token_secret::start(&runtime, root_ca);
    role_aggregation::start(&runtime);
    flow_schema::start(&runtime);
    api_service::start(&runtime);
    admission_policy::start(&runtime);
    endpoints::start(&runtime);

    let inventory = inventory::Inventory::start(&runtime);
    garbage::start(&runtime, &inventory);
    namespace::start(&runtime, &inventory);
    quota::start(&runtime, &inventory);
    runtime
}
