//! The panel over HTTP. Only the API server can reach these routes, and it checks who asks.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::routing::{get, post};
use futures::{StreamExt, stream};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use skiff_model::{Clock, Key};

use super::{OF_PROCESS, Panel};
use crate::hold::{Hold, Mode};
use crate::trace::Record;

/// A busy loop's records go out together, so that being watched costs it little.
const GATHERING: Duration = Duration::from_millis(15);

type Refusal = (StatusCode, String);

/// One line of a trace's stream.
#[derive(Serialize, Deserialize)]
pub struct Batch {
    /// Of the last record. A reader that was cut off asks for what came `after` it.
    pub serial: u64,
    pub records: Vec<Record>,
}

/// For the loops of this process.
pub fn routes() -> Router {
    Router::new()
        .route("/metrics", get(async || ([("content-type", prometheus::TEXT_FORMAT)], crate::metrics::text())))
        .route("/trace", get(trace))
        .route("/loops", get(list))
        .route("/loops/{name}/{order}", post(order))
        .route("/verdicts/{namespace}/{name}", get(explain))
        .with_state(OF_PROCESS.get_or_init(|| Panel::new(Clock::System)).clone())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Asked {
    after: u64,
    follow: bool,
    /// For `step`: how the name of the plan's subject starts.
    on: String,
    /// For `delay`.
    millis: u64,
}

/// The first line comes at once, even if it has no record.
async fn trace(State(panel): State<Arc<Panel>>, Query(asked): Query<Asked>) -> Body {
    let kept = panel.records_after(asked.after);
    let news = stream::unfold((panel, kept.serial), async |(panel, serial)| {
        tokio::time::sleep(GATHERING).await;
        let batch = next_batch(&panel, serial).await;
        let serial = batch.serial;
        Some((batch, (panel, serial)))
    });
    let batches = stream::iter([kept]).chain(news).take(if asked.follow { usize::MAX } else { 1 });
    Body::from_stream(batches.map(|batch| serde_json::to_string(&batch).map(|line| line + "\n")))
}

async fn next_batch(panel: &Panel, serial: u64) -> Batch {
    loop {
        let (recorded, batch) = (panel.wire.recorded.notified(), panel.records_after(serial));
        if !batch.records.is_empty() {
            return batch;
        }
        recorded.await;
    }
}

async fn list(State(panel): State<Arc<Panel>>) -> Result<String, Refusal> {
    json(&panel.dials.lock().values().map(|dial| dial.state()).collect::<Vec<_>>())
}

/// A step answers with the pass that took it, and every other order with null.
async fn order(
    State(panel): State<Arc<Panel>>,
    Path((name, order)): Path<(String, String)>,
    Query(asked): Query<Asked>,
) -> Result<String, Refusal> {
    let dial = panel.dial(&name).ok_or_else(|| (StatusCode::NOT_FOUND, format!("there is no loop {name:?} here")))?;
    match &*order {
        _ if dial.hold().mode == Mode::Off => return Err((StatusCode::CONFLICT, format!("the loop {name} is off"))),
        "pause" => dial.turn(|hold| hold.mode = Mode::Paused),
        "resume" => dial.turn(|hold| *hold = Hold::default()),
        "delay" if Duration::from_millis(asked.millis) > Hold::LONGEST_DELAY => {
            return Err((StatusCode::BAD_REQUEST, "a delay is an hour at most".into()));
        }
        "delay" => dial.turn(|hold| hold.delay_millis = asked.millis),
        "step" => return json(&dial.step(|held| held.is_about(&asked.on)).await),
        _ => return Err((StatusCode::NOT_FOUND, "the orders are pause, step, delay and resume".into())),
    }
    json(&())
}

async fn explain(
    State(panel): State<Arc<Panel>>,
    Path((namespace, name)): Path<(String, String)>,
) -> Result<String, Refusal> {
    json(&panel.explainer.lock().as_ref().and_then(|explain| explain(&Key::new(&namespace, &name))))
}

fn json(answer: &impl Serialize) -> Result<String, Refusal> {
    serde_json::to_string(answer).map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}
