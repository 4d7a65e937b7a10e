//! What the page's buttons do.

use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::extract::Query;
use http::Method;
use serde::Deserialize;
use serde_json::json;
use skiff_insight::loops::Order;
use skiff_lab::{Cut, nodes};
use skiff_model::Kind;

use crate::questions::Subject;
use crate::{Refusal, State};

#[derive(Deserialize)]
pub struct Size {
    replicas: u32,
}

pub async fn scale(shared: State, Query(subject): Query<Subject>, Query(size): Query<Size>) -> Result<(), Refusal> {
    let ((kind, key), patch) = (subject.object()?, json!({"spec": {"replicas": size.replicas}}));
    shared.api.write(Method::PATCH, &format!("{}/scale", kind.path(&key)), &patch).await?;
    Ok(())
}

pub async fn delete_pod(shared: State, Query(subject): Query<Subject>) -> Result<(), Refusal> {
    shared.api.write(Method::DELETE, &Kind::POD.path(&subject.object()?.1), &json!({})).await?;
    Ok(())
}

#[derive(Deserialize)]
pub struct Command {
    name: String,
    order: String,
    #[serde(default)]
    millis: u64,
}

pub async fn node(shared: State, Query(Command { name, order, .. }): Query<Command>) -> Result<(), Refusal> {
    let cluster = shared.cluster.clone();
    let obey = move || match &*order {
        "stop" => nodes::stop(&cluster, &name),
        "start" => nodes::start(&cluster, &name, &mut |_| {}),
        "partition" => nodes::partition(&cluster, &name, Cut::Everything),
        "heal" => nodes::heal(&cluster, &name),
        _ => Err(anyhow!("a node cannot {order}")),
    };
    // On a thread that no runtime knows, since those start their own.
    let (sender, outcome) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || sender.send(obey()));
    Ok(outcome.await??)
}

pub async fn hold(shared: State, Query(Command { name, order, millis }): Query<Command>) -> Result<(), Refusal> {
    let (loops, api) = (shared.loops().await?, &shared.api);
    Ok(match &*order {
        "pause" => loops.order(api, &name, Order::Pause).await,
        "resume" => loops.order(api, &name, Order::Resume).await,
        "delay" => loops.order(api, &name, Order::Delay(Duration::from_millis(millis))).await,
        "step" => loops.step(api, &[name], "").await.map(drop),
        _ => Err(anyhow!("a loop cannot {order}")),
    }?)
}
