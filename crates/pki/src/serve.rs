//! Serves HTTP over TLS, telling each request who sent it.

use std::convert::Infallible;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::either::Either;
use tower::{BoxError, Service, ServiceExt};

use crate::ServerConfig;
use crate::gather::Gathering;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
const PING_INTERVAL: Duration = Duration::from_secs(30);
/// A component sends all its watches and writes over one connection.
const MAX_STREAMS: u32 = 2000;

/// Accepts connections until dropped. A request from a verified client has its [`Identity`](crate::Identity)
/// among its extensions; any other has none. Each has the client's `SocketAddr` there.
pub async fn serve<S, B>(listener: TcpListener, config: ServerConfig, service: S) -> Infallible
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => {
                let connection = serve_connection(socket, config.clone(), service.clone());
                tokio::spawn(async move {
                    if let Err(error) = connection.await {
                        tracing::debug!(%peer, %error, "connection ended");
                    }
                });
            }
            Err(error) => {
                // Most likely out of file descriptors, which trying again at once would not cure.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            }
        }
    }
}

async fn serve_connection<S, B>(socket: TcpStream, config: ServerConfig, service: S) -> Result<(), BoxError>
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    socket.set_nodelay(true)?;
    let peer = socket.peer_addr()?;
    let (stream, identity) = tokio::time::timeout(HANDSHAKE_TIMEOUT, config.accept(socket)).await??;
    let service = service.map_request(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer);
        if let Some(identity) = &identity {
            request.extensions_mut().insert(identity.clone());
        }
        request
    });

    let mut http = auto::Builder::new(TokioExecutor::new());
    http.http1().timer(TokioTimer::new());
    http.http2().timer(TokioTimer::new()).keep_alive_interval(PING_INTERVAL).max_concurrent_streams(MAX_STREAMS);
    let stream = match stream.get_ref().1.alpn_protocol() {
        Some(b"h2") => Either::Left(Gathering::new(stream)),
        _ => Either::Right(stream),
    };
    http.serve_connection_with_upgrades(TokioIo::new(stream), TowerToHyperService::new(service)).await
}
