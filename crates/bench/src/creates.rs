//! Durable pod creates a second, from 32 clients with a connection each.

use std::cell::Cell;
use std::time::Instant;

use anyhow::Result;
use futures::future::try_join_all;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use skiff_control::api::{Api, JSON};
use skiff_model::Kind;

use crate::cluster::Cluster;
use crate::process::{Process, SERVER, total};
use crate::round::connect;

const CLIENTS: u32 = 32;
const WARM_UP_PODS: u32 = 4 * CLIENTS;

pub struct Rate {
    pub per_second: f64,
    /// Of the API server and its store, for one create.
    pub cpu_microseconds: Option<f64>,
}

pub async fn measure(cluster: &Cluster, namespace: &str, pods: u32, processes: &[Process]) -> Result<Rate> {
    let clients = try_join_all((0..CLIENTS).map(|_| connect(cluster))).await?;
    let path = Kind::POD.collection_path(namespace);
    create(&clients, &path, "warm", WARM_UP_PODS).await?;

    let (cpu_before, start) = (total(processes, SERVER, Process::cpu_seconds)?, Instant::now());
    create(&clients, &path, "pod", pods).await?;
    let (elapsed, cpu_after) = (start.elapsed(), total(processes, SERVER, Process::cpu_seconds)?);
    Ok(Rate {
        per_second: f64::from(pods) / elapsed.as_secs_f64(),
        cpu_microseconds: cpu_before.zip(cpu_after).map(|(before, after)| (after - before) * 1e6 / f64::from(pods)),
    })
}

/// The client shares the CPUs with the server, so it encodes the pod once and decodes no answer.
async fn create(clients: &[Api], path: &str, prefix: &str, pods: u32) -> Result<()> {
    let (template, made) = (pod().to_string(), Cell::new(0));
    let client = async |api: &Api| {
        while made.get() < pods {
            let body = template.replacen("@NAME", &format!("{prefix}-{}", made.replace(made.get() + 1)), 1);
            api.send(http::Request::post(path).header(CONTENT_TYPE, JSON), body.into()).await?;
        }
        anyhow::Ok(())
    };
    try_join_all(clients.iter().map(client)).await.map(drop)
}

/// It names a scheduler that does not exist, so it is only stored and watched, even where there are nodes.
pub fn pod() -> Value {
    let container = |name: &str, port: u16| {
        let settings = (0..9).map(
            |n| json!({"name": format!("SHOP_SETTING_{n}"), "value": format!("https://service-{n}.shop.example:8443")}),
        );
        let own_name = json!({"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
        json!({
            "name": name,
            "image": format!("registry.example/shop/{name}:4.12.7"),
            "args": ["--listen", format!("0.0.0.0:{port}"), "--log-format=json"],
            "env": settings.chain([own_name]).collect::<Value>(),
            "ports": [{"name": name, "containerPort": port}],
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}},
        })
    };
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "@NAME",
            "labels": {"app.kubernetes.io/name": "shop", "app.kubernetes.io/version": "4.12.7", "tier": "front"},
            "annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "9090"},
        },
        "spec": {"schedulerName": "nobody", "containers": [container("web", 8080), container("metrics", 9090)]},
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_pod_is_of_a_realistic_size() {
        assert!((2048..=3072).contains(&super::pod().to_string().len()));
    }
}
