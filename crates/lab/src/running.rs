//! A cluster that runs, locked for a command that changes it.

use anyhow::{Context, Result};
use http::{Method, StatusCode};
use skiff_control::api::Api;
use skiff_model::{Key, Kind};

use crate::cluster::{Cluster, Name};
use crate::home::Home;
use crate::orders::Line;
use crate::processes::SUPERVISOR;
use crate::settings::{Place, Settings, Tunnel};
use crate::{kubeconfig, node, problem};

pub struct Running {
    pub cluster: Cluster,
    pub settings: Settings,
}

impl Running {
    pub fn lock(name: &Name) -> Result<Self> {
        let cluster = Home::find(name)?;
        let is_whole = cluster.lock()? && cluster.is_complete() && cluster.settings()?.restoring.is_none();
        if !is_whole || cluster.process(SUPERVISOR, None)?.is_none() {
            return Err(problem(
                format!("the cluster {name} is not up"),
                format!("start it with `{}`", name.command("up")),
            ));
        }
        Ok(Self { settings: cluster.settings()?, cluster })
    }

    /// Changes the nodes or the door, or nothing if the supervisor cannot follow.
    pub async fn change(&mut self, edit: impl FnOnce(&mut Settings)) -> Result<()> {
        let before = self.settings.clone();
        edit(&mut self.settings);
        let outcome = Line::reload(&self.cluster, &self.settings).await;
        if outcome.is_err() {
            Line::reload(&self.cluster, &before).await?;
        }
        outcome.map(drop)
    }

    pub async fn api(&self) -> Result<Api> {
        kubeconfig::admin_api(&self.cluster, &self.settings).await
    }
}

/// Removes what a node has left that no longer runs: its Node and its disk. False if there was neither.
pub async fn forget(cluster: &Cluster, api: &Api, node: &str) -> Result<bool> {
    let (path, folder) = (Kind::NODE.path(&Key::cluster_wide(node)), node::folder(node));
    let had_object = match api.write(Method::DELETE, &path, &serde_json::json!({})).await {
        Err(error) if error.is(StatusCode::NOT_FOUND) => false,
        outcome => outcome.map(|_| true).with_context(|| format!("cannot delete the Node {node}"))?,
    };
    let had_disk = cluster.at(&folder).exists();
    cluster.remove_folder(&folder).map(|()| had_object || had_disk)
}

/// For what only the machine with the control plane can do.
pub fn refuse_if_joined(settings: &Settings) -> Result<()> {
    let Place::Elsewhere(Tunnel { machine: server, .. }) = settings.place else { return Ok(()) };
    Err(problem("this machine has only a node of the cluster", format!("run this command on {server}")))
}
