//! What a failed wait shows: the objects as they were last seen, and the nodes, pods, events and logs around them.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::LogParams;
use kube::{Api, ResourceExt};

use crate::{Cluster, Object, Result, condition};

const MOST_OBJECTS: usize = 5;
const MOST_LINES: usize = 30;
/// The cluster may be too broken to answer.
const PATIENCE: Duration = Duration::from_secs(10);

impl Cluster {
    pub(crate) async fn explain<K: Object>(&self, seen: &[K]) -> String {
        let statuses: String = seen.iter().take(MOST_OBJECTS).map(describe).collect();
        let (nodes, pods, events, logs) = tokio::join!(
            section("Nodes", self.table(["get", "nodes"])),
            section("Pods", self.table(["get", "pods", "-A", "-o", "wide"])),
            section("Latest events", self.events()),
            section("Logs", self.logs()),
        );
        [section(&format!("Last seen ({})", seen.len()), async { Ok(statuses) }).await, nodes, pods, events, logs]
            .concat()
    }

    /// If not all rows fit, those that look well go first.
    async fn table<const N: usize>(&self, words: [&str; N]) -> Result<String> {
        let table = self.skiff(words).await?;
        let mut rows: Vec<_> = table.lines().collect();
        if rows.len() > MOST_LINES {
            rows.sort_by_key(|row| row.contains(" Running ") || row.contains(" Ready "));
            rows.splice(MOST_LINES.., ["..."]);
        }
        Ok(rows.join("\n"))
    }

    async fn events(&self) -> Result<String> {
        let mut events = Api::<Event>::all(self.client()).list(&Default::default()).await?.items;
        events.sort_by_key(|event| event.resource_version().and_then(|revision| revision.parse::<u64>().ok()));
        let line = |Event { type_, reason, involved_object: about, message, .. }: &Event| {
            let [sort, reason, kind, name, message] =
                [type_, reason, &about.kind, &about.name, message].map(|it| it.as_deref().unwrap_or_default());
            format!("{sort} {reason} {kind}/{name}: {message}\n")
        };
        Ok(events[events.len().saturating_sub(MOST_LINES)..].iter().map(line).collect())
    }

    /// Of the pods that are not ready first.
    async fn logs(&self) -> Result<String> {
        let mut pods = Api::<Pod>::all(self.client()).list(&Default::default()).await?.items;
        pods.sort_by_cached_key(condition("Ready"));
        let logs = pods.iter().take(MOST_OBJECTS).flat_map(|pod| {
            let lists = pod.status.iter().flat_map(|it| [&it.init_container_statuses, &it.container_statuses]);
            lists.flatten().flatten().map(async move |container| {
                let api = Api::<Pod>::namespaced(self.client(), &pod.namespace().unwrap_or_default());
                let parameters =
                    LogParams { container: Some(container.name.clone()), tail_lines: Some(15), ..Default::default() };
                let log = api.logs(&pod.name_any(), &parameters).await.unwrap_or_default();
                log.lines().map(|line| format!("{}/{}: {line}\n", pod.name_any(), container.name)).collect::<String>()
            })
        });
        Ok(join_all(logs).await.concat())
    }
}

/// A line for each field of its status, and for each item of a list there.
fn describe(object: &impl Object) -> String {
    let (mut text, whole) = (format!("{}\n", object.name_any()), serde_json::json!(object));
    if object.meta().deletion_timestamp.is_some() {
        text += &format!("  is being deleted, and has the finalizers {:?}\n", object.finalizers());
    }
    for (field, value) in whole["status"].as_object().into_iter().flatten() {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        text.extend(items.iter().map(|item| format!("  {field}: {item}\n")));
    }
    text
}

async fn section(title: &str, content: impl Future<Output = Result<String>>) -> String {
    let content = tokio::time::timeout(PATIENCE, content)
        .await
        .map_or("no answer".into(), |it| it.unwrap_or_else(|error| error.0));
    let content = if content.is_empty() { "none" } else { &content };
    let indented = content.lines().map(|line| format!("  {}\n", line.replace(char::is_control, " ")));
    format!("\n{title}:\n{}", indented.collect::<String>())
}
