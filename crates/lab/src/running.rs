//! A cluster that runs, locked for a command that changes it.

use anyhow::Result;
use skiff_control::api::Api;

use crate::cluster::{Cluster, Name};
use crate::home::Home;
use crate::orders::{Line, Order};
use crate::processes::SUPERVISOR;
use crate::settings::{Place, Settings};
use crate::{kubeconfig, problem};

pub struct Running {
    pub cluster: Cluster,
    pub settings: Settings,
}

impl Running {
    pub fn lock(name: &Name) -> Result<Self> {
        let cluster = Home::find(name)?;
        if !cluster.lock()? || cluster.process(SUPERVISOR, None)?.is_none() {
            return Err(problem(
                format!("the cluster {name} is not running"),
                format!("start it with `{}`", name.command("up")),
            ));
        }
        Ok(Self { settings: cluster.settings()?, cluster })
    }

    /// Changes the nodes or the door, or nothing if the supervisor cannot follow.
    pub async fn change(&mut self, edit: impl FnOnce(&mut Settings)) -> Result<()> {
        let before = self.settings.clone();
        edit(&mut self.settings);
        self.cluster.save(&self.settings)?;
        let outcome = Line::order(&self.cluster, Order::Reload).await;
        if outcome.is_err() {
            self.cluster.save(&before)?;
            Line::order(&self.cluster, Order::Reload).await?;
        }
        outcome.map(drop)
    }

    pub async fn api(&self) -> Result<Api> {
        kubeconfig::admin_api(&self.cluster, &self.settings).await
    }
}

/// For what only the machine with the control plane can do.
pub fn refuse_if_joined(settings: &Settings) -> Result<()> {
    let Place::Elsewhere(server) = settings.place else { return Ok(()) };
    Err(problem("this machine has only a node of the cluster", format!("run this command on {server}")))
}
