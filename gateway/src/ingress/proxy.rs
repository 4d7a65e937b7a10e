//! Takes HTTP/1.1 and HTTP/2, plain or over TLS, and passes each request on to an endpoint.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::header::{COOKIE, HOST, TE};
use http::uri::Authority;
use http::{HeaderValue, Request, StatusCode, Version};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use skiff_control::{BoxError, Cache, Runtime};
use skiff_model::endpoints::EndpointSlice;
use skiff_model::service::{Protocol, Service, ServicePort};
use skiff_tunnel::Socket;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::routes::Target;
use super::{Ours, certificates};

const PATIENCE: Duration = Duration::from_secs(10);
/// Shorter than servers keep an idle connection, so that no request is sent on one that is just being closed.
const IDLE_CONNECTION: Duration = Duration::from_secs(1);

type Refusal = (StatusCode, &'static str);

pub async fn start(runtime: &Runtime, ours: Ours, address: Ipv4Addr, pki: &Path) -> anyhow::Result<()> {
    let (plain, secure) = (TcpListener::bind((address, 80)).await?, TcpListener::bind((address, 443)).await?);
    let tls = certificates::acceptor(ours.clone(), pki)?;
    let client = |http2| {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_connect_timeout(Some(PATIENCE));
        // So that NetworkPolicies can tell who calls.
        connector.set_local_address(Some(address.into()));
        Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_CONNECTION)
            .http2_only(http2)
            .build(connector)
    };
    let (services, slices) = (runtime.cache(), runtime.cache());
    let proxy = Arc::new(Proxy {
        ours,
        services,
        slices,
        http1: client(false),
        http2: client(true),
        turn: AtomicUsize::new(0),
    });
    let filled = runtime.all_filled();
    runtime.spawn(async move {
        filled.await;
        let serve = |socket: TcpStream, client: IpAddr, tls: Option<tokio_rustls::TlsAcceptor>| {
            let proxy = proxy.clone();
            async move {
                socket.set_nodelay(true)?;
                match tls {
                    Some(tls) => proxy.serve(timeout(PATIENCE, tls.accept(socket)).await??, client, "https").await,
                    None => proxy.serve(socket, client, "http").await,
                }
            }
        };
        tokio::join!(
            crate::accept_all(plain, |socket, client| serve(socket, client.ip(), None)),
            crate::accept_all(secure, |socket, client| serve(socket, client.ip(), Some(tls.clone())))
        );
    });
    Ok(())
}

struct Proxy {
    ours: Ours,
    services: Cache<Service>,
    slices: Cache<EndpointSlice>,
    http1: Client<HttpConnector, Body>,
    http2: Client<HttpConnector, Body>,
    /// Endpoints take turns.
    turn: AtomicUsize,
}

impl Proxy {
    async fn serve(self: Arc<Self>, socket: impl Socket, client: IpAddr, scheme: &'static str) -> Result<(), BoxError> {
        let service = hyper::service::service_fn(|request: Request<hyper::body::Incoming>| {
            let proxy = self.clone();
            async move { Ok::<_, Infallible>(proxy.pass_on(request.map(Body::new), client, scheme).await.into_response()) }
        });
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().timer(TokioTimer::new()).preserve_header_case(true);
        http.serve_connection_with_upgrades(TokioIo::new(socket), service).await
    }

    async fn pass_on(
        &self,
        mut request: Request<Body>,
        client: IpAddr,
        scheme: &'static str,
    ) -> Result<Response, Refusal> {
        const MALFORMED: Refusal = (StatusCode::BAD_REQUEST, "the request has no valid host and path\n");
        let named = request.headers().get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let is_plain =
            |host: &Authority| !host.as_str().contains('@') && request.headers().get_all(HOST).iter().count() < 2;
        let host = request.uri().authority().cloned().or(named).filter(is_plain).ok_or(MALFORMED)?;
        let path = request.uri().path();
        // A server that resolves these would serve another path than the one that was routed.
        if !path.starts_with('/')
            || path.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/").split('/').any(|it| it == "..")
        {
            return Err(MALFORMED);
        }
        let routes = self.ours.routes();
        let target = routes
            .target(host.host(), path)
            .ok_or((StatusCode::NOT_FOUND, "no Ingress has a rule for this host and path\n"))?;
        let (endpoint, is_http2) = self
            .endpoint(target)
            .ok_or((StatusCode::SERVICE_UNAVAILABLE, "the Service has no endpoint on that port\n"))?;

        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *request.uri_mut() = format!("http://{endpoint}{path}").parse().map_err(|_| MALFORMED)?;
        *request.version_mut() = if is_http2 { Version::HTTP_2 } else { Version::HTTP_11 };
        let send = async |mut request: Request<Body>| {
            // Not earlier, or the client could have them dropped by naming them in `Connection`.
            describe_client(&mut request, &host, client, scheme).map_err(|_| MALFORMED)?;
            if is_http2 {
                // gRPC servers insist on it.
                request.headers_mut().insert(TE, HeaderValue::from_static("trailers"));
            }
            let response = (if is_http2 { &self.http2 } else { &self.http1 }).request(request).await;
            Ok(response.map_err(|_| (StatusCode::BAD_GATEWAY, "the endpoint did not answer\n"))?.map(Body::new))
        };
        skiff_tunnel::relay(request, send).await
    }

    /// And whether it speaks HTTP/2.
    fn endpoint(&self, Target { service, port }: &Target) -> Option<(SocketAddrV4, bool)> {
        let is_meant = |own: &&ServicePort| {
            own.protocol == Protocol::Tcp && (Some(own.port) == port.number || Some(&own.name) == port.name.as_ref())
        };
        let found = self.services.get(service)?;
        let port = found.spec.ports.iter().find(is_meant)?;
        let endpoints = EndpointSlice::targets(
            &self.slices.matching(&service.namespace, &EndpointSlice::of(&service.name)),
            port,
            |_| true,
        );
        let turn = self.turn.fetch_add(1, Ordering::Relaxed).checked_rem(endpoints.len())?;
        Some((endpoints[turn], matches!(port.app_protocol.as_deref(), Some("kubernetes.io/h2c" | "grpc"))))
    }
}

/// What a client says of itself in these headers is dropped, since nothing trusted stands before us.
fn describe_client(
    request: &mut Request<Body>,
    host: &Authority,
    client: IpAddr,
    scheme: &str,
) -> Result<(), http::Error> {
    let headers = request.headers_mut();
    let client = client.to_string();
    let port = if scheme == "https" { "443" } else { "80" };
    headers.remove("forwarded");
    for (name, value) in [
        ("host", host.as_str()),
        ("x-forwarded-host", host.as_str()),
        ("x-forwarded-proto", scheme),
        ("x-forwarded-port", port),
        ("x-forwarded-for", &client),
        ("x-real-ip", &client),
    ] {
        headers.insert(name, value.try_into()?);
    }
    // HTTP/2 may split cookies over several headers, and HTTP/1.1 may not.
    let cookies: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1 {
        headers.insert(COOKIE, HeaderValue::from_bytes(&cookies.join(&b"; "[..]))?);
    }
    Ok(())
}
