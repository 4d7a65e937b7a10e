//! What the agent serves, and to whom: the API server alone.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use skiff_cri::Runtime;
use skiff_model::Key;
use skiff_pki::Identity;
use tower::ServiceExt;

use crate::pod::Pod;
use crate::pods::Pods;
use crate::usage::Meter;
use crate::{logs, streams, usage};

/// The API server shows the text to the user.
pub type Refusal = (StatusCode, String);

/// What every handler can reach.
#[derive(Clone)]
pub struct Served {
    pub pods: Pods,
    pub runtime: Arc<dyn Runtime>,
    pub meter: Meter,
}

pub fn service(pods: Pods, runtime: Arc<dyn Runtime>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok"))
        .route("/usage", get(usage::serve))
        .route("/containerLogs/{namespace}/{pod}/{container}", get(logs::serve))
        .route("/exec/{namespace}/{pod}/{container}", any(streams::exec))
        .route("/attach/{namespace}/{pod}/{container}", any(streams::attach))
        .route("/portForward/{namespace}/{pod}", any(streams::port_forward))
        .fallback(panel)
        .layer(from_fn(admit))
        .with_state(Served { pods, runtime, meter: Meter::default() })
}

/// Its routes are made when asked for, as thousands of simulated nodes would each hold a copy.
async fn panel(request: Request) -> Response {
    if request.uri().path() != "/metrics" && !request.headers().contains_key(skiff_model::LOOPS_HEADER) {
        return StatusCode::NOT_FOUND.into_response();
    }
    skiff_control::panel::routes().oneshot(request).await.into_response()
}

async fn admit(request: Request, next: Next) -> Response {
    match request.extensions().get::<Identity>() {
        Some(identity) if identity.name == Identity::apiserver().name => next.run(request).await,
        Some(_) => (StatusCode::FORBIDDEN, "only the API server may call an agent").into_response(),
        None => (StatusCode::UNAUTHORIZED, "Unauthorized").into_response(),
    }
}

impl Served {
    pub fn pod(&self, namespace: &str, name: &str) -> Result<Arc<Pod>, Refusal> {
        let node = &self.pods.machine.name;
        let unknown = || (StatusCode::NOT_FOUND, format!("pod {name:?} does not exist on node {node}"));
        self.pods.cache.get(&Key::new(namespace, name)).ok_or_else(unknown)
    }
}

/// As the API reads a flag: `True` and `1` count too.
pub fn is_on(flag: Option<&str>) -> bool {
    flag.is_some_and(|text| text != "0" && !text.eq_ignore_ascii_case("false"))
}

pub fn refused(why: impl ToString) -> Refusal {
    (StatusCode::BAD_REQUEST, why.to_string())
}

pub fn failed(error: impl ToString) -> Refusal {
    (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}
