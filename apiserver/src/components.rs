//! Passes requests for metrics, traces and holds on to the component that they name. The gate has checked the right.

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::response::Response;
use serde_json::{Value, json};
use skiff_store::Selection;
use tokio::net::UnixStream;

use crate::ApiServer;
use crate::dial::Destination;
use crate::status::{Result, Status};

/// With a node's name, names its agent. No other component has a dot.
const AGENT: &str = "agent.";

/// The names of all that run loops. Simulated nodes are left out, as one component runs them all.
pub async fn list(State(server): State<ApiServer>) -> Result<String> {
    let sockets = server.socket_dir.iter().flat_map(std::fs::read_dir).flatten().flatten();
    let mut names: Vec<_> = sockets.map(|socket| socket.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    let labels = format!("!{}", skiff_model::Node::SIMULATED_LABEL).parse().map_err(Status::internal)?;
    let real = Selection { collection: "nodes".into(), namespace: None, labels, fields: Vec::new() };
    for node in server.store.list(&real, None, None)?.objects.iter().filter_map(|node| node.decode::<Value>().ok()) {
        let name = node["metadata"]["name"].as_str().filter(|_| Destination::agent_of(&node).is_ok());
        names.extend(name.map(|name| format!("{AGENT}{name}")));
    }
    Ok(json!(names).to_string())
}

pub async fn metrics(State(server): State<ApiServer>, Path(name): Path<String>) -> Result<Response> {
    by_socket(&server, &name, Request::get("/metrics").body(Body::empty()).map_err(Status::internal)?).await
}

/// `/skiff/TOPIC/COMPONENT/REST` is the component's `/TOPIC/REST`.
pub async fn ask(State(server): State<ApiServer>, request: Request) -> Result<Response> {
    let mut parts = request.uri().path().split('/').skip(2);
    let (topic, name) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let path = [topic].into_iter().chain(parts).collect::<Vec<_>>().join("/");
    let uri = format!("/{path}?{}", request.uri().query().unwrap_or_default());
    let onward = Request::builder().method(request.method()).uri(uri).header(skiff_model::LOOPS_HEADER, "allowed");
    let onward = onward.body(Body::empty()).map_err(Status::internal)?;
    match name.strip_prefix(AGENT) {
        Some(node) => server.forward(Destination::agent_of(&server.node(node)?)?, onward).await,
        None => by_socket(&server, name, onward).await,
    }
}

async fn by_socket(server: &ApiServer, name: &str, request: Request) -> Result<Response> {
    let is_plain = skiff_model::names::dns_label(name).is_empty();
    let folder = server.socket_dir.as_ref().filter(|_| is_plain).ok_or_else(Status::no_such_path)?;
    let missing = |error| Status::new(404, "NotFound", format!("no component {name:?} is running: {error}"));
    let socket = UnixStream::connect(folder.join(name)).await.map_err(missing)?;
    skiff_tunnel::forward(request, socket).await.map_err(Status::unavailable)
}
