//! Servers that users add to the API, such as webhooks: where each is, and the connections that stay open to it.

use std::collections::HashMap;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{ACCEPT, CONTENT_TYPE, HOST};
use http::uri::Authority;
use http::{HeaderValue, Request, Response, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;
use serde_json::Value;
use skiff_model::service::{Service, ServiceType};
use skiff_pki::{Credentials, Trust};
use tower::ServiceExt;

use super::{PATIENCE, is_another_machine};
use crate::ApiServer;
use crate::kinds::text;
use crate::output::JSON;
use crate::request::body;

/// Each change of a `caBundle` leaves a client behind.
const MOST_CLIENTS: usize = 256;
/// Less than most servers wait, so that a request is seldom sent on a connection that its server is closing.
const KEEP_ALIVE: Duration = Duration::from_secs(25);

type Client = legacy::Client<HttpsConnector<HttpConnector>, Body>;

#[derive(Default)]
pub(crate) struct Remotes {
    clients: Mutex<HashMap<Remote, Client>>,
    plugged_in: Mutex<HashMap<String, Router>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Remote {
    pub place: Place,
    pub trust: Trust,
    /// What it is shown.
    pub credentials: Option<Credentials>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    /// As the API server's own machine reaches it.
    Host(Authority),
    /// Its certificate must be for `NAME.NAMESPACE.svc`.
    Service { namespace: String, name: String, port: u16 },
}

impl ApiServer {
    /// Posts a review to the webhook that a `clientConfig` names, and gives its answer.
    pub async fn call_webhook(&self, config: &Value, review: &Value, timeout: Duration) -> Result<Value, String> {
        let url = config["url"].as_str().map(str::parse::<Uri>).transpose().map_err(|error| error.to_string())?;
        let (place, path) = match &url {
            Some(url) => (Place::Host(url.authority().ok_or("the URL has no host")?.clone()), url.path()),
            None => (Place::service(&config["service"]), config["service"]["path"].as_str().unwrap_or("/")),
        };
        let remote = Remote { place, trust: Remote::trust(&config["caBundle"])?, credentials: None };
        let path = format!("{path}?timeout={}s", timeout.as_secs());
        let request = Request::post(&path).header(CONTENT_TYPE, JSON).header(ACCEPT, JSON);
        let request = request.body(review.to_string().into()).map_err(|error| error.to_string())?;
        let exchange = async {
            let (head, body) = self.send_to(&remote, request).await?.into_parts();
            let bytes = body::read(body).await.map_err(|why| format!("cannot take its answer: {why}"))?;
            if !head.status.is_success() {
                let start: String = String::from_utf8_lossy(&bytes).trim().chars().take(200).collect();
                return Err(format!("it answered {}: {start:?}", head.status));
            }
            serde_json::from_slice(&bytes).map_err(|error| format!("its answer is not JSON: {error}"))
        };
        let answer = tokio::time::timeout(timeout, exchange).await;
        let answer = answer.unwrap_or_else(|_| Err("context deadline exceeded".into()));
        answer.map_err(|why| {
            format!("failed to call webhook: Post \"https://{}{path}\": {why}", remote.place.authority())
        })
    }

    /// Sends a request as it is, over TLS. Its URI must be a path. A redirect is an answer like any other.
    pub(crate) async fn send_to(&self, remote: &Remote, mut request: Request<Body>) -> Result<Response<Body>, String> {
        let plugged_in = self.remotes.plugged_in.lock().get(&remote.place.host()).cloned();
        if let Some(service) = plugged_in {
            return service.oneshot(request).await.map_err(|never| match never {});
        }
        self.dialer.as_ref().ok_or("this server makes no connections")?;
        let send = async {
            *request.uri_mut() = format!("https://{}{}", self.resolve(&remote.place)?, request.uri()).parse()?;
            *request.version_mut() = http::Version::HTTP_11;
            request.headers_mut().insert(HOST, HeaderValue::try_from(remote.place.authority())?);
            anyhow::Ok(self.remotes.client(remote)?.request(request).await?.map(Body::new))
        };
        send.await.map_err(|error| format!("{error:#}"))
    }

    /// Lets `service` answer, with no socket, for the host of a URL or for `NAME.NAMESPACE.svc`.
    pub fn plug_in(&self, host: &str, service: Router) {
        self.remotes.plugged_in.lock().insert(host.into(), service);
    }

    fn resolve(&self, place: &Place) -> anyhow::Result<String> {
        let Place::Service { namespace, name, port } = place else { return Ok(place.authority()) };
        let service = self.look_up("services", namespace, name);
        let service: Service =
            serde_json::from_value(service.ok_or_else(|| anyhow::anyhow!("service {name:?} not found"))?)?;
        if service.spec.r#type == ServiceType::ExternalName {
            return Ok(format!("{}:{port}", service.spec.external_name));
        }
        let known = service.spec.ports.iter().find(|known| known.port == *port);
        let port = known.ok_or_else(|| anyhow::anyhow!("no service port {port} found for service {name:?}"))?;
        let endpoint = self.endpoint(&service, port, |it| it.address().is_some_and(|it| is_another_machine(it.into())));
        Ok(endpoint?.to_string())
    }
}

impl Remotes {
    fn client(&self, remote: &Remote) -> anyhow::Result<Client> {
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(remote) {
            return Ok(client.clone());
        }
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(PATIENCE));
        let tls = HttpsConnectorBuilder::new()
            .with_tls_config(remote.trust.client_config(remote.credentials.as_ref())?)
            .https_only()
            .with_server_name_resolver(FixedServerNameResolver::new(remote.place.host().try_into()?))
            .enable_http1()
            .wrap_connector(tcp);
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        let client = builder.pool_timer(TokioTimer::new()).pool_idle_timeout(KEEP_ALIVE).build(tls);
        if clients.len() >= MOST_CLIENTS {
            clients.clear();
        }
        Ok(clients.entry(remote.clone()).or_insert(client).clone())
    }
}

impl Remote {
    /// What a `caBundle` says, set or not.
    pub fn trust(bundle: &Value) -> Result<Trust, String> {
        let pem = BASE64_STANDARD.decode(text(bundle)).map_err(|error| format!("bad caBundle: {error}"))?;
        Ok(if pem.is_empty() { Trust::System } else { Trust::Authorities(pem) })
    }
}

impl Place {
    /// From the API's reference to a Service.
    pub fn service(reference: &Value) -> Place {
        let port = reference["port"].as_u64().and_then(|port| port.try_into().ok()).unwrap_or(443);
        Place::Service { namespace: text(&reference["namespace"]).into(), name: text(&reference["name"]).into(), port }
    }

    fn host(&self) -> String {
        match self {
            Place::Host(authority) => authority.host().trim_matches(['[', ']']).into(),
            Place::Service { namespace, name, .. } => format!("{name}.{namespace}.svc"),
        }
    }

    fn authority(&self) -> String {
        match self {
            Place::Host(authority) => authority.to_string(),
            Place::Service { port, .. } => format!("{}:{port}", self.host()),
        }
    }
}
