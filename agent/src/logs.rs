//! Serves containers' logs to the API server.

pub mod reader;
pub mod rotation;

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::extract::ws::Message;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::{Path, Query, State, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::stream::{self, BoxStream, StreamExt};
use serde::Deserialize;
use skiff_model::Timestamp;

use self::reader::{Reader, Selection};
use crate::pod::Pod;
use crate::pods::history::{History, Run};
use crate::server::{Refusal, Served, failed, is_on, refused};
use crate::websocket::converse;

const BINARY: &str = "binary.k8s.io";
const BASE64: &str = "base64.binary.k8s.io";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    follow: Option<String>,
    previous: Option<String>,
    timestamps: Option<String>,
    tail_lines: Option<u64>,
    limit_bytes: Option<u64>,
    since_seconds: Option<u64>,
    since_time: Option<Timestamp>,
}

pub async fn serve(
    State(served): State<Served>,
    Path((namespace, name, container)): Path<(String, String, String)>,
    Query(options): Query<Options>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Refusal> {
    let chunks = read(served, &namespace, &name, &container, options).await?;
    let Ok(upgrade) = upgrade.map(|it| it.protocols([BINARY, BASE64])) else {
        return Ok(([(CONTENT_TYPE, "text/plain")], Body::from_stream(chunks)).into_response());
    };
    let is_text = upgrade.selected_protocol().is_some_and(|protocol| protocol == BASE64);
    let message =
        move |chunk| if is_text { Message::text(BASE64_STANDARD.encode(chunk)) } else { Message::binary(chunk) };
    let messages = chunks.filter_map(move |chunk| std::future::ready(chunk.ok().map(message)));
    Ok(upgrade.on_upgrade(|client| converse(client, messages, Vec::from, tokio::io::sink())))
}

async fn read(
    served: Served,
    namespace: &str,
    name: &str,
    container: &str,
    options: Options,
) -> Result<BoxStream<'static, io::Result<Vec<u8>>>, Refusal> {
    let (pod, pods) = (served.pod(namespace, name)?, served.pods);
    // From before the run is looked at, so that its exit cannot be missed.
    let mut exits = pods.exits.subscribe();
    let history = pods.history(&pod.id().uid, Some(&pod)).await.map_err(failed)?;
    let run = choose(&pod, container, &history, is_on(options.previous.as_deref())).map_err(refused)?;
    if pods.machine.is_simulated() {
        let note = format!("{container} is simulated: nothing runs in it, so it has no log\n");
        return Ok(stream::iter([Ok(note.into())]).boxed());
    }

    let gone = || (StatusCode::NOT_FOUND, format!("the log of container {container:?} in pod {name:?} is gone"));
    let file = run.log.as_ref().ok_or_else(gone)?;
    let ago = |seconds| Timestamp::now().checked_sub(Duration::from_secs(seconds)).ok();
    let selection = Selection {
        tail_lines: options.tail_lines,
        since: options.since_time.or(options.since_seconds.and_then(ago)),
        limit_bytes: options.limit_bytes,
        timestamps: is_on(options.timestamps.as_deref()),
    };
    let mut reader = match Reader::open(file, selection).await {
        // A container that could not be started wrote none.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(stream::empty().boxed()),
        opened => opened.map_err(failed)?,
    };
    if is_on(options.follow.as_deref()) && run.is_alive() {
        let id = run.id.clone();
        let exited = async move {
            let is_gone = |history: History| history.alive().all(|(_, run)| run.id != id);
            while exits.changed().await.is_ok() && !pods.history(&pod.id().uid, None).await.is_ok_and(is_gone) {}
        };
        reader.follow(exited).map_err(|error| failed(format!("cannot follow the log: inotify: {error}")))?;
    }
    Ok(reader.into_stream().boxed())
}

/// The run that the pod's status shows as the container's state or, for `previous`, as its last state.
fn choose<'a>(pod: &Pod, container: &str, history: &'a History, previous: bool) -> Result<&'a Run, String> {
    let name = &pod.metadata.name;
    if pod.spec.all_containers().all(|known| known.name != container) {
        return Err(format!("container {container} is not valid for pod {name}"));
    }
    let waiting = pod.status.of(container).and_then(|status| status.state.waiting.as_ref());
    let mut runs = history.started(container);
    let latest = runs.next();
    if previous {
        let last = latest.filter(|run| run.has_exited() && waiting.is_some()).or_else(|| runs.next());
        return last.ok_or_else(|| format!("previous terminated container {container:?} in pod {name:?} not found"));
    }
    latest.ok_or_else(|| {
        let why = match waiting.map_or("ContainerCreating", |waiting| &waiting.reason) {
            "ErrImagePull" => "image can't be pulled",
            "ImagePullBackOff" => "trying and failing to pull image",
            reason => reason,
        };
        format!("container {container:?} in pod {name:?} is waiting to start: {why}")
    })
}
