//! Durable writes a second, from 32 clients with a connection each.

use std::cell::Cell;
use std::time::Instant;

use anyhow::Result;
use futures::future::try_join_all;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use skiff_control::api::{Api, JSON};

use crate::cluster::Cluster;
use crate::process::{Process, SERVER, total};
use crate::round::connect;

const CLIENTS: u32 = 32;
const WARM_UP: u32 = 4 * CLIENTS;

pub struct Rate {
    pub per_second: f64,
    /// Of the API server and its store, for one write.
    pub cpu_microseconds: Option<f64>,
}

#[derive(Clone, Copy)]
pub enum Write {
    Create,
    /// Changes an object that the same manager has applied before.
    Apply,
}

/// `object` has `@NAME` for its name, and `path` is that of its collection.
pub async fn measure(
    cluster: &Cluster,
    write: Write,
    path: &str,
    object: Value,
    count: u32,
    processes: &[Process],
) -> Result<Rate> {
    let (clients, object) = (try_join_all((0..CLIENTS).map(|_| connect(cluster))).await?, object.to_string());
    match write {
        Write::Create => send(&clients, write, path, &object, "warm", WARM_UP).await?,
        Write::Apply => send(&clients, write, path, &object.replace("4.12.7", "4.12.6"), "", count).await?,
    }
    let (cpu_before, start) = (total(processes, SERVER, Process::cpu_seconds)?, Instant::now());
    send(&clients, write, path, &object, "", count).await?;
    let (elapsed, cpu_after) = (start.elapsed(), total(processes, SERVER, Process::cpu_seconds)?);
    Ok(Rate {
        per_second: f64::from(count) / elapsed.as_secs_f64(),
        cpu_microseconds: cpu_before.zip(cpu_after).map(|(before, after)| (after - before) * 1e6 / f64::from(count)),
    })
}

/// The client shares the CPUs with the server, so it encodes the object once and decodes no answer.
async fn send(clients: &[Api], write: Write, path: &str, object: &str, prefix: &str, count: u32) -> Result<()> {
    let sent = Cell::new(0);
    let client = async |api: &Api| {
        while sent.get() < count {
            let name = format!("{prefix}{}", sent.replace(sent.get() + 1));
            let head = match write {
                Write::Create => http::Request::post(path).header(CONTENT_TYPE, JSON),
                Write::Apply => http::Request::patch(format!("{path}/{name}?fieldManager=bench"))
                    .header(CONTENT_TYPE, "application/apply-patch+yaml"),
            };
            api.send(head, object.replacen("@NAME", &name, 1).into()).await?;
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
