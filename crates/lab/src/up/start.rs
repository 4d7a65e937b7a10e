//! Starts the supervisor, and listens to it for as long as `up` waits.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::ChildStdout;

use super::{Up, files};
use crate::cluster::Cluster;
use crate::problem;
use crate::processes::{self, INIT, Role, SKIFF, SUPERVISOR};

/// Below the ports that the kernel gives to outgoing connections, one of which might hold ours while we are down.
const PORTS: Range<u16> = 20000..30000;
/// Generous, since a new node first imports every loaded image.
const PATIENCE: Duration = Duration::from_secs(300);

impl Up {
    /// Leaves a supervisor with the right settings alone. A new one adopts the nodes that still run.
    pub(super) async fn start_supervisor(&mut self) -> Result<Supervisor> {
        let (id, owner) = (&self.cluster.id, self.cluster.owner.uid);
        let running = processes::find(id, owner)?;
        let logs = self.cluster.path.join("logs").display().to_string();
        if self.before.as_ref() == Some(&self.settings) && running.iter().any(|process| process.is(SUPERVISOR)) {
            return Ok(Supervisor { reports: None, started: None, logs });
        }
        self.started_from_rest = running.is_empty();
        if !running.is_empty() {
            // Asked politely, the supervisor would take the nodes with it.
            processes::stop(id, owner, Signal::KILL, |process| process.is(SUPERVISOR)).await?;
            processes::stop(id, owner, Signal::TERM, |process| !process.is(INIT) || self.before.is_none()).await?;
        }

        let listener = self.listen()?;
        self.settings.port = listener.local_addr()?.port();
        self.cluster.save(&self.settings)?;
        files::write(&self.cluster, &self.settings)?;
        let started = Some(Timestamp::now());
        Ok(Supervisor { reports: spawn(&self.cluster, listener)?.map(BufReader::new), started, logs })
    }

    fn listen(&self) -> Result<TcpListener> {
        let unusable = |error, help| problem(format!("cannot listen on {}: {error}", self.settings.server()), help);
        let listener = if self.before.is_some() {
            let help = format!("stop what uses that port; `ss -ltnp sport = {}` names it", self.settings.port);
            TcpListener::bind(self.settings.server()).map_err(|error| unusable(error, help))?
        } else {
            let kept: Vec<_> = self.home.all_settings().iter().map(|other| other.port).collect();
            let ports = PORTS.cycle().skip(self.seed() % PORTS.len()).take(PORTS.len());
            let mut free = ports.filter(|port| !kept.contains(port)).map(|port| (Ipv4Addr::LOCALHOST, port));
            let help = "see that the loopback link is up: `ip link set lo up`";
            free.find_map(|address| TcpListener::bind(address).ok())
                .ok_or_else(|| problem("cannot listen on any port of 127.0.0.1", help))?
        };
        Ok(listener)
    }
}

/// The listener goes along as standard input, so requests queue on it from this moment on.
fn spawn(cluster: &Cluster, listener: TcpListener) -> Result<Option<ChildStdout>> {
    let mut command = Role::new(None, SUPERVISOR).command(&cluster.id, &cluster.at("."), SKIFF)?;
    command.args([SUPERVISOR, &cluster.id]).current_dir(cluster.at("."));
    let child = command.stdin(OwnedFd::from(listener)).stdout(Stdio::piped()).spawn();
    Ok(child.context("cannot start the supervisor")?.stdout)
}

pub struct Supervisor {
    /// A line for each failure, as a JSON string. `None`, like `started`, if we found it running.
    reports: Option<BufReader<ChildStdout>>,
    started: Option<Timestamp>,
    logs: String,
}

impl Supervisor {
    pub fn is_new(&self) -> bool {
        self.started.is_some()
    }

    pub fn started(&self) -> Option<Timestamp> {
        self.started
    }

    /// Waits for `condition`, but fails as soon as any process does.
    pub async fn oversee(&mut self, awaited: &str, condition: impl Future<Output = Result<()>>) -> Result<()> {
        let logs = self.logs.clone();
        tokio::select! {
            biased;
            failure = self.failure() => Err(failure),
            outcome = tokio::time::timeout(PATIENCE, condition) => match outcome {
                Ok(outcome) => outcome.with_context(|| format!("cannot wait for {awaited}")),
                Err(_) => Err(problem(format!("gave up waiting for {awaited}"), format!("see the logs in {logs}"))),
            },
        }
    }

    async fn failure(&mut self) -> anyhow::Error {
        let Some(reports) = &mut self.reports else { return std::future::pending().await };
        let mut line = String::new();
        let report = reports.read_line(&mut line).await.ok().and_then(|_| serde_json::from_str::<String>(&line).ok());
        anyhow!(report.unwrap_or("the supervisor was killed".into()))
    }
}
