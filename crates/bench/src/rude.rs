//! One client's calls, while others list everything in a loop and a hundred watchers have stopped reading.

use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use futures::future::try_join_all;
use http::Method;
use http::header::ACCEPT;
use serde_json::json;
use skiff_control::api::{JSON, next_chunk};
use skiff_model::Kind;

use crate::client::{connect, milliseconds};
use crate::cluster::Cluster;

const STALLED_WATCHERS: usize = 100;
const DURATION: Duration = Duration::from_secs(15);

/// In milliseconds.
pub async fn calls(cluster: &Cluster, namespace: &str) -> Result<Vec<f64>> {
    let (path, deaf) = (Kind::CONFIG_MAP.collection_path(namespace), connect(cluster).await?);
    let watch = |_| deaf.open(http::Request::get(format!("{path}?watch=true")), Bytes::new());
    let _unread = try_join_all((0..STALLED_WATCHERS).map(watch)).await?;

    let list_all = async |accept| -> Result<()> {
        let api = connect(cluster).await?;
        loop {
            let request = http::Request::get("/api/v1/pods").header(ACCEPT, accept);
            let mut body = api.open(request, Bytes::new()).await?.into_body();
            while next_chunk(&mut body).await?.is_some() {}
        }
    };
    // Each of these changes is a megabyte more that the watchers do not take.
    let keep_changing = async |name: &str, bytes: usize| {
        let (api, start, mut times) = (connect(cluster).await?, Instant::now(), Vec::new());
        api.write(Method::POST, &path, &json!({"metadata": {"name": name}, "data": {"a": "a".repeat(bytes)}})).await?;
        while start.elapsed() < DURATION {
            let (patch, sent) = (json!({"data": {"b": times.len().to_string()}}), Instant::now());
            api.write(Method::PATCH, &format!("{path}/{name}"), &patch).await?;
            times.push(milliseconds(sent.elapsed()));
        }
        anyhow::Ok(times)
    };
    tokio::select! {
        Err(error) = try_join_all([JSON, skiff_schema::protobuf::MEDIA_TYPE, "application/yaml"].map(list_all)) => Err(error),
        both = async { futures::try_join!(keep_changing("small", 100), keep_changing("large", 1_000_000)) } => Ok(both?.0),
    }
}
