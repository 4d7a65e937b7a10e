//! Keeps the one process of all simulated nodes running, and tells it which they are.

use std::convert::Infallible;
use std::process::Stdio;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use skiff_network::Subnets;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{Notify, watch};

use super::Supervisor;
use super::restarts::ended;
use crate::node::{Node, State};
use crate::orders::Report;
use crate::processes::Role;

/// The first two are lines for the fleet, and are empty until there has been a simulated node.
#[derive(Default)]
pub struct Fleet {
    wanted: watch::Sender<String>,
    confirmed: watch::Sender<String>,
    ended: Notify,
}

impl Fleet {
    /// True if the process must now be started.
    pub fn want(&self, nodes: &[Node]) -> bool {
        let describe = |Node { name, number, state, traits, .. }: &Node| {
            let (pods, is_partitioned) = (Subnets::simulated_pods(*number), *state != State::On);
            (
                name.clone(),
                json!({"pods": pods, "taints": traits.taints, "size": traits.size, "is_partitioned": is_partitioned}),
            )
        };
        let on: serde_json::Map<_, _> =
            nodes.iter().filter(|it| !it.is_real() && it.has_power()).map(describe).collect();
        let is_needed = !on.is_empty() || !self.wanted.borrow().is_empty();
        is_needed && self.wanted.send_replace(format!("{}\n", Value::from(on))).is_empty()
    }

    pub async fn settled(&self) -> Result<()> {
        let mut confirmed = self.confirmed.subscribe();
        tokio::select! {
            outcome = confirmed.wait_for(|line| *line == *self.wanted.borrow()) => Ok(outcome.map(drop)?),
            () = self.ended.notified() => anyhow::bail!("the simulated nodes fail; see `skiff logs --component fleet`"),
        }
    }

    async fn feed(&self, mut input: ChildStdin, output: ChildStdout) -> Result<Infallible> {
        let (mut wanted, mut answers) = (self.wanted.subscribe(), BufReader::new(output).lines());
        loop {
            let line = wanted.borrow_and_update().clone();
            input.write_all(line.as_bytes()).await?;
            answers.next_line().await?.context("it has ended")?;
            self.confirmed.send_replace(line);
            wanted.changed().await?;
        }
    }
}

impl Supervisor {
    pub(super) async fn simulated_nodes(&self) -> Infallible {
        let role = Role::new(None, "fleet");
        self.keep_trying(&role, async || {
            let mut command = self.skiff(&role)?;
            command.args(["--pki-dir", "pki", "--server", &self.settings.server().to_string()]);
            let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
            drop(command);
            self.report(&Report::Started(role.clone()));
            let (input, output) = child.stdin.take().zip(child.stdout.take()).context("it has no pipes")?;
            // The pipes break only as the process ends.
            tokio::select! {
                Ok(never) = self.fleet.feed(input, output) => Ok(never),
                status = child.wait() => {
                    self.fleet.ended.notify_waiters();
                    Err(ended(&role, status?))
                }
            }
        })
        .await
    }
}
