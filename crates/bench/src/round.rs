//! One round on one cluster: first a control plane alone, then three nodes, each made from nothing.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use skiff_control::api::{Api, JSON};
use skiff_model::{Key, Kind, Random};

use crate::cluster::Cluster;
use crate::process::{CONTROL_PLANE, NODE_AGENTS, Process, total};
use crate::report::{Row, Samples};
use crate::{creates, pod_start};

const NODES: usize = 3;
/// How long anything may take before the benchmark gives up.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Work {
    /// How many pods are created to measure the rate
    #[arg(long, value_name = "PODS", default_value_t = 5000, value_parser = clap::value_parser!(u32).range(1..))]
    creates: u32,
    /// How long a new cluster rests before its memory counts as idle
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    rest: u64,
    /// The image of the pod whose start is timed. It must have `sleep`
    #[arg(long, default_value = "skiff.local/hello:1")]
    image: String,
    /// An archive with that image, to load into both clusters
    #[arg(long, value_name = "FILE")]
    archive: Option<PathBuf>,
}

pub fn run(cluster: &Cluster, work: &Work, samples: &mut Samples) -> Result<()> {
    let start = Instant::now();
    cluster.with_nodes(0, || {
        if cluster.is_ours_to_start() {
            cluster.reach(async || Ok(connect(cluster).await?.get::<Value>("/api/v1/namespaces", JSON).await?))?;
            samples.add(Row::ControlPlaneUp, [milliseconds(start.elapsed())]);
            samples.add(Row::ControlPlaneMemory, idle_megabytes(cluster, work, CONTROL_PLANE)?);
        }
        let processes = cluster.processes()?;
        let rate = in_namespace(cluster, async |namespace| {
            creates::measure(cluster, namespace, work.creates, &processes).await
        })?;
        samples.add(Row::Creates, [rate.per_second]);
        samples.add(Row::CreateCpu, rate.cpu_microseconds);
        Ok(())
    })?;

    let start = Instant::now();
    cluster.with_nodes(NODES, || {
        if cluster.is_ours_to_start() {
            samples.add(Row::NodesUp, [milliseconds(start.elapsed())]);
            samples.add(Row::AgentMemory, idle_megabytes(cluster, work, NODE_AGENTS)?.map(|all| all / NODES as f64));
        }
        work.archive.iter().try_for_each(|archive| cluster.load(archive))?;
        samples.add(
            Row::PodStart,
            in_namespace(cluster, async |namespace| pod_start::through_api(cluster, namespace, &work.image).await)?,
        );
        if let Some(status) = cluster.skiff_status()? {
            samples.add(Row::BareCri, cluster.reach(async || pod_start::through_cri(&status, &work.image).await)?);
        }
        Ok(())
    })
}

fn idle_megabytes(cluster: &Cluster, work: &Work, role: &[&str]) -> Result<Option<f64>> {
    std::thread::sleep(Duration::from_secs(work.rest));
    total(&cluster.processes()?, role, Process::megabytes)
}

/// Runs `client` in a new namespace. In a cluster that will outlast the round, it is deleted afterwards.
fn in_namespace<T: Send>(cluster: &Cluster, client: impl AsyncFnOnce(&str) -> Result<T> + Send) -> Result<T> {
    cluster.reach(async || {
        let (api, name) = (connect(cluster).await?, Random::from_os().generate_name("skiff-bench-"));
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        api.write(Method::POST, &Kind::NAMESPACE.collection_path(""), &namespace).await?;
        // Kubernetes refuses pods until this account is there.
        until_exists_is(true, &api, &Kind::SERVICE_ACCOUNT.path(&Key::new(&name, "default"))).await?;

        let outcome = client(&name).await;
        if !cluster.is_ours_to_start() {
            let path = Kind::NAMESPACE.path(&Key::cluster_wide(&name));
            api.write(Method::DELETE, &path, &json!({})).await?;
            until_exists_is(false, &api, &path).await?;
        }
        outcome
    })
}

/// Polls, since nothing is being timed meanwhile.
async fn until_exists_is(wanted: bool, api: &Api, path: &str) -> Result<()> {
    let poll = async {
        while api.get::<Value>(path, JSON).await.is_err_and(|error| error.is(StatusCode::NOT_FOUND)) == wanted {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(5 * PATIENCE, poll).await.with_context(|| format!("gave up waiting on {path}"))
}

pub async fn connect(cluster: &Cluster) -> Result<Api> {
    Ok(Api::new(skiff_control::connect(&cluster.kubeconfig).await?, "skiff-bench"))
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
