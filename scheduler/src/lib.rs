//! Picks a node for each pod.
//!
//! Pods that ask for the same things have one *shape*, and one pass places all that wait with that shape: it
//! filters the nodes once, then gives each pod in turn the best of them. Start reading at `decide.rs`.

mod choose;
mod cluster;
mod decide;
mod explain;
mod filter;
mod ledger;
mod preempt;
mod schedule;
mod score;
mod shape;
mod topology;
mod trial;

use std::path::PathBuf;

use skiff_control::{Client, Runtime, component};
use skiff_model::{Clock, Random};

/// Picks a node for each pod
#[derive(clap::Parser)]
pub struct Options {
    /// How to reach the API server, and as whom
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: PathBuf,
}

/// Runs the scheduler until the process is told to stop.
pub fn main(options: Options) -> anyhow::Result<()> {
    component::run(async {
        let client = skiff_control::connect(&options.kubeconfig).await?;
        match assemble(client, Clock::System, Random::from_os()).run().await {}
    })
}

/// The scheduler, ready to [`run`](Runtime::run) against whatever stands behind `client`.
pub fn assemble(client: Client, clock: Clock, random: Random) -> Runtime {
    let runtime = Runtime::new("kube-scheduler", client, clock, random);
    schedule::start(&runtime);
    runtime
}
