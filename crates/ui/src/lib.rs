//! The page that shows a cluster and its control loops. It is in `page/`, and is built into the program.
//!
//! The browser gets one stream of changes (`stream`), asks about what is selected (`questions`), and sends what its
//! buttons mean (`orders`). It never speaks to the API server, and holds none of the cluster's credentials.

mod guard;
mod history;
mod orders;
mod questions;
mod rows;
mod stream;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use skiff_control::api::Api;
use skiff_insight::loops::Loops;
use skiff_lab::Name;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::history::History;

macro_rules! page {
    ($($path:literal from $file:literal as $type:literal,)*) => {
        [$(($path, concat!("text/", $type, "; charset=utf-8"), include_str!(concat!("../page/", $file)))),*]
    };
}

const FILES: [(&str, &str, &str); 11] = page! {
    "/" from "index.html" as "html",
    "/style.css" from "style.css" as "css",
    "/cluster.js" from "cluster.js" as "javascript",
    "/details.js" from "details.js" as "javascript",
    "/dom.js" from "dom.js" as "javascript",
    "/journal.js" from "journal.js" as "javascript",
    "/loops.js" from "loops.js" as "javascript",
    "/main.js" from "main.js" as "javascript",
    "/nodes.js" from "nodes.js" as "javascript",
    "/plot.js" from "plot.js" as "javascript",
    "/workloads.js" from "workloads.js" as "javascript",
};

/// What every handler can reach.
struct Shared {
    cluster: Name,
    api: Api,
    history: History,
    /// The nodes that are stopped or cut off. The API cannot tell the two apart.
    troubles: watch::Receiver<BTreeMap<String, String>>,
}

type State = axum::extract::State<Arc<Shared>>;

/// Tells `announce` the link, and serves until it is dropped. Port 0 takes any that is free.
pub async fn serve(cluster: &Name, api: &Api, port: u16, announce: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    skiff_insight::components(api).await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
    let (troubles, token) = (follow_troubles(cluster.clone()), uuid::Uuid::new_v4().simple().to_string());
    let shared = Arc::new(Shared { cluster: cluster.clone(), api: api.clone(), history: History::new(), troubles });

    let at = |path: &str| format!("/{token}{path}");
    let file =
        |all: Router<_>, (path, kind, text)| all.route(&at(path), get(async move || ([(CONTENT_TYPE, kind)], text)));
    let routes = (FILES.into_iter().fold(Router::new(), file))
        .route(&at("/stream"), get(stream::serve))
        .route(&at("/why"), get(questions::why))
        .route(&at("/yaml"), get(questions::yaml))
        .route(&at("/logs"), get(questions::logs))
        .route(&at("/trace"), get(questions::trace))
        .route(&at("/scale"), post(orders::scale))
        .route(&at("/delete"), post(orders::delete_pod))
        .route(&at("/node"), post(orders::node))
        .route(&at("/loop"), post(orders::hold))
        .with_state(shared.clone());
    // Around the router, which would otherwise compare the token letter by letter.
    let guarded =
        Router::new().fallback_service(routes).layer(axum::middleware::from_fn_with_state(token.clone(), guard::admit));

    announce(&format!("http://{}/{token}/", listener.local_addr()?))?;
    tokio::select! {
        never = shared.history.fill(api) => match never {},
        ended = axum::serve(listener, guarded) => Ok(ended?),
    }
}

fn follow_troubles(cluster: Name) -> watch::Receiver<BTreeMap<String, String>> {
    let (sender, receiver) = watch::channel(BTreeMap::new());
    std::thread::spawn(move || {
        skiff_lab::follow_status(&cluster, |status| {
            sender.send_replace(status.troubles().map(|(node, state)| (node.into(), state)).collect());
        })
    });
    receiver
}

impl Shared {
    /// Without waiting for nodes that are known not to answer.
    async fn loops(&self) -> Result<Loops> {
        let troubled: Vec<_> = self.troubles.borrow().keys().cloned().collect();
        Ok(Loops::without(&self.api, &troubled).await?)
    }
}

/// The page shows its text to the user.
struct Refusal(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (StatusCode::BAD_REQUEST, format!("{:#}", self.0)).into_response()
    }
}
