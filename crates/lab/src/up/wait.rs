//! Waits, through the API, until the cluster can be used.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use kube::api::{WatchEvent, WatchParams};
use kube::config::Kubeconfig;
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use crate::cluster::Cluster;
use crate::kubeconfig;
use crate::settings::Settings;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub async fn client(cluster: &Cluster, settings: &Settings) -> Result<Client> {
    let file = Kubeconfig::from_yaml(&kubeconfig::for_admin(cluster, settings)?)?;
    Ok(skiff_control::connect_with(file).await?)
}

/// The request waits in the socket's queue until the server is ready, so the first try is usually the last.
pub async fn for_api(client: &Client) -> Result<()> {
    while client.request_text(http::Request::get("/readyz").body(vec![])?).await.is_err() {
        tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
    }
    Ok(())
}

/// A node's status may date from before the cluster was stopped, so its Lease must be renewed `since` too.
pub async fn for_nodes(client: &Client, settings: &Settings, since: Option<Timestamp>) -> Result<()> {
    let is_renewed = |lease: &Lease| lease.spec.as_ref().and_then(|spec| Some(spec.renew_time.as_ref()?.0)) >= since;
    for_each_node(Api::namespaced(client.clone(), "kube-node-lease"), settings, is_renewed).await;

    let is_ready = |node: &Node| {
        let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
    };
    for_each_node(Api::all(client.clone()), settings, is_ready).await;
    Ok(())
}

/// Waits until the object that is named after each node has met the condition.
async fn for_each_node<K>(api: Api<K>, settings: &Settings, condition: impl Fn(&K) -> bool)
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let mut awaited: BTreeSet<_> = settings.each_node().map(|node| node.name).collect();
    loop {
        if let Ok(events) = api.watch(&WatchParams::default(), "0").await {
            let mut events = events.boxed_local();
            while let Ok(Some(event)) = events.try_next().await {
                if let WatchEvent::Added(object) | WatchEvent::Modified(object) = event
                    && condition(&object)
                    && awaited.remove(&object.name_any())
                    && awaited.is_empty()
                {
                    return;
                }
            }
        }
        tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
    }
}
