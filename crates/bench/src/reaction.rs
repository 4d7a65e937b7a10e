//! How soon a node passes news on: of a container's exit to the API, and of a ConfigMap's edit to a container.
//!
//! The container's side of each is the time at which it printed a line. So its node must have this machine's clock.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use futures::{AsyncBufReadExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{LogParams, Patch};
use serde_json::json;
use skiff_model::Timestamp;
use tokio::time::{sleep, timeout};

use crate::client::PATIENCE;
use crate::pods::{Pods, is_named};

const EXITS: usize = 5;
const EDITS: usize = 3;
/// Lets the status updates that follow a start end, since each makes a kubelet look at the pod's volumes again.
const SETTLING: Duration = Duration::from_secs(3);

/// Milliseconds from each container's last act until a watch shows it terminated.
pub async fn to_exits(pods: &mut Pods) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    for number in 0..EXITS {
        // The lifetimes differ, so as not to keep step with an agent that polls once a second.
        let (name, script) = (format!("exit-{number}"), format!("sleep 1.{}; echo bye", 2 * number));
        let mut manifest = pods.manifest(&name, &["sh", "-c", &script]);
        manifest["spec"]["restartPolicy"] = "Never".into();
        pods.create(manifest).await?;
        pods.until(|pod| is_named(pod, &name) && has_terminated(pod)).await?;
        let seen = Timestamp::now();
        times.push(seen.duration_since(first_line(pods, &name).await?).as_millis_f64());
    }
    Ok(times)
}

fn has_terminated(pod: &Pod) -> bool {
    let mut containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    containers.any(|container| container.state.as_ref().is_some_and(|state| state.terminated.is_some()))
}

/// Milliseconds from sending each edit until a container that looks every 10 ms sees it. The waits overlap.
pub async fn to_edits(pods: &mut Pods, namespace: &str) -> Result<Vec<f64>> {
    let maps = kube::Api::<ConfigMap>::namespaced(pods.api.clone().into_client(), namespace);
    let script = "until [ -e /settings/new ]; do sleep 0.01; done; echo seen; exec sleep 3600";
    let names: Vec<_> = (0..EDITS).map(|number| format!("edit-{number}")).collect();
    for name in &names {
        let map = json!({"metadata": {"name": name}, "data": {"old": "1"}});
        maps.create(&Default::default(), &serde_json::from_value(map)?).await?;
        let mut manifest = pods.manifest(name, &["sh", "-c", script]);
        manifest["spec"]["volumes"] = json!([{"name": "settings", "configMap": {"name": name}}]);
        manifest["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "settings", "mountPath": "/settings"}]);
        pods.create(manifest).await?;
        pods.until_ready(name).await?;
    }
    sleep(SETTLING).await;

    let mut sent = Vec::new();
    for name in &names {
        sent.push(Timestamp::now());
        maps.patch(name, &Default::default(), &Patch::Merge(json!({"data": {"new": "1"}}))).await?;
        sleep(Duration::from_millis(200)).await;
    }
    let seen = try_join_all(names.iter().map(|name| first_line(pods, name))).await?;
    Ok(seen.iter().zip(sent).map(|(seen, sent)| seen.duration_since(sent).as_millis_f64()).collect())
}

/// When a pod printed its first line. It waits for that.
async fn first_line(pods: &Pods, name: &str) -> Result<Timestamp> {
    let options = LogParams { follow: true, timestamps: true, ..Default::default() };
    let read = async { anyhow::Ok(pin!(pods.api.log_stream(name, &options).await?.lines()).try_next().await?) };
    let line = timeout(3 * PATIENCE, read).await??.with_context(|| format!("the pod {name} printed nothing"))?;
    Ok(line.split(' ').next().unwrap_or_default().parse()?)
}
