//! `up`: makes or resumes a cluster, step by step.

mod check;
mod files;
mod start;
mod wait;

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use tokio::signal::unix::{SignalKind, signal};

use crate::cluster::{Cluster, Name};
use crate::home::Home;
use crate::settings::{Runtime, Settings, UpOptions};
use crate::user::User;
use crate::{block_on, kubeconfig, stop};

/// Returns when the nodes are Ready and pods can be made. `done` is told of each step as it finishes.
pub fn up(name: &Name, options: &UpOptions, done: &mut dyn FnMut(&str)) -> Result<()> {
    let kubeconfig = kubeconfig::target(options.kubeconfig.as_deref())?;
    let home = Home::open()?;
    let cluster = claim(&home, name, options)?;
    let before = cluster.is_complete().then(|| cluster.settings()).transpose()?;
    let settings = before.clone().map_or_else(|| Ok(Settings::new(options)), |it| it.resumed(name, options))?;
    let mut up = Up { home, cluster, before, settings, kubeconfig, started_from_rest: false };

    block_on(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let outcome = tokio::select! {
            outcome = up.steps(done) => outcome,
            _ = interrupt.recv() => Err(anyhow!("interrupted")),
            _ = terminate.recv() => Err(anyhow!("terminated")),
        };
        match outcome {
            Err(error) => Err(up.undo(error).await),
            success => success,
        }
    })
}

struct Up {
    home: Home,
    cluster: Cluster,
    /// `None` for a new cluster.
    before: Option<Settings>,
    settings: Settings,
    kubeconfig: PathBuf,
    /// Whether we started a cluster of which nothing ran.
    started_from_rest: bool,
}

impl Up {
    async fn steps(&mut self, done: &mut dyn FnMut(&str)) -> Result<()> {
        let note = self.check_machine().await?;
        done(&format!("Checked the machine{note}"));

        let mut supervisor = self.start_supervisor().await?;
        done(if supervisor.is_new() { "Issued certificates and started the processes" } else { "Found it running" });

        let client = wait::client(&self.cluster, &self.settings).await?;
        supervisor.oversee("the API server", wait::for_api(&client)).await?;
        done(&format!("The API server answers at https://{}", self.settings.server()));

        if self.settings.nodes > 0 {
            supervisor.oversee("the nodes", wait::for_nodes(&client, &self.settings, supervisor.started())).await?;
            let kind = if self.settings.runtime == Runtime::Sim { "simulated " } else { "" };
            let nodes = if self.settings.nodes == 1 { "node is" } else { "nodes are" };
            done(&format!("{} {kind}{nodes} Ready", self.settings.nodes));
        }

        self.settings.kubeconfigs.insert(self.kubeconfig.clone());
        self.cluster.save(&self.settings)?;
        kubeconfig::hand_over(&self.cluster, &self.settings, &self.kubeconfig)?;
        done(&format!("Switched to the context {} in {}", self.cluster.name.context(), self.kubeconfig.display()));
        Ok(())
    }

    /// Removes a new cluster and stops a resumed one. One that was running is left running.
    async fn undo(&self, error: anyhow::Error) -> anyhow::Error {
        let undone = match &self.before {
            None => stop::erase(&self.cluster).await,
            Some(before) if self.started_from_rest => stop::stop(&self.cluster).await.and(self.cluster.save(before)),
            Some(_) => Ok(()),
        };
        match undone {
            Ok(()) => error,
            Err(also) => anyhow!("{error:#}\n  and while cleaning up: {also:#}"),
        }
    }
}

/// Locks the cluster, or an empty folder for it, and becomes its owner.
fn claim(home: &Home, name: &Name, options: &UpOptions) -> Result<Cluster> {
    let owner = if Settings::new(options).has_real_nodes() { User::current() } else { home.user };
    loop {
        let cluster = home.claim(name, owner)?;
        let is_fresh = cluster.owner.uid == owner.uid && fs::read_dir(cluster.at("."))?.next().is_none();
        if is_fresh || cluster.is_complete() {
            cluster.owner.assume()?;
            return Ok(cluster);
        }
        // What a killed first `up` left was never handed to anyone.
        cluster.owner.act(|| block_on(stop::erase(&cluster)))?;
    }
}
