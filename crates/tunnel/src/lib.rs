//! Passes an HTTP request on, and then the bytes of the protocol that it upgrades to.

use std::time::Duration;

use axum::body::Body;
use http::header::{CONNECTION, UPGRADE};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;
use tokio::io::{self, AsyncRead, AsyncWrite, AsyncWriteExt};

/// Headers that are about one connection, and not about the message.
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
/// To close a socket while data still arrives would reset it, and the peer might lose the last that was sent to it.
pub const LINGER: Duration = Duration::from_secs(5);

pub trait Socket: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Socket for T {}

/// Gives the answer to pass back. If it switches protocols, the two connections are joined in the background.
pub async fn forward(request: Request<Body>, socket: impl Socket) -> hyper::Result<Response<Body>> {
    relay(request, async |request| send(request, socket).await).await
}

/// [`forward`], by any means of sending.
pub async fn relay<E>(
    mut request: Request<Body>,
    send: impl AsyncFnOnce(Request<Body>) -> Result<Response<Body>, E>,
) -> Result<Response<Body>, E> {
    let client = hyper::upgrade::on(&mut request);
    drop_hop_by_hop(request.headers_mut());
    let mut response = send(request).await?;
    *response.version_mut() = Version::HTTP_11;
    drop_hop_by_hop(response.headers_mut());
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let server = hyper::upgrade::on(&mut response);
        tokio::spawn(async {
            if let Ok((client, server)) = tokio::try_join!(client, server) {
                join(TokioIo::new(client), TokioIo::new(server)).await;
            }
        });
    }
    Ok(response)
}

/// Makes the one request of a connection, in HTTP/1.1. The request's URI must be a path.
pub async fn send(mut request: Request<Body>, socket: impl Socket) -> hyper::Result<Response<Body>> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection.with_upgrades());
    *request.version_mut() = Version::HTTP_11;
    let mut response = sender.send_request(request).await?;
    *response.version_mut() = Version::HTTP_11;
    Ok(response.map(Body::new))
}

/// All but a wish to upgrade, which is passed along.
fn drop_hop_by_hop(headers: &mut HeaderMap) {
    let lists = headers.get_all(CONNECTION).iter().filter_map(|list| list.to_str().ok());
    let named: Vec<_> = lists.flat_map(|list| list.split(',')).map(|name| name.trim().to_lowercase()).collect();
    let upgrade = headers.get(UPGRADE).filter(|_| named.iter().any(|name| name == "upgrade")).cloned();
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
    if let Some(protocol) = upgrade {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, protocol);
    }
}

/// Each direction ends by itself: a failure to deliver input must not cut off output that is still on its way.
async fn join(one: impl Socket, other: impl Socket) {
    let ((from_one, to_one), (from_other, to_other)) = (io::split(one), io::split(other));
    tokio::join!(pour(from_one, to_other), pour(from_other, to_one));
}

async fn pour(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    let _ = io::copy(&mut from, &mut to).await;
    let _ = to.shutdown().await;
    let _ = tokio::time::timeout(LINGER, io::copy(&mut from, &mut io::sink())).await;
}
