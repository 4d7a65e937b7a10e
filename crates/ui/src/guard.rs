//! Who may use the page: a browser on this machine that has the link, and no other site through that browser.

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::uri::Authority;
use http::{HeaderValue, StatusCode};
use sha2::{Digest, Sha256};

/// Trusted types make the browser itself refuse to turn any string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub async fn admit(State(token): State<String>, request: Request, next: Next) -> Response {
    let mut response = match objection(&token, &request) {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None => next.run(request).await,
    };
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn objection(token: &str, request: &Request) -> Option<&'static str> {
    let host = request.headers().get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    // Another name that resolves to the loopback is another site's. Any port will do, as ssh may forward it.
    if !host.parse().is_ok_and(|host: Authority| matches!(host.host(), "127.0.0.1" | "localhost")) {
        return Some("this page is served only as 127.0.0.1 or localhost\n");
    }
    if request.headers().get_all(ORIGIN).iter().any(|origin| *origin != *format!("http://{host}")) {
        return Some("this page takes no requests from other sites\n");
    }
    // Compared by digest, so that the time which it takes says nothing about the token.
    let given = request.uri().path().split('/').nth(1).unwrap_or_default();
    (Sha256::digest(given) != Sha256::digest(token)).then_some("use the whole link that `skiff ui` printed\n")
}
