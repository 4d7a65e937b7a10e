//! Pods placed on a thousand nodes that exist only as objects.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use http::header::ACCEPT;
use rustix::process::Signal;
use serde_json::{Value, json};
use skiff_control::api::{Api, JSON, METADATA_ONLY, next_chunk};
use skiff_model::Kind;

use crate::client::PATIENCE;
use crate::process::Process;
use crate::writes;

pub const NODES: usize = 1000;
const ZONES: usize = 10;
pub const AT_ONCE: usize = 32;

/// They send no heartbeats, and count as lost after 50 s. Pods tolerate that, so that a slow run still ends.
pub async fn add_nodes(api: &Api) -> Result<()> {
    let node = |number: usize| {
        let name = format!("node-{number}");
        let labels =
            json!({"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": format!("zone-{}", number % ZONES)});
        let size = json!({"cpu": "32", "memory": "128Gi", "pods": "110"});
        let ready = json!({"type": "Ready", "status": "True"});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
            "status": {"capacity": size, "allocatable": size, "conditions": [ready]}})
    };
    let path = Kind::NODE.collection_path("");
    create_all(api, &path, (0..NODES).map(node)).await?;
    // Kubernetes taints each new node, until its controller has seen that the node is ready.
    let is_tainted =
        |nodes: Value| nodes["items"].as_array().into_iter().flatten().any(|it| it["spec"]["taints"].is_array());
    while is_tainted(api.get(&path, JSON).await?) {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

/// What the pods ask for beside room.
#[derive(Clone, Copy)]
pub enum Rule {
    None,
    SpreadOverZones,
    OneToANode,
}

/// Makes the pods while the scheduler is stopped, and returns the time from letting it go on until all are bound.
pub async fn schedule(api: &Api, namespace: &str, scheduler: &Process, rule: Rule, pods: usize) -> Result<Duration> {
    let bound = all_bound(api, namespace, pods).await?;
    let template = template(rule);
    let pod = |number| {
        let mut pod = template.clone();
        pod["metadata"]["name"] = format!("pod-{number}").into();
        pod
    };
    scheduler.signal(Signal::STOP)?;
    let created = create_all(api, &Kind::POD.collection_path(namespace), (0..pods).map(pod)).await;
    scheduler.signal(Signal::CONT)?;
    let start = Instant::now();
    created?;
    bound.await.map(|()| start.elapsed())
}

/// The time from making a Deployment until all its pods are bound.
pub async fn deploy(api: &Api, namespace: &str, replicas: usize) -> Result<Duration> {
    let bound = all_bound(api, namespace, replicas).await?;
    let start = Instant::now();
    api.write(Method::POST, &Kind::DEPLOYMENT.collection_path(namespace), &deployment("shop", replicas)).await?;
    bound.await.map(|()| start.elapsed())
}

/// Its pods go as soon as they are deleted, since no agent would confirm that they have stopped.
pub fn deployment(name: &str, replicas: usize) -> Value {
    let mut pod = template(Rule::None);
    (pod["metadata"]["labels"]["shop"], pod["spec"]["terminationGracePeriodSeconds"]) = (name.into(), 0.into());
    let labels = &pod["metadata"]["labels"];
    let template = json!({"metadata": {"labels": labels}, "spec": pod["spec"]});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}})
}

fn template(rule: Rule) -> Value {
    let mut pod = writes::pod();
    let selector = json!({"matchLabels": {"tier": "front"}});
    let spec = &mut pod["spec"];
    spec["schedulerName"] = "default-scheduler".into();
    spec["tolerations"] = json!([{"key": "node.kubernetes.io/unreachable", "operator": "Exists"}]);
    match rule {
        Rule::None => {}
        Rule::SpreadOverZones => {
            spec["topologySpreadConstraints"] = json!([{"labelSelector": selector, "maxSkew": 1,
                "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule"}]);
        }
        Rule::OneToANode => {
            let term = json!({"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"});
            spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] = json!([term]);
        }
    }
    pod
}

pub async fn create_all(api: &Api, path: &str, objects: impl Iterator<Item = Value>) -> Result<()> {
    let create = async |object| api.write(Method::POST, path, &object).await.map(drop);
    Ok(stream::iter(objects).map(create).buffer_unordered(AT_ONCE).try_collect().await?)
}

/// Opens a watch, and returns a wait for so many bindings. It decodes nothing, to leave the CPUs to the cluster.
pub async fn all_bound(api: &Api, namespace: &str, pods: usize) -> Result<impl Future<Output = Result<()>>> {
    let path = format!("{}?watch=true&fieldSelector=spec.nodeName!%3D", Kind::POD.collection_path(namespace));
    let open = async move || api.open(http::Request::get(&path).header(ACCEPT, METADATA_ONLY), Bytes::new()).await;
    let mut events = open().await?.into_body();
    Ok(async move {
        let (mut bound, mut unread) = (0, Vec::new());
        while bound < pods {
            let chunk =
                tokio::time::timeout(PATIENCE, next_chunk(&mut events)).await.context("no pod is being bound")?;
            match chunk? {
                Some(chunk) => unread.extend(chunk),
                // Kubernetes ends a watch that falls behind. A new one starts with all the pods that are bound.
                None => (bound, unread, events) = (0, Vec::new(), open().await?.into_body()),
            }
            let whole = unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            let lines = unread[..whole].split(|byte| *byte == b'\n');
            bound += lines.filter(|line| line.starts_with(br#"{"type":"ADDED""#)).count();
            unread.drain(..whole);
        }
        Ok(())
    })
}
