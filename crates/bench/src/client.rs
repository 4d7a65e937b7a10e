//! A client of the cluster under test: its connection, a namespace to work in, and waiting.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use skiff_control::api::{Api, JSON};
use skiff_model::{Key, Kind, Random};

use crate::cluster::Cluster;

/// How long anything may take before the benchmark gives up.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub async fn connect(cluster: &Cluster) -> Result<Api> {
    Ok(Api::new(skiff_control::connect(&cluster.kubeconfig).await?, "skiff-bench"))
}

/// Runs `client` in a new namespace. In a cluster that will outlast the round, it is deleted afterwards.
pub fn in_namespace<T: Send>(cluster: &Cluster, client: impl AsyncFnOnce(&str) -> Result<T> + Send) -> Result<T> {
    cluster.reach(async || {
        let (api, name) = (connect(cluster).await?, Random::from_os().generate_name("skiff-bench-"));
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        api.write(Method::POST, &Kind::NAMESPACE.collection_path(""), &namespace).await?;
        // Kubernetes refuses pods until this account is there.
        until_exists_is(true, &api, &Kind::SERVICE_ACCOUNT.path(&Key::new(&name, "default"))).await?;

        let outcome = client(&name).await;
        if !cluster.is_ours_to_start() {
            delete_namespace(&api, &name).await?;
        }
        outcome
    })
}

pub async fn delete_namespace(api: &Api, name: &str) -> Result<()> {
    let path = Kind::NAMESPACE.path(&Key::cluster_wide(name));
    api.write(Method::DELETE, &path, &json!({})).await?;
    until_exists_is(false, api, &path).await
}

pub async fn until_exists_is(wanted: bool, api: &Api, path: &str) -> Result<()> {
    let is_missing = async || api.get::<Value>(path, JSON).await.is_err_and(|error| error.is(StatusCode::NOT_FOUND));
    until(async || Ok(is_missing().await != wanted)).await.context(path.to_owned())
}

/// Polls, with pauses that add at most a twentieth to the time.
pub async fn until(holds: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !holds().await? {
        ensure!(start.elapsed() < 5 * PATIENCE, "gave up waiting");
        tokio::time::sleep(start.elapsed() / 20).await;
    }
    Ok(())
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
