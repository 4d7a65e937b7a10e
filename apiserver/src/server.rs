//! The server with no socket: what it holds, whom it lets in, and which path leads where.

use std::ops::Deref;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use skiff_model::{Clock, Random};
use skiff_pki::Identity;
use skiff_store::Store;

use crate::agents::Agents;
use crate::catalogue::{discovery, openapi};
use crate::kinds::Registry;
use crate::pipeline::{self, watch::OpenWatches};
use crate::status::Status;

/// A handle on one API server. Clones share it.
#[derive(Clone)]
pub struct ApiServer(Arc<Parts>);

pub struct Parts {
    pub kinds: Registry,
    pub(crate) store: Store,
    pub(crate) clock: Clock,
    pub(crate) random: Random,
    pub(crate) agents: Option<Agents>,
    pub(crate) watches: OpenWatches,
    /// Shared by creates and held alone by a namespace's deletion, so that nothing slips in once that is visible.
    pub(crate) namespace_gate: tokio::sync::RwLock<()>,
}

impl ApiServer {
    /// A server that cannot call agents, and so serves no logs: for simulations and tests.
    pub async fn in_process(store: Store, clock: Clock, random: Random) -> Result<ApiServer, Status> {
        ApiServer::start(store, clock, random, None).await
    }

    pub(crate) async fn start(
        store: Store,
        clock: Clock,
        random: Random,
        agents: Option<Agents>,
    ) -> Result<Self, Status> {
        let (kinds, watches, namespace_gate) = (Registry::builtin(), OpenWatches::default(), Default::default());
        let server = ApiServer(Arc::new(Parts { kinds, store, clock, random, agents, watches, namespace_gate }));
        pipeline::create_system_namespaces(&server).await?;
        Ok(server)
    }

    /// Answers requests that have an [`Identity`] among their extensions, and refuses all others.
    pub fn service(&self) -> Router {
        let ok = get(async || "ok");
        Router::new()
            .route("/healthz", ok.clone())
            .route("/livez", ok.clone())
            .route("/readyz", ok)
            .route("/version", get(discovery::version))
            .route("/version/", get(discovery::version))
            .route("/openapi/v2", get(openapi::v2))
            .route("/openapi/v3", get(openapi::v3_index))
            .route("/openapi/v3/{*group_version}", get(openapi::v3))
            .route("/skiff/bookmarks/{watch}", post(pipeline::watch::request_bookmark))
            .fallback(pipeline::handle)
            .layer(from_fn(authenticate))
            .with_state(self.clone())
    }

    /// Answers every request as if `identity` had sent it.
    pub fn service_for(&self, identity: Identity) -> Router {
        self.service().layer(axum::Extension(identity))
    }
}

impl Deref for ApiServer {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

async fn authenticate(request: Request, next: Next) -> Response {
    match request.extensions().get::<Identity>() {
        Some(_) => next.run(request).await,
        None => Status::new(401, "Unauthorized", "Unauthorized").into_response(),
    }
}
