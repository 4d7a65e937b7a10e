//! How long one pod takes to start: through the cluster, and by the bare CRI calls that no cluster can avoid.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{WatchEvent, WatchParams};
use serde_json::json;
use skiff_cri::api::{
    ContainerConfig, ContainerMetadata, ImageSpec, LinuxContainerConfig, LinuxContainerSecurityContext,
    LinuxPodSandboxConfig, LinuxSandboxSecurityContext, NamespaceMode, NamespaceOption, PodSandboxConfig,
    PodSandboxMetadata,
};
use skiff_cri::{Containerd, Runtime};
use tokio::time::{sleep, timeout};

use crate::cluster::{Cluster, SkiffStatus};
use crate::round::{PATIENCE, milliseconds};

const PODS: usize = 5;
const COMMAND: [&str; 2] = ["sleep", "3600"];
/// Lets what follows a start, such as its events, end before the next.
const PAUSE: Duration = Duration::from_millis(300);

/// Milliseconds from sending each create until a watch shows the pod Ready.
pub async fn through_api(cluster: &Cluster, namespace: &str, image: &str) -> Result<Vec<f64>> {
    let pods = kube::Api::<Pod>::namespaced(skiff_control::connect(&cluster.kubeconfig).await?, namespace);
    let mut changes = pin!(pods.watch(&WatchParams::default(), "0").await?);
    let mut times = Vec::new();
    for number in 0..PODS {
        let container = json!({"name": "main", "image": image, "imagePullPolicy": "IfNotPresent", "command": COMMAND});
        let spec = json!({"containers": [container], "terminationGracePeriodSeconds": 1});
        let pod: Pod = serde_json::from_value(json!({"metadata": {"name": format!("pod-{number}")}, "spec": spec}))?;
        sleep(PAUSE).await;

        let start = Instant::now();
        pods.create(&Default::default(), &pod).await?;
        loop {
            let change = timeout(PATIENCE, changes.try_next()).await;
            match change
                .with_context(|| format!("a pod did not become Ready; do the nodes have {image}? See --archive"))??
            {
                Some(WatchEvent::Modified(seen)) if seen.metadata.name == pod.metadata.name && is_ready(&seen) => break,
                Some(WatchEvent::Error(status)) => bail!("the watch failed: {}", status.message),
                Some(_) => {}
                None => bail!("the watch ended"),
            }
        }
        times.push(milliseconds(start.elapsed()));
    }
    Ok(times)
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// Milliseconds for a sandbox and its container on one of skiff's nodes. Without labels, its agent ignores them.
pub async fn through_cri(skiff: &SkiffStatus, image: &str) -> Result<Vec<f64>> {
    let containerd =
        skiff.processes.iter().find(|process| process.label == "containerd").context("no containerd runs")?;
    let runtime = Containerd::at(format!("/proc/{}/root/run/containerd/containerd.sock", containerd.pid).into());
    let image = runtime.find_image(image).await?.with_context(|| format!("the node lacks {image}"))?.id;
    let namespace_options = Some(NamespaceOption { pid: NamespaceMode::Container.into(), ..Default::default() });
    let mut times = Vec::new();
    for number in 0..PODS {
        let name = format!("bare-{number}");
        let pod = PodSandboxConfig {
            metadata: Some(PodSandboxMetadata {
                name: name.clone(),
                uid: name.clone(),
                namespace: "bench".into(),
                attempt: 0,
            }),
            log_directory: "/run/bench".into(),
            hostname: name.clone(),
            linux: Some(LinuxPodSandboxConfig {
                cgroup_parent: format!("/{}/bench", skiff.id),
                security_context: Some(LinuxSandboxSecurityContext {
                    namespace_options: namespace_options.clone(),
                    ..Default::default()
                }),
                ..Default::default()
            }),
            ..Default::default()
        };
        let container = ContainerConfig {
            metadata: Some(ContainerMetadata { name: "main".into(), attempt: 0 }),
            image: Some(ImageSpec { image: image.clone(), ..Default::default() }),
            command: COMMAND.map(str::to_owned).into(),
            log_path: format!("{name}.log"),
            linux: Some(LinuxContainerConfig {
                security_context: Some(LinuxContainerSecurityContext {
                    namespace_options: namespace_options.clone(),
                    ..Default::default()
                }),
                ..Default::default()
            }),
            ..Default::default()
        };
        sleep(PAUSE).await;

        let start = Instant::now();
        let sandbox = runtime.run_sandbox(pod.clone(), "").await?;
        runtime.start_container(&runtime.create_container(&sandbox, pod, container).await?).await?;
        times.push(milliseconds(start.elapsed()));
    }
    Ok(times)
}
