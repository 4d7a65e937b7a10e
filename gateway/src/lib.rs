//! What a cluster's network needs once, and not on each node: its DNS, its Ingress, and Service rules for the host.
//!
//! It runs in the hub, so all of that outlives any node.

mod dns;
mod ingress;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::Context;
use skiff_control::{Runtime, component};
use skiff_model::{Clock, Random};
use skiff_network::services::{self, Place};
use tokio::net::{TcpListener, TcpStream};

/// Serves the cluster's names, its Ingresses, and its Services to the host
#[derive(clap::Parser)]
pub struct Options {
    /// How to reach the API server, and as whom
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
    /// Holds ingress.crt and ingress.key, for hosts that have no certificate of their own
    #[arg(long, value_name = "DIR")]
    pki_dir: PathBuf,
    /// Where to answer DNS questions
    #[arg(long, value_name = "ADDRESS")]
    cluster_dns: Ipv4Addr,
    /// Whom to ask for names outside the cluster. Without it, they do not exist
    #[arg(long, value_name = "ADDRESS")]
    upstream_dns: Option<SocketAddr>,
    /// Where to serve Ingresses
    #[arg(long, value_name = "ADDRESS")]
    ingress_address: Ipv4Addr,
    /// Keep Service rules too, which an agent does where there is one
    #[arg(long)]
    service_rules: bool,
}

/// Runs until SIGTERM.
pub fn main(options: Options) -> anyhow::Result<()> {
    component::run(async {
        let client = skiff_control::connect(&options.kubeconfig).await?;
        let runtime = Runtime::new("skiff-gateway", client, Clock::System, Random::from_os());
        if options.service_rules {
            services::start(&runtime, Place::Hub);
        }
        dns::start(&runtime, options.cluster_dns, options.upstream_dns).await.context("cannot serve DNS")?;
        ingress::start(&runtime, options.ingress_address, &options.pki_dir).await.context("cannot serve Ingresses")?;
        match runtime.run().await {}
    })
}

/// Gives each connection a task of its own.
async fn accept_all<F>(listener: TcpListener, serve: impl Fn(TcpStream, SocketAddr) -> F)
where
    F: Future<Output: Send> + Send + 'static,
{
    loop {
        match listener.accept().await {
            Ok((socket, client)) => drop(tokio::spawn(serve(socket, client))),
            Err(error) => {
                // Most likely out of file descriptors, which trying again at once would not cure.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
        }
    }
}
