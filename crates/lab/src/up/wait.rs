//! Waits, through the API, until the cluster can be used.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use http::Method;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use skiff_control::api::Api;
use skiff_control::wait;
use skiff_model::{Key, Kind, Meta};
use skiff_network::VXLAN_PORT;

use crate::cluster::Cluster;
use crate::namespaces::in_network_of;
use crate::node::Node;
use crate::orders::{Line, Report};
use crate::processes::{AGENT, INIT};
use crate::settings::Settings;
use crate::{block_on, problem};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);
const TIME_TO_CROSS: Duration = Duration::from_secs(30);

/// A request waits in the socket's queue until the server is ready, so the first try is usually the last.
pub async fn for_control_plane(api: &Api, settings: &Settings) -> Result<()> {
    // The controller manager serves its metrics only once it has found each loop that is to be off.
    let paths =
        ["/readyz"].into_iter().chain((!settings.loops_off.is_empty()).then_some("/metrics/controller-manager"));
    for path in paths {
        while api.send(http::Request::get(path), Default::default()).await.is_err() {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        }
    }
    Ok(())
}

/// A `fresh` node's status may date from before it was stopped, so its Lease must be renewed `since` too.
pub async fn for_nodes(api: &Api, fresh: &[&Node], old: &[&Node], since: Timestamp) -> Result<()> {
    #[derive(Deserialize)]
    struct Lease {
        metadata: Meta,
        spec: Spec,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        renew_time: Option<Timestamp>,
    }
    let renewed = |Lease { metadata, spec }| (spec.renew_time >= Some(since)).then_some(metadata.name);
    for_each(api, &Kind::LEASE.collection_path("kube-node-lease"), fresh, renewed).await?;
    let ready = |node: skiff_model::Node| node.is_ready().then_some(node.metadata.name);
    for_each(api, &Kind::NODE.collection_path(""), &[fresh, old].concat(), ready).await
}

/// Until `passes` has given the name of each node.
async fn for_each<T: DeserializeOwned>(
    api: &Api,
    collection: &str,
    nodes: &[&Node],
    passes: impl Fn(T) -> Option<String>,
) -> Result<()> {
    let mut awaited: BTreeSet<_> = nodes.iter().map(|node| &*node.name).collect();
    let only = awaited.first().copied().filter(|_| nodes.len() == 1);
    if !awaited.is_empty() {
        let look = |object| (awaited.remove(&*passes(object)?) && awaited.is_empty()).then_some(());
        wait::until(api, collection, only, look).await?;
    }
    Ok(())
}

/// An administrator does this, since a node may not give itself a role.
pub async fn label(api: &Api, nodes: &[&Node]) -> Result<()> {
    let label = async |node: &&Node| {
        let (path, patch) =
            (Kind::NODE.path(&Key::cluster_wide(&node.name)), json!({"metadata": {"labels": node.traits.labels}}));
        api.write(Method::PATCH, &path, &patch).await.map(drop).with_context(|| format!("cannot label {}", node.name))
    };
    let labelled = nodes.iter().filter(|node| !node.traits.labels.is_empty());
    futures::stream::iter(labelled).map(label).buffer_unordered(64).try_collect().await
}

/// A joined machine reaches the API server only from inside its node, and as that node.
pub async fn through_tunnel(
    cluster: &Cluster,
    supervisor: &mut Line,
    fresh: &[&Node],
    old: &[&Node],
    since: Timestamp,
) -> Result<()> {
    let Some(&node) = fresh.first().or(old.first()) else { return Ok(()) };
    let since = if fresh.is_empty() { Timestamp::MIN } else { since };
    if cluster.process(AGENT, Some(&node.name))?.is_none() {
        let outcome = supervisor.wait_for("the node", |report| match report {
            Report::Started(role) if role.component == AGENT => Some(Ok(())),
            Report::Failed(why) => Some(Err(why)),
            _ => None,
        });
        outcome.await?.map_err(anyhow::Error::msg)?;
    }
    let init = cluster.process(INIT, Some(&node.name))?.context("the node has stopped")?;
    let (kubeconfig, node, (sender, outcome)) =
        (cluster.at(node.skiff_folder()).join("kubeconfig"), node.clone(), tokio::sync::oneshot::channel());
    let watch = async move || {
        for_nodes(&Api::new(skiff_control::connect(&kubeconfig).await?, "skiff"), &[&node], &[], since).await
    };
    std::thread::spawn(move || sender.send(in_network_of(&init, || block_on(watch()))));
    let unreachable = |_| {
        let help = format!(
            "let UDP port {VXLAN_PORT} pass both ways, with no NAT between the machines; if the node was removed there, destroy it here and join again"
        );
        problem("nothing comes through the tunnel to the control plane", help)
    };
    supervisor
        .oversee("the node", async { tokio::time::timeout(TIME_TO_CROSS, outcome).await.map_err(unreachable)?? })
        .await
}
