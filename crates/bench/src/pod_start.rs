//! How long pods take to start: through the cluster, and by the bare CRI calls that no cluster can avoid.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use skiff_cri::api::{
    ContainerConfig, ContainerMetadata, ImageSpec, LinuxContainerConfig, LinuxContainerSecurityContext,
    LinuxPodSandboxConfig, LinuxSandboxSecurityContext, NamespaceMode, NamespaceOption, PodSandboxConfig,
    PodSandboxMetadata,
};
use skiff_cri::{Containerd, Runtime};
use tokio::time::sleep;

use crate::client::milliseconds;
use crate::cluster::SkiffStatus;
use crate::pods::{Pods, SLEEP, is_ready};

/// Lets what follows a start, such as its events, end before the next.
const PAUSE: Duration = Duration::from_millis(300);

/// Milliseconds from sending the creates of `count` pods, all at once, until a watch shows them all Ready.
pub async fn through_api(pods: &mut Pods, prefix: &str, count: u32, node: Option<&str>) -> Result<f64> {
    let mut waiting: BTreeSet<_> = (0..count).map(|number| format!("{prefix}-{number}")).collect();
    let create = |name: &String| {
        let mut manifest = pods.manifest(name, &SLEEP);
        manifest["spec"]["nodeName"] = node.into();
        pods.create(manifest)
    };
    sleep(PAUSE).await;

    let start = Instant::now();
    try_join_all(waiting.iter().map(create)).await?;
    pods.until(|pod| {
        is_ready(pod) && pod.metadata.name.as_ref().is_some_and(|it| waiting.remove(it)) && waiting.is_empty()
    })
    .await?;
    Ok(milliseconds(start.elapsed()))
}

/// Milliseconds for `count` sandboxes and their containers, on one of skiff's nodes. Without labels, its agent
/// ignores them.
pub async fn through_cri(skiff: &SkiffStatus, image: &str, prefix: &str, count: u32) -> Result<f64> {
    let containerd =
        skiff.processes.iter().find(|process| process.label == "containerd").context("no containerd runs")?;
    let runtime = Containerd::at(format!("/proc/{}/root/run/containerd/containerd.sock", containerd.pid).into());
    let image = runtime.find_image(image).await?.with_context(|| format!("the node lacks {image}"))?.id;
    let namespace_options = Some(NamespaceOption { pid: NamespaceMode::Container.into(), ..Default::default() });
    let start_one = async |number| {
        let name = format!("{prefix}-{number}");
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
            command: SLEEP.map(str::to_owned).into(),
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
        let sandbox = runtime.run_sandbox(pod.clone(), "").await?;
        runtime.start_container(&runtime.create_container(&sandbox, pod, container).await?).await
    };
    sleep(PAUSE).await;

    let start = Instant::now();
    try_join_all((0..count).map(start_one)).await?;
    Ok(milliseconds(start.elapsed()))
}
