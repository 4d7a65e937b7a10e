//! Serves containers' logs to the API server.

mod reader;

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;
use skiff_model::{Key, Timestamp};
use skiff_pki::Identity;

use self::reader::{Reader, Selection};
use crate::pod::Pod;
use crate::pods::Pods;
use crate::pods::history::{History, Run};

type Refusal = (StatusCode, String);

pub fn service(pods: Pods) -> Router {
    Router::new()
        .route("/containerLogs/{namespace}/{pod}/{container}", get(logs))
        .layer(from_fn(admit))
        .with_state(pods)
}

async fn admit(request: Request, next: Next) -> Response {
    match request.extensions().get::<Identity>() {
        Some(identity) if identity.name == Identity::apiserver().name => next.run(request).await,
        Some(_) => (StatusCode::FORBIDDEN, "only the API server may call an agent").into_response(),
        None => (StatusCode::UNAUTHORIZED, "Unauthorized").into_response(),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    follow: Option<String>,
    previous: Option<String>,
    timestamps: Option<String>,
    tail_lines: Option<u64>,
    limit_bytes: Option<u64>,
    since_seconds: Option<u64>,
    since_time: Option<Timestamp>,
}

async fn logs(
    State(pods): State<Pods>,
    Path((namespace, name, container)): Path<(String, String, String)>,
    Query(options): Query<Options>,
) -> Result<Body, Refusal> {
    let unknown = || (StatusCode::NOT_FOUND, format!("pod {name:?} does not exist on node {}", pods.machine.name));
    let pod = pods.cache.get(&Key::new(&namespace, &name)).ok_or_else(unknown)?;
    // From before the run is looked at, so that its exit cannot be missed.
    let mut exits = pods.exits.subscribe();
    let history = pods.history(&pod.metadata.uid, Some(&pod)).await.map_err(failed)?;
    let run =
        choose(&pod, &container, &history, is_on(&options.previous)).map_err(|why| (StatusCode::BAD_REQUEST, why))?;
    if pods.machine.pod_dir.is_none() {
        return Ok(format!("{container} is simulated: nothing runs in it, so it has no log\n").into());
    }

    let gone = || (StatusCode::NOT_FOUND, format!("the log of container {container:?} in pod {name:?} is gone"));
    let file = run.log.as_ref().ok_or_else(gone)?;
    let ago = |seconds| Timestamp::now().checked_sub(Duration::from_secs(seconds)).ok();
    let selection = Selection {
        tail_lines: options.tail_lines,
        since: options.since_time.or(options.since_seconds.and_then(ago)),
        limit_bytes: options.limit_bytes,
        timestamps: is_on(&options.timestamps),
    };
    let mut reader = match Reader::open(file, selection).await {
        // A container that could not be started wrote none.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Body::empty()),
        opened => opened.map_err(failed)?,
    };
    if is_on(&options.follow) && run.is_alive() {
        let id = run.id.clone();
        let exited = async move {
            let is_gone = |history: History| history.alive().all(|(_, run)| run.id != id);
            while exits.changed().await.is_ok() && !pods.history(&pod.metadata.uid, None).await.is_ok_and(is_gone) {}
        };
        reader.follow(file, exited).map_err(|error| failed(format!("cannot follow the log: inotify: {error}")))?;
    }
    Ok(Body::from_stream(reader.into_stream()))
}

/// The run that the pod's status shows as the container's state or, for `previous`, as its last state.
fn choose<'a>(pod: &Pod, container: &str, history: &'a History, previous: bool) -> Result<&'a Run, String> {
    let name = &pod.metadata.name;
    if pod.spec.containers.iter().all(|known| known.name != container) {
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

/// As the API reads a flag: `True` and `1` count too.
fn is_on(flag: &Option<String>) -> bool {
    flag.as_ref().is_some_and(|text| text != "0" && !text.eq_ignore_ascii_case("false"))
}

fn failed(error: impl ToString) -> Refusal {
    (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}
