//! How a command talks to a cluster's supervisor: it gives one order, and then hears reports, a line of JSON each.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;

use crate::cluster::Cluster;
use crate::problem;
use crate::processes::Role;
use crate::settings::Settings;

/// In the cluster's folder. Only its owner can connect.
pub const SOCKET: &str = "supervisor.sock";
/// Generous, since a new node first imports every loaded image.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Bring the nodes and the door in line with the settings as they are now.
    Reload,
    /// Keep the store and the nodes' files still, until the caller hangs up.
    Hold,
    /// Nothing; the caller wants the reports.
    Listen,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// The order was carried out, or why not.
    Answer(Result<(), String>),
    Started(Role),
    Failed(String),
}

pub struct Line {
    reports: Lines<BufReader<UnixStream>>,
    logs: String,
}

impl Line {
    pub fn new(cluster: &Cluster, stream: UnixStream) -> Self {
        Self { reports: BufReader::new(stream).lines(), logs: cluster.path.join("logs").display().to_string() }
    }

    /// Returns when it is carried out.
    pub async fn order(cluster: &Cluster, order: Order) -> Result<Self> {
        let mut stream = UnixStream::connect(cluster.at(SOCKET)).await.context("cannot reach the supervisor")?;
        stream.write_all(format!("{}\n", serde_json::json!(order)).as_bytes()).await?;
        let mut line = Self::new(cluster, stream);
        let answer = line.wait_for("the supervisor", |report| match report {
            Report::Answer(answer) => Some(answer),
            _ => None,
        });
        answer.await?.map_err(anyhow::Error::msg)?;
        Ok(line)
    }

    /// Saves the settings, and returns when the supervisor has followed them.
    pub async fn reload(cluster: &Cluster, settings: &Settings) -> Result<Self> {
        cluster.save(settings)?;
        Self::order(cluster, Order::Reload).await
    }

    /// Waits for `condition`, but fails as soon as any process does.
    pub async fn oversee(&mut self, awaited: &str, condition: impl Future<Output = Result<()>>) -> Result<()> {
        let failure = self.wait_for(awaited, |report| if let Report::Failed(why) = report { Some(why) } else { None });
        tokio::select! {
            biased;
            failure = failure => Err(anyhow!(failure?)),
            outcome = condition => outcome.with_context(|| format!("cannot wait for {awaited}")),
        }
    }

    pub async fn wait_for<T>(&mut self, awaited: &str, mut pick: impl FnMut(Report) -> Option<T>) -> Result<T> {
        let found = async {
            while let Ok(Some(line)) = self.reports.next_line().await {
                if let Some(found) = pick(serde_json::from_str(&line)?) {
                    return Ok(found);
                }
            }
            Err(anyhow!("the supervisor was killed"))
        };
        let outcome = tokio::time::timeout(PATIENCE, found).await;
        outcome
            .map_err(|_| problem(format!("gave up waiting for {awaited}"), format!("see the logs in {}", self.logs)))?
    }
}
