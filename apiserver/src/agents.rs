//! Calls to the agent of a node.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::body::Body;
use http::Response;
use hyper_rustls::builderstates::WantsSchemes;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;

use crate::kinds::items;
use crate::status::{Result, Status};

/// For the head of the answer. The body may go on for as long as a log is followed.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Agents(Client<HttpsConnector<HttpConnector>, Body>);

impl Agents {
    pub fn new(tls: HttpsConnectorBuilder<WantsSchemes>) -> Agents {
        let connector = tls.https_only().enable_http1().build();
        // A node that has restarted would leave dead connections in a pool.
        Agents(Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector))
    }

    pub async fn get(&self, node: &Value, path_and_query: &str) -> Result<Response<Body>> {
        let name = &node["metadata"]["name"];
        let unreachable =
            |cause: String| Status::new(503, "ServiceUnavailable", format!("cannot reach node {name}: {cause}"));
        let address = address(node).ok_or_else(|| unreachable("it has no address and port".into()))?;
        let uri = format!("https://{address}{path_and_query}").parse().map_err(Status::bad_request)?;
        match tokio::time::timeout(PATIENCE, self.0.get(uri)).await {
            Ok(Ok(response)) => Ok(response.map(Body::new)),
            Ok(Err(error)) => Err(unreachable(format!("{:#}", anyhow::Error::from(error)))),
            Err(_) => Err(unreachable(format!("no answer in {PATIENCE:?}"))),
        }
    }
}

fn address(node: &Value) -> Option<SocketAddr> {
    let internal = items(&node["status"]["addresses"]).iter().find(|address| address["type"] == "InternalIP")?;
    let port = node["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"].as_u64().filter(|&port| port != 0)?;
    Some(SocketAddr::new(internal["address"].as_str()?.parse::<IpAddr>().ok()?, port.try_into().ok()?))
}
