//! What the server tells clients about itself. All of it is derived from the registry of kinds.

pub mod discovery;
pub mod openapi;
mod paths;

use axum::response::{IntoResponse, Response};
use http::HeaderMap;
use http::header::{ACCEPT, CONTENT_TYPE};

fn typed(media_type: &'static str, body: impl Into<axum::body::Body>) -> Response {
    ([(CONTENT_TYPE, media_type)], body.into()).into_response()
}

fn accepted(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    headers.get(ACCEPT).and_then(|accept| accept.to_str().ok()).unwrap_or_default().split(',')
}
