//! Lists of many pods, and one change after another sent to many watchers.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::future::try_join_all;
use http::Method;
use http::header::ACCEPT;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skiff_control::api::{Api, JSON, next_chunk, query};
use skiff_model::Kind;

use crate::client::{PATIENCE, connect};
use crate::cluster::Cluster;
use crate::writes::{self, Encoding, Rate};

pub const PODS: u32 = 10_000;
const WATCHERS: usize = 1000;
const CONNECTIONS: usize = 20;
const CHANGES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum List {
    Whole(Encoding),
    /// A tenth of them.
    ByLabel,
    InPages,
    AsTable,
}

/// Also returns how many bytes came.
pub async fn list(api: &Api, namespace: &str, how: List) -> Result<(Duration, usize)> {
    let (accept, options) = match how {
        List::Whole(encoding) => (encoding.media_type(), ""),
        List::ByLabel => (JSON, "labelSelector=tenth%3D3"),
        List::InPages => (JSON, "limit=500"),
        List::AsTable => ("application/json;as=Table;g=meta.k8s.io;v=v1", ""),
    };
    let (path, start, mut token) = (Kind::POD.collection_path(namespace), Instant::now(), String::new());
    let mut bytes = 0;
    loop {
        let request = http::Request::get(format!("{path}?{options}&{}", query(&[("continue", &token)])));
        let mut body = api.open(request.header(ACCEPT, accept), Bytes::new()).await?.into_body();
        // The list's own metadata comes first, so the rest need not be kept.
        let mut start_of_body = Vec::new();
        while let Some(chunk) = next_chunk(&mut body).await? {
            bytes += chunk.len();
            start_of_body.extend(chunk.iter().take(1000usize.saturating_sub(start_of_body.len())));
        }
        let text = String::from_utf8_lossy(&start_of_body);
        match text.split_once(r#""continue":""#).and_then(|(_, rest)| rest.split_once('"')) {
            Some((next, _)) if !next.is_empty() => token = next.into(),
            _ => return Ok((start.elapsed(), bytes)),
        }
    }
}

/// Events delivered a second, while one client changes one pod.
pub async fn fan_out(cluster: &Cluster, namespace: &str) -> Result<Rate> {
    let clients = try_join_all((0..CONNECTIONS).map(|_| connect(cluster))).await?;
    let (writer, path, mut pod) = (connect(cluster).await?, Kind::POD.collection_path(namespace), writes::pod());
    pod["metadata"]["name"] = "watched".into();
    writer.write(Method::POST, &path, &pod).await?;
    let list: Value = writer.get(&path, JSON).await?;
    let since = list["metadata"]["resourceVersion"].as_str().context("a list has no version")?;
    let watch = format!("{path}?watch=true&resourceVersion={since}");
    let open = async |api: &Api| api.open(http::Request::get(&watch), Bytes::new()).await;
    let watches = try_join_all(clients.iter().cycle().take(WATCHERS).map(open)).await?;

    let readers = watches.into_iter().map(|watch| {
        tokio::spawn(async {
            let (mut body, mut events) = (watch.into_body(), 0);
            while events < CHANGES {
                let chunk = next_chunk(&mut body).await?.context("a watcher was dropped")?;
                events += memchr::memchr_iter(b'\n', &chunk).count();
            }
            anyhow::Ok(())
        })
    });
    let delivered = try_join_all(readers);
    let change_and_wait = async {
        for change in 0..CHANGES {
            let patch = json!({"metadata": {"labels": {"change": change.to_string()}}});
            writer.write(Method::PATCH, &format!("{path}/watched"), &patch).await?;
        }
        tokio::time::timeout(PATIENCE, delivered).await??.into_iter().collect()
    };
    Rate::of((WATCHERS * CHANGES) as f64, &cluster.processes()?, change_and_wait).await
}
