//! Evicts a pod that takes more of the disk than its own limits allow. The kernel enforces none of them.

use std::sync::Arc;
use std::time::Duration;

use skiff_control::Event;
use skiff_cri::{Runtime, Stats};
use skiff_model::Quantity;

use crate::logs::rotation::older;
use crate::pod::{Container, Pod, Volume};
use crate::pods::{Folders, Pods};
use crate::{disk, pressure};

const INTERVAL: Duration = Duration::from_secs(5);

/// Pods without such limits cost nothing here.
pub async fn enforce(control: skiff_control::Runtime, pods: Pods, runtime: Arc<dyn Runtime>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let mut limited = pods.cache.all();
        limited.retain(|pod| {
            !pod.status.is_final() && pod.status.reason.is_none() && !pod.is_critical() && has_limits(pod)
        });
        if limited.is_empty() {
            continue;
        }
        // A runtime that does not answer is reported elsewhere.
        let Ok(stats) = runtime.stats().await else { continue };
        for pod in limited {
            let own: Vec<_> = stats.iter().filter(|stats| stats.pod.uid == pod.id().uid).collect();
            if let Some(message) = breach(&pods, &pod, &own).await {
                control.record(&crate::reporter(&pods.machine), Event::warning(&pod, "Evicted", &message));
                pods.end(pod.id(), pressure::eviction(message));
            }
        }
    }
}

fn has_limits(pod: &Pod) -> bool {
    pod.spec.all_containers().any(|container| limit_of(container).is_some()) || limited_volumes(pod).next().is_some()
}

/// A volume in memory keeps to its size by itself.
fn limited_volumes(pod: &Pod) -> impl Iterator<Item = &Volume> {
    pod.spec.mounted_volumes().filter(|it| it.empty_dir.medium.is_empty() && !it.empty_dir.size_limit.is_zero())
}

fn limit_of(container: &Container) -> Option<Quantity> {
    Some(container.resources.limits.get("ephemeral-storage")).filter(|limit| !limit.is_zero())
}

/// The first limit that the pod exceeds, in words.
async fn breach(pods: &Pods, pod: &Pod, stats: &[&Stats]) -> Option<String> {
    let exceeds = |bytes: u64, limit: Quantity| i128::from(bytes) > limit.units().into();
    let layer = |id: &str| stats.iter().find(|stats| stats.id == id).map_or(0, |stats| stats.disk_bytes);
    let history = pods.history(&pod.id().uid, None).await.ok()?;

    for volume in limited_volumes(pod) {
        let (folders, limit) = (Folders::of(&pods.machine, &pod.id().uid)?, volume.empty_dir.size_limit);
        if exceeds(disk::used_by(folders.volume(volume)).await, limit) {
            return Some(format!("Usage of EmptyDir volume {:?} exceeds the limit \"{limit}\".", volume.name));
        }
    }
    let total = pod.spec.all_containers().filter_map(limit_of).reduce(|sum, limit| sum + limit);
    if let Some(limit) = total {
        let layers: u64 = history.alive().map(|(_, run)| layer(&run.id)).sum();
        if exceeds(layers + disk::used_by(pods.machine.folder_of(&pod.id().uid)?).await, limit) {
            return Some(format!("Pod ephemeral local storage usage exceeds the total limit of containers {limit}."));
        }
    }
    for (name, run) in history.alive() {
        let Some(limit) = pod.spec.all_containers().find(|it| it.name == name).and_then(limit_of) else { continue };
        let logs = run.log.iter().flat_map(|log| [older(log), log.clone()]).filter_map(|file| file.metadata().ok());
        if exceeds(layer(&run.id) + logs.map(|file| file.len()).sum::<u64>(), limit) {
            return Some(format!("Container {name} exceeded its local ephemeral storage limit \"{limit}\"."));
        }
    }
    None
}
