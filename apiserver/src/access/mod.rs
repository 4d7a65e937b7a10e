//! Who a client is, and what it may do.

pub mod rbac;
pub mod standard_roles;
pub mod tokens;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::AUTHORIZATION;
use skiff_pki::Identity;

use crate::ApiServer;
use crate::status::Status;

/// The step *authenticate*. A certificate was checked in the handshake; a client without one needs a token.
pub async fn authenticate(State(server): State<ApiServer>, mut request: Request, next: Next) -> Response {
    if request.extensions().get::<Identity>().is_none() {
        let header = request.headers().get(AUTHORIZATION).and_then(|header| header.to_str().ok());
        let token = header
            .and_then(|header| header.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let Some(Ok(bearer)) = token.map(|(_, token)| tokens::verify(&server, token, &[tokens::ISSUER])) else {
            return Status::new(401, "Unauthorized", "Unauthorized").into_response();
        };
        request.extensions_mut().insert(bearer.identity);
    }
    next.run(request).await
}
