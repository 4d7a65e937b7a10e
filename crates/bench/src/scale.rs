//! skiff at Kubernetes' limits: thousands of simulated nodes are filled with pods, and then pods come and go.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use skiff_control::api::{Api, JSON, next_chunk};
use skiff_model::Kind;

use crate::client::{PATIENCE, milliseconds};
use crate::writes;

const DEPLOYMENT_SIZE: usize = 500;
const PODS_A_SECOND: u32 = 100;
/// A pod of the churn is deleted when this many more have come.
const ALIVE: u32 = 10 * PODS_A_SECOND;
const LONGEST_FILL: Duration = Duration::from_secs(1200);

/// The time from making Deployments until all their pods are Ready.
pub async fn fill(api: &Api, namespace: &str, pods: usize) -> Result<Duration> {
    let (path, start) = (Kind::DEPLOYMENT.collection_path(namespace), Instant::now());
    for first in (0..pods).step_by(DEPLOYMENT_SIZE) {
        let (name, mut template) = (format!("shop-{first}"), pod());
        template["metadata"]["labels"]["shop"] = name.as_str().into();
        let spec = json!({"replicas": DEPLOYMENT_SIZE.min(pods - first), "selector": {"matchLabels": {"shop": name}},
            "template": {"metadata": template["metadata"], "spec": template["spec"]}});
        api.write(Method::POST, &path, &json!({"metadata": {"name": name}, "spec": spec})).await?;
    }
    // Polls, as the time is one of minutes, and a watch would add to the work.
    while start.elapsed() < LONGEST_FILL {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let list: Value = api.get(&path, JSON).await?;
        let all = list["items"].as_array().into_iter().flatten();
        let ready: u64 = all.filter_map(|it| it["status"]["readyReplicas"].as_u64()).sum();
        eprintln!("{ready} pods are Ready after {:.0?}", start.elapsed());
        if ready == pods as u64 {
            return Ok(start.elapsed());
        }
    }
    bail!("the cluster was not full after {LONGEST_FILL:?}")
}

/// In milliseconds.
#[derive(Default)]
pub struct Churn {
    pub calls: Vec<f64>,
    /// From before a pod's create until a watch shows it Ready.
    pub starts: Vec<f64>,
}

/// Creates, reads and deletes pods at a steady rate, however slow the answers are.
pub async fn churn(api: &Api, namespace: &str, seconds: u32) -> Result<Churn> {
    let (path, count) = (Kind::POD.collection_path(namespace), seconds * PODS_A_SECOND);
    let watch = http::Request::get(format!("{path}?watch=true&labelSelector=churn%3Dyes"));
    let mut events = api.open(watch, Bytes::new()).await?.into_body();
    let (awaited, outcome) = (RefCell::new(HashMap::new()), RefCell::new(Churn::default()));
    let timed = async |method, path: String, body: Value| {
        let start = Instant::now();
        api.write(method, &path, &body).await?;
        outcome.borrow_mut().calls.push(milliseconds(start.elapsed()));
        anyhow::Ok(())
    };
    let began = tokio::time::Instant::now();
    let step = async |number: u32| {
        tokio::time::sleep_until(began + Duration::from_secs(1) * number / PODS_A_SECOND).await;
        let (name, mut pod) = (format!("churn-{number}"), pod());
        (pod["metadata"]["name"], pod["metadata"]["labels"]["churn"]) = (name.as_str().into(), "yes".into());
        awaited.borrow_mut().insert(name.clone(), Instant::now());
        timed(Method::POST, path.clone(), pod).await?;
        timed(Method::GET, format!("{path}/{name}"), json!({})).await?;
        match number.checked_sub(ALIVE) {
            Some(old) => timed(Method::DELETE, format!("{path}/churn-{old}"), json!({})).await,
            None => Ok(()),
        }
    };
    let come_and_go = stream::iter(0..count).map(step).buffer_unordered(ALIVE as usize / 2).try_collect::<()>();
    let follow = async {
        let mut unread = Vec::new();
        while outcome.borrow().starts.len() < count as usize {
            let chunk = tokio::time::timeout(PATIENCE, next_chunk(&mut events)).await.context("a pod never started")?;
            unread.extend(chunk?.context("the watch was dropped")?);
            while let Some(end) = memchr::memchr(b'\n', &unread) {
                let Event { object } = serde_json::from_slice(&unread[..end])?;
                unread.drain(..=end);
                let is_ready = object.status.conditions.is_true("Ready");
                let sent = is_ready.then(|| awaited.borrow_mut().remove(&object.metadata.name)).flatten();
                outcome.borrow_mut().starts.extend(sent.map(|sent: Instant| milliseconds(sent.elapsed())));
            }
        }
        Ok(())
    };
    futures::try_join!(come_and_go, follow)?;
    Ok(outcome.into_inner())
}

#[derive(Deserialize)]
struct Event {
    object: skiff_model::Pod,
}

/// How many nodes were ever reported as not ready, though none was stopped.
pub async fn nodes_lost(api: &Api) -> Result<usize> {
    let path = "/api/v1/namespaces/default/events?fieldSelector=reason%3DNodeNotReady";
    Ok(api.get::<Value>(path, JSON).await?["items"].as_array().map_or(0, Vec::len))
}

pub fn p99(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() * 99 / 100).copied()
}

fn pod() -> Value {
    let mut pod = writes::pod();
    pod["spec"]["schedulerName"] = "default-scheduler".into();
    pod
}
