//! Reads the rest of a body that was answered early, as by a 403 or a 404.
//!
//! In HTTP/1.1 the next request stands behind that body. If nobody reads it the connection closes, after an answer that
//! said nothing of the kind, and the client's next request fails. In HTTP/2 the stream is reset, which is allowed, but
//! makes curl throw the answer away.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Frame, SizeHint};

/// Enough to tell a client that its body is too large. One that sends yet more, or more slowly, is cut off.
const MOST_BYTES: usize = 4 * super::body::LARGEST;
const PATIENCE: Duration = Duration::from_secs(10);

pub async fn read_leftovers(request: Request) -> Request {
    if request.body().is_end_stream() { request } else { request.map(|body| Body::new(ReadToEnd(body))) }
}

struct ReadToEnd(Body);

impl Drop for ReadToEnd {
    fn drop(&mut self) {
        if self.0.is_end_stream() {
            return;
        }
        let mut rest = Limited::new(std::mem::take(&mut self.0), MOST_BYTES);
        tokio::spawn(tokio::time::timeout(PATIENCE, async move { while let Some(Ok(_)) = rest.frame().await {} }));
    }
}

impl HttpBody for ReadToEnd {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.0).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}
