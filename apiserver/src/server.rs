//! The server with no socket: what it holds, whom it lets in, and which path leads where.

use std::net::Ipv4Addr;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use ipnet::Ipv4Net;
use skiff_model::{Clock, Random};
use skiff_pki::{Identity, Signer};
use skiff_store::{Key, Revision, Store};

use crate::access::{self, audit, flow, rbac};
use crate::aggregation::{Aggregator, FrontProxy};
use crate::catalogue::{discovery, openapi};
use crate::dial::{Dialer, Remotes};
use crate::kinds::Registry;
use crate::pipeline::{self, watch::OpenWatches};
use crate::status::Status;
use crate::{components, metrics};

pub const USUAL_SERVICE_ADDRESSES: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 96, 0, 0), 16);
pub const USUAL_TOLERATION_SECONDS: i64 = 300;

/// A handle on one API server. Clones share it.
#[derive(Clone)]
pub struct ApiServer(Arc<Parts>);

pub struct Parts {
    pub kinds: Registry,
    pub(crate) store: Store,
    pub(crate) clock: Clock,
    pub(crate) random: Random,
    pub(crate) revision_at_start: Revision,
    pub(crate) tokens: Signer,
    pub admission: crate::admission::Admission,
    pub(crate) aggregator: Aggregator,
    pub(crate) rbac: rbac::Rbac,
    pub(crate) flows: flow::Flows,
    pub(crate) audit: Option<audit::Log>,
    pub(crate) service_addresses: Ipv4Net,
    /// How long a pod stays on a node that is lost, unless it says otherwise.
    pub(crate) toleration_seconds: i64,
    /// Where nodes and pods reach this server.
    pub(crate) advertised: Option<std::net::SocketAddrV4>,
    pub(crate) dialer: Option<Dialer>,
    pub(crate) socket_dir: Option<PathBuf>,
    pub(crate) remotes: Remotes,
    pub(crate) watches: OpenWatches,
    /// Shared by creates and held alone by a namespace's deletion, so that nothing slips in once that is visible.
    pub(crate) namespace_gate: tokio::sync::RwLock<()>,
}

pub(crate) struct Setup {
    pub tokens: Signer,
    pub service_addresses: Ipv4Net,
    pub toleration_seconds: i64,
    pub advertised: Option<std::net::SocketAddrV4>,
    pub dialer: Option<Dialer>,
    pub socket_dir: Option<PathBuf>,
    pub audit: Option<audit::Log>,
    pub front_proxy: Option<FrontProxy>,
}

impl ApiServer {
    /// A server that makes no connections, and so serves no logs: for simulations and tests.
    pub async fn in_process(store: Store, clock: Clock, random: Random) -> Result<ApiServer, Status> {
        let tokens = Signer::generate().map_err(Status::internal)?;
        ApiServer::start(
            store,
            clock,
            random,
            Setup {
                tokens,
                service_addresses: USUAL_SERVICE_ADDRESSES,
                toleration_seconds: USUAL_TOLERATION_SECONDS,
                advertised: None,
                dialer: None,
                socket_dir: None,
                audit: None,
                front_proxy: None,
            },
        )
        .await
    }

    pub(crate) async fn start(store: Store, clock: Clock, random: Random, setup: Setup) -> Result<Self, Status> {
        let server = ApiServer(Arc::new(Parts {
            kinds: Registry::new(store.clone()),
            revision_at_start: store.revision(),
            store,
            clock,
            random,
            tokens: setup.tokens,
            admission: Default::default(),
            aggregator: Aggregator::new(setup.front_proxy),
            rbac: Default::default(),
            flows: Default::default(),
            audit: setup.audit,
            service_addresses: setup.service_addresses,
            toleration_seconds: setup.toleration_seconds,
            advertised: setup.advertised,
            dialer: setup.dialer,
            socket_dir: setup.socket_dir,
            remotes: Remotes::default(),
            watches: OpenWatches::default(),
            namespace_gate: Default::default(),
        }));
        pipeline::bootstrap(&server).await?;
        pipeline::resume_definitions(&server);
        Ok(server)
    }

    /// Another object than the one that a request is about, as it is stored.
    pub(crate) fn look_up(&self, collection: &str, namespace: &str, name: &str) -> Option<serde_json::Value> {
        self.store.get(&Key::new(collection, namespace, name))?.decode().ok()
    }

    /// Answers requests that have an [`Identity`] among their extensions or a token, and refuses all others.
    pub fn service(&self) -> Router {
        let ok = get(async || "ok");
        let checks = discovery::HEALTH_PATHS.into_iter().fold(Router::new(), |all, path| all.route(path, ok.clone()));
        checks
            .route("/", get(discovery::root))
            .route("/metrics", get(metrics::own))
            .route("/metrics/{component}", get(components::metrics))
            .route("/version", get(discovery::version))
            .route("/version/", get(discovery::version))
            .route("/.well-known/openid-configuration", get(access::tokens::openid_configuration))
            .route("/openid/v1/jwks", get(access::tokens::public_keys))
            .route("/openapi/v2", get(openapi::v2))
            .route("/openapi/v3", get(openapi::v3_index))
            .route("/openapi/v3/{*group_version}", get(openapi::v3))
            .route("/skiff/bookmarks/{watch}", post(pipeline::watch::request_bookmark))
            .route("/skiff/components", get(components::list))
            .route("/skiff/trace/{component}", get(components::ask))
            .route("/skiff/loops/{component}", get(components::ask))
            .route("/skiff/loops/{component}/{loop}/{order}", post(components::ask))
            .route("/skiff/verdicts/{component}/{namespace}/{name}", get(components::ask))
            .fallback(pipeline::handle)
            .layer(from_fn_with_state(self.clone(), access::gate))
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
