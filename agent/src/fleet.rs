//! Many simulated nodes in one process. Each is a whole agent, with its own identity, connection and watches.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::FutureExt;
use ipnet::Ipv4Net;
use skiff_cri::Simulated;
use skiff_model::{Clock, Random};
use skiff_pki::{Authority, Identity, ServerConfig};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::{MANAGER, Machine, server};

/// Has room for a /24 on each node. These addresses lead nowhere, so they clash with nothing.
const POD_ADDRESSES: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10);
/// All at once would overflow the API server's queue of connections, and wait out TCP's retries.
const JOINING_AT_ONCE: usize = 64;

/// Runs simulated nodes
#[derive(clap::Parser, Debug)]
pub struct Options {
    /// How many, from node-1 on
    #[arg(long, value_name = "N")]
    nodes: usize,
    /// The API server
    #[arg(long, value_name = "ADDRESS:PORT")]
    server: SocketAddr,
    /// Holds the cluster's authority, which signs for each node, and fleet.crt and fleet.key for serving
    #[arg(long, value_name = "DIR")]
    pki_dir: PathBuf,
}

/// Runs until SIGTERM.
pub fn main(Options { nodes, server, pki_dir }: Options) -> Result<()> {
    skiff_control::component::run(async {
        let authority = Authority::load(&pki_dir)?;
        let file = |name| pki_dir.join(name);
        let tls = skiff_pki::server_config(&file("ca.crt"), &file("fleet.crt"), &file("fleet.key"))?;
        let (joining, mut running) = (Arc::new(Semaphore::new(JOINING_AT_ONCE)), JoinSet::new());
        let turns = Some(Arc::default());
        let mut last: Option<skiff_control::Runtime> = None;

        for (number, pod_cidr) in (1..=nodes).zip(POD_ADDRESSES.subnets(24)?.skip(1)) {
            let (name, turn) = (format!("node-{number}"), joining.clone().acquire_owned().await?);
            let credentials = authority.issue_client(&Identity::node(&name))?;
            let kubeconfig = credentials.kubeconfig(&name, server, authority.certificate());
            let client = skiff_control::connect_with(serde_json::from_value(kubeconfig)?).await?;
            let control = match &last {
                Some(neighbour) => neighbour.beside(client),
                None => skiff_control::Runtime::new(MANAGER, client, Clock::System, Random::from_os()),
            };
            let node = start(
                control.clone(),
                Machine { turns: turns.clone(), ..Machine::simulated(&name, pod_cidr) },
                tls.clone(),
            )
            .await;
            running.spawn(node.with_context(|| format!("cannot start {name}"))?);
            let joined = control.all_filled();
            control.spawn(joined.map(|()| drop(turn)));
            last = Some(control);
        }
        Ok(running.join_next().await.context("there are no nodes to run")??)
    })
}

async fn start(
    control: skiff_control::Runtime,
    machine: Machine,
    tls: ServerConfig,
) -> Result<impl Future<Output = ()>> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let runtime = Arc::new(Simulated::new(Clock::System, machine.pod_cidr));
    let pods = crate::start(&control, runtime.clone(), Machine { endpoint: listener.local_addr()?, ..machine });
    Ok(async move {
        tokio::select! {
            never = control.run() => match never {},
            never = skiff_pki::serve(listener, tls, server::service(pods, runtime)) => match never {},
        }
    })
}
