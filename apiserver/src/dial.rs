//! Connections that the API server makes: to agents, and to the pods that it is a proxy for.

mod remote;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use http::header::HOST;
use http::{HeaderValue, Request, Response};
use serde_json::Value;
use skiff_model::endpoints::{Endpoint, EndpointSlice};
use skiff_model::service::{Service, ServicePort};
use skiff_store::Selection;
use skiff_tunnel::Socket;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;

pub(crate) use self::remote::{Place, Remote, Remotes};
use crate::ApiServer;
use crate::kinds::{items, text};
use crate::status::{Result, Status};

/// For the connection. The answer may take as long as the client waits.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Dialer {
    to_agents: TlsConnector,
    to_strangers: TlsConnector,
}

#[derive(Clone, Copy)]
pub(crate) struct Destination {
    pub address: SocketAddr,
    pub peer: Peer,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Peer {
    /// Must prove that the cluster's authority gave it its address, and is shown the API server's certificate.
    Agent,
    Http,
    /// Any certificate will do, and none is shown.
    Https,
}

impl Dialer {
    pub fn new(to_agents: ClientConfig, to_strangers: ClientConfig) -> Dialer {
        Dialer { to_agents: Arc::new(to_agents).into(), to_strangers: Arc::new(to_strangers).into() }
    }

    async fn dial(&self, Destination { address, peer }: Destination) -> io::Result<Box<dyn Socket>> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        Ok(match peer {
            Peer::Http => Box::new(socket),
            Peer::Https => Box::new(self.to_strangers.connect(address.ip().into(), socket).await?),
            Peer::Agent => Box::new(self.to_agents.connect(address.ip().into(), socket).await?),
        })
    }
}

impl ApiServer {
    /// Sends a request on, without its client's credentials. Its URI must be a path.
    pub(crate) async fn forward(&self, to: Destination, mut request: Request<Body>) -> Result<Response<Body>> {
        let unreachable = |cause: String| Status::unavailable(format!("error trying to reach {}: {cause}", to.address));
        if to.peer != Peer::Agent && !is_another_machine(to.address.ip()) {
            return Err(Status::bad_request(format!("address not allowed: {}", to.address.ip())));
        }
        let dialer = self.dialer.as_ref().ok_or_else(|| Status::internal("this server makes no connections"))?;
        let socket = tokio::time::timeout(PATIENCE, dialer.dial(to)).await.unwrap_or_else(|late| Err(late.into()));
        let socket = socket.map_err(|error| unreachable(error.to_string()))?;

        let headers = request.headers_mut();
        let is_credential = |name: &str| name == "authorization" || name.starts_with("impersonate-");
        for name in headers.keys().filter(|name| is_credential(name.as_str())).cloned().collect::<Vec<_>>() {
            headers.remove(name);
        }
        headers.insert(HOST, HeaderValue::try_from(to.address.to_string()).map_err(Status::internal)?);
        let response = skiff_tunnel::forward(request, socket).await;
        response.map_err(|error| unreachable(format!("{:#}", anyhow::Error::from(error))))
    }

    /// One of the endpoints that `is_fit` and that should get new connections, at random.
    pub(crate) fn endpoint(
        &self,
        Service { metadata, .. }: &Service,
        port: &ServicePort,
        is_fit: impl Fn(&Endpoint) -> bool,
    ) -> Result<SocketAddr> {
        let (collection, labels) = ("endpointslices.discovery.k8s.io".into(), EndpointSlice::of(&metadata.name));
        let selection =
            Selection { collection, namespace: Some(metadata.namespace.clone()), labels, fields: Vec::new() };
        let stored = self.store.list(&selection, None, None)?.objects;
        let slices: Vec<_> = stored.iter().filter_map(|slice| slice.decode().ok()).collect();
        let targets = EndpointSlice::targets(&slices, port, is_fit);
        let none = || Status::unavailable(format!("no endpoints available for service {:?}", metadata.name));
        Ok(targets[(self.random.u64() as usize).checked_rem(targets.len()).ok_or_else(none)?].into())
    }

    pub(crate) fn node(&self, name: &str) -> Result<Value> {
        let nodes = self.kinds.snapshot().core("nodes")?;
        self.look_up("nodes", "", name).ok_or_else(|| Status::not_found(&nodes, name))
    }
}

impl Destination {
    pub fn agent_of(node: &Value) -> Result<Destination> {
        let address = || {
            let internal = items(&node["status"]["addresses"]).iter().find(|it| it["type"] == "InternalIP")?;
            let port = node["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"].as_u64().filter(|&it| it != 0)?;
            Some(SocketAddr::new(text(&internal["address"]).parse().ok()?, port.try_into().ok()?))
        };
        let unknown = || Status::unavailable(format!("node {} has no address and port", node["metadata"]["name"]));
        Ok(Destination { address: address().ok_or_else(unknown)?, peer: Peer::Agent })
    }
}

/// Addresses come from statuses, and whoever can write one must not gain what only this host can reach.
fn is_another_machine(address: IpAddr) -> bool {
    let address = address.to_canonical();
    let is_local = match address {
        IpAddr::V4(address) => address.is_link_local() || address.is_broadcast() || address.octets()[0] == 0,
        IpAddr::V6(address) => address.is_unicast_link_local() || address.is_unspecified(),
    };
    !(is_local || address.is_loopback() || address.is_multicast())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loopback_and_link_local_addresses_are_refused_however_they_are_spelled() {
        for local in ["127.0.0.1", "127.9.9.9", "0.0.0.0", "169.254.1.1", "::1", "::", "::ffff:127.0.0.1", "fe80::1"] {
            assert!(!is_another_machine(local.parse().unwrap()), "{local}");
        }
        assert!(is_another_machine("10.173.1.2".parse().unwrap()));
    }
}
