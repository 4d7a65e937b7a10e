//! Many simulated nodes in one process. Each is a whole agent, with its own identity, connection and watches.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::FutureExt;
use ipnet::Ipv4Net;
use serde::Deserialize;
use skiff_cri::Simulated;
use skiff_model::{Clock, Random, Resources, Taint};
use skiff_pki::{Authority, Identity, ServerConfig};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use crate::pods::Turns;
use crate::{MANAGER, Machine, server};

/// All at once would overflow the API server's queue of connections, and wait out TCP's retries.
const JOINING_AT_ONCE: usize = 64;

/// Runs simulated nodes. Each line of input lists those that are on, and gets an empty line when they are
#[derive(clap::Parser, Debug)]
pub struct Options {
    /// The API server
    #[arg(long, value_name = "ADDRESS:PORT")]
    server: SocketAddr,
    /// Holds the cluster's authority, which signs for each node
    #[arg(long, value_name = "DIR")]
    pki_dir: PathBuf,
}

#[derive(Deserialize)]
struct Wanted {
    pods: Ipv4Net,
    taints: Vec<Taint>,
    size: Resources,
    is_partitioned: bool,
}

/// Runs until SIGTERM.
pub fn main(Options { server, pki_dir }: Options) -> Result<()> {
    skiff_control::component::run(async {
        let authority = Authority::load(&pki_dir)?;
        authority.issue_server("fleet", [Ipv4Addr::LOCALHOST])?.save(&pki_dir, "fleet")?;
        let file = |name| pki_dir.join(name);
        let tls = skiff_pki::server_config(&file("ca.crt"), &file("fleet.crt"), &file("fleet.key"))?;
        let joining = Arc::new(Semaphore::new(JOINING_AT_ONCE));
        let fleet = Fleet { server, authority, tls, joining, turns: Arc::default() };

        let mut nodes = BTreeMap::new();
        let mut lines =
            BufReader::new(Receiver::from_owned_fd(std::io::stdin().as_fd().try_clone_to_owned()?)?).lines();
        while let Some(line) = lines.next_line().await? {
            fleet.follow(&mut nodes, serde_json::from_str(&line)?).await?;
            _ = writeln!(std::io::stdout());
        }
        // The supervisor is gone, and the nodes run on as real ones would.
        std::future::pending().await
    })
}

struct Fleet {
    server: SocketAddr,
    authority: Authority,
    tls: ServerConfig,
    joining: Arc<Semaphore>,
    turns: Arc<Turns>,
}

/// From outside, a node that is cut off is one whose containers run on while its agent says nothing.
struct Node {
    runtime: Arc<Simulated>,
    agent: Option<JoinHandle<()>>,
}

impl Fleet {
    async fn follow(&self, nodes: &mut BTreeMap<String, Node>, wanted: BTreeMap<String, Wanted>) -> Result<()> {
        for (name, node) in nodes.iter_mut() {
            if let Some(agent) = node.agent.take_if(|_| wanted.get(name).is_none_or(|it| it.is_partitioned)) {
                agent.abort();
                _ = agent.await;
            }
        }
        nodes.retain(|name, _| wanted.contains_key(name));
        for (name, wanted) in wanted {
            let fresh = || Node { runtime: Simulated::new(Clock::System, wanted.pods).into(), agent: None };
            let node = nodes.entry(name.clone()).or_insert_with(fresh);
            if node.agent.is_none() && !wanted.is_partitioned {
                let agent = self.start(&name, wanted, node.runtime.clone()).await;
                node.agent = Some(agent.with_context(|| format!("cannot start {name}"))?);
            }
        }
        Ok(())
    }

    async fn start(&self, name: &str, wanted: Wanted, runtime: Arc<Simulated>) -> Result<JoinHandle<()>> {
        let turn = self.joining.clone().acquire_owned().await?;
        let credentials = self.authority.issue_client(&Identity::node(name))?;
        let kubeconfig = credentials.kubeconfig(name, self.server, self.authority.certificate());
        let client = skiff_control::connect_with(serde_json::from_value(kubeconfig)?).await?;
        let control = skiff_control::Runtime::new(MANAGER, client, Clock::System, Random::from_os());

        let (listener, tls) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, self.tls.clone());
        let machine = Machine {
            endpoint: listener.local_addr()?,
            taints: wanted.taints,
            turns: Some(self.turns.clone()),
            ..Machine::simulated(name, wanted.pods).sized(&wanted.size)
        };
        let pods = crate::start(&control, runtime.clone(), machine);
        control.spawn(control.all_filled().map(|()| drop(turn)));
        Ok(tokio::spawn(async move {
            tokio::select! {
                never = control.run() => match never {},
                never = skiff_pki::serve(listener, tls, server::service(pods, runtime)) => match never {},
            }
        }))
    }
}
