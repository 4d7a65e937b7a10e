//! The subresource `proxy`: any request, passed on to a port of a pod, a Service or a node.

mod links;

use std::net::SocketAddr;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::header::{ACCEPT_ENCODING, LOCATION};
use http::{HeaderValue, Method, StatusCode};
use serde_json::Value;
use skiff_model::endpoints::Endpoint;
use skiff_model::service::{Service, ServicePort};

use self::links::Links;
use super::Call;
use crate::dial::{Destination, Peer};
use crate::kinds::{items, text};
use crate::status::{Result, Status};

/// What stands in the path in place of a name: `[SCHEME:]NAME[:PORT]`.
struct Wanted<'a> {
    peer: Peer,
    name: &'a str,
    port: Option<&'a str>,
}

impl Call<'_> {
    pub(super) async fn proxy(&self, mut request: Request) -> Result<Response> {
        let (kind, spelled) = (&self.target.kind, self.target.name());
        let invalid = || Status::bad_request(format!("invalid {} request {spelled:?}", kind.singular()));
        let wanted = Wanted::parse(spelled).ok_or_else(invalid)?;
        let stored = self.server.store.get(&self.target.key(wanted.name));
        let object = kind.load(&*stored.ok_or_else(|| Status::not_found(kind, wanted.name))?);
        let destination = match kind.plural.as_str() {
            "nodes" => port_of_node(&object, &wanted)?,
            "services" => self.endpoint_of(object, &wanted)?,
            _ => self.port_of_pod(&object, &wanted)?,
        };

        let uri = request.uri().clone();
        let (prefix, path) = split_path(uri.path(), kind.namespaced);
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        if path.is_empty() && matches!(*request.method(), Method::GET | Method::HEAD) {
            // Or a browser would resolve relative links against the path above.
            return Ok((StatusCode::MOVED_PERMANENTLY, [(LOCATION, format!("{prefix}/{query}"))]).into_response());
        }
        let path = if path.is_empty() { "/" } else { path };
        *request.uri_mut() = format!("{path}{query}").parse().map_err(Status::bad_request)?;
        request.headers_mut().insert("x-forwarded-uri", HeaderValue::from_str(uri.path()).map_err(Status::internal)?);
        // Links cannot be found in a compressed page.
        request.headers_mut().remove(ACCEPT_ENCODING);
        request.headers_mut().remove(skiff_model::LOOPS_HEADER);
        let response = self.server.forward(destination, request).await?;
        Ok(Links { prefix: prefix.into(), host: destination.address.to_string() }.lead_back(response))
    }

    /// Only a pod at its own address will do: whoever writes endpoints must not gain what only this host can reach.
    fn endpoint_of(&self, service: Value, wanted: &Wanted) -> Result<Destination> {
        let service: Service = serde_json::from_value(service).map_err(Status::internal)?;
        let Service { metadata, spec, .. } = &service;
        let is_meant = |port: &&ServicePort| {
            wanted.port.unwrap_or_default() == port.name || wanted.port == Some(&port.port.to_string())
        };
        let port = spec
            .ports
            .iter()
            .find(is_meant)
            .or(spec.ports.first().filter(|_| wanted.port.is_none() && spec.ports.len() == 1));
        let port = port.ok_or_else(|| {
            Status::unavailable(format!(
                "no service port {} found for service {:?}",
                wanted.port.unwrap_or_default(),
                wanted.name
            ))
        })?;

        let is_pod = |endpoint: &Endpoint| {
            let pod = endpoint
                .target_ref
                .as_ref()
                .and_then(|pod| self.server.look_up("pods", &metadata.namespace, &pod.name));
            pod.is_some_and(|pod| endpoint.addresses.first().is_some_and(|address| pod["status"]["podIP"] == *address))
        };
        Ok(Destination { address: self.server.endpoint(&service, port, is_pod)?, peer: wanted.peer })
    }

    fn port_of_pod(&self, pod: &Value, wanted: &Wanted) -> Result<Destination> {
        let node = self.server.look_up("nodes", "", text(&pod["spec"]["nodeName"])).unwrap_or_default();
        if text(&node["status"]["nodeInfo"]["containerRuntimeVersion"]).starts_with("simulated:") {
            return Err(Status::bad_request(format!("pod {} is simulated: nothing runs in it", wanted.name)));
        }
        let no_address = |_| Status::bad_request(format!("pod {} has no address", wanted.name));
        let address = text(&pod["status"]["podIP"]).parse().map_err(no_address)?;
        let ports = items(&pod["spec"]["containers"]).iter().flat_map(|container| items(&container["ports"]));
        let declared = ports.filter_map(|port| port["containerPort"].as_u64()?.try_into().ok()).next();
        let port = wanted.number()?.or(declared).unwrap_or(if wanted.peer == Peer::Https { 443 } else { 80 });
        Ok(Destination { address: SocketAddr::new(address, port), peer: wanted.peer })
    }
}

fn port_of_node(node: &Value, wanted: &Wanted) -> Result<Destination> {
    let agent = Destination::agent_of(node)?;
    Ok(match wanted.number()?.filter(|&port| port != agent.address.port()) {
        Some(port) => Destination { address: SocketAddr::new(agent.address.ip(), port), peer: wanted.peer },
        None => agent,
    })
}

/// The path up to `proxy`, and the rest as it was written.
pub(super) fn split_path(path: &str, namespaced: bool) -> (&str, &str) {
    let segments = if namespaced { "api/v1/namespaces/NS/pods/NAME/proxy" } else { "api/v1/nodes/NAME/proxy" };
    let mut ends = path.match_indices('/').map(|(at, _)| at).filter(|&at| at > 0 && !path[..at].ends_with('/'));
    path.split_at(ends.nth(segments.matches('/').count()).unwrap_or(path.len()))
}

impl Wanted<'_> {
    fn parse(text: &str) -> Option<Wanted<'_>> {
        let (peer, name, port) = match text.split(':').collect::<Vec<_>>()[..] {
            [name] => (Peer::Http, name, ""),
            [name, port] | ["" | "http", name, port] => (Peer::Http, name, port),
            ["https", name, port] => (Peer::Https, name, port),
            _ => return None,
        };
        Some(Wanted { peer, name, port: Some(port).filter(|port| !port.is_empty()) })
    }

    fn number(&self) -> Result<Option<u16>> {
        let parse =
            |port: &str| port.parse().map_err(|_| Status::bad_request(format!("{port:?} is not a port number")));
        self.port.map(parse).transpose()
    }
}
