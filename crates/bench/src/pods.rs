//! The pods of one namespace, with a watch that says when each reaches a state.

use anyhow::{Context, Result, bail};
use futures::stream::LocalBoxStream;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{WatchEvent, WatchParams};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::client::PATIENCE;
use crate::cluster::Cluster;

pub const SLEEP: [&str; 2] = ["sleep", "3600"];

pub struct Pods {
    pub api: kube::Api<Pod>,
    changes: LocalBoxStream<'static, kube::Result<WatchEvent<Pod>>>,
    /// The resourceVersion of the last change.
    seen: String,
    image: String,
}

impl Pods {
    pub async fn watch(cluster: &Cluster, namespace: &str, image: &str) -> Result<Self> {
        let api = kube::Api::<Pod>::namespaced(skiff_control::connect(&cluster.kubeconfig).await?, namespace);
        let seen = api.list(&Default::default()).await?.metadata.resource_version.unwrap_or_default();
        let changes = api.watch(&WatchParams::default(), &seen).await?.boxed_local();
        Ok(Self { api, changes, seen, image: image.into() })
    }

    pub fn manifest(&self, name: &str, command: &[&str]) -> Value {
        let main = json!({"name": "main", "image": self.image, "imagePullPolicy": "IfNotPresent", "command": command});
        json!({"metadata": {"name": name}, "spec": {"containers": [main], "terminationGracePeriodSeconds": 1}})
    }

    pub async fn create(&self, manifest: Value) -> Result<()> {
        self.api.create(&Default::default(), &serde_json::from_value(manifest)?).await?;
        Ok(())
    }

    /// Waits for the next change that `is_wanted` accepts.
    pub async fn until(&mut self, mut is_wanted: impl FnMut(&Pod) -> bool) -> Result<()> {
        loop {
            let stalled = || format!("the pods make no progress; do the nodes have {}? See --archive", self.image);
            match timeout(PATIENCE, self.changes.try_next()).await.with_context(stalled)?? {
                Some(WatchEvent::Modified(pod)) => {
                    self.seen = pod.metadata.resource_version.clone().unwrap_or_default();
                    if is_wanted(&pod) {
                        return Ok(());
                    }
                }
                Some(WatchEvent::Error(status)) => bail!("the watch failed: {}", status.message),
                Some(_) => {}
                // Kubernetes ends a watch that falls behind.
                None => self.changes = self.api.watch(&WatchParams::default(), &self.seen).await?.boxed_local(),
            }
        }
    }

    pub async fn until_ready(&mut self, name: &str) -> Result<()> {
        self.until(|pod| is_named(pod, name) && is_ready(pod)).await
    }
}

pub fn is_named(pod: &Pod, name: &str) -> bool {
    pod.metadata.name.as_deref() == Some(name)
}

pub fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
