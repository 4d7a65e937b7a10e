//! The gate that every request passes, whatever its path: who the client is, when its turn comes, and what it may do.
//!
//! ```text
//! authenticate → impersonate → flow control → authorize → (the pipeline, or another server) → audit
//! ```

mod action;
pub mod audit;
mod bootstrap_tokens;
pub mod flow;
mod impersonation;
pub mod node;
pub mod rbac;
pub mod standard_roles;
pub mod tokens;
mod user;

use std::sync::Arc;
use std::time::Instant;

pub use action::Action;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::AUTHORIZATION;
use http_body_util::BodyExt;
use skiff_pki::Identity;
pub use user::User;

use crate::request::{Address, Query, selected_name};
use crate::status::{Result, Status};
use crate::{ApiServer, aggregation, metrics};

/// A request that is let through has its `Arc<User>` among its extensions.
pub async fn gate(State(server): State<ApiServer>, mut request: Request, next: Next) -> Response {
    let (started, uri, method) = (Instant::now(), request.uri().clone(), request.method().clone());
    let (address, query) = (Address::parse(uri.path()), Query::parse(uri.query()).unwrap_or_default());
    let (selected, lower_case) = (selected_name(&query), method.as_str().to_lowercase());
    let action = match address.as_ref().filter(|address| !address.plural.is_empty()) {
        Some(address) => Action::at(address, address.verb(&method, &query), selected.as_deref()),
        None => Action { verb: &lower_case, path: uri.path(), ..Action::default() },
    };

    let user = authenticate(&server, &mut request);
    let mut record = server.audit.as_ref().and_then(|log| log.open(&server, user.as_deref().ok(), &action, &request));
    let outcome = async {
        let mut user = user?;
        if let Some(assumed) = impersonation::assume(&server, &user, request.headers())? {
            record.iter_mut().for_each(|record| record.impersonating(&assumed));
            user = Arc::new(assumed);
        }
        let ticket = server.flows.classify(&server, &user, &action, &query);
        let seat = ticket.wait().await?;
        let allowed = authorize(&server, &user, &action);
        record.iter_mut().for_each(|record| record.decided(allowed.is_ok()));
        allowed?;
        request.extensions_mut().insert(user.clone());
        if let Some(record) = &mut record {
            request = record.read_request(request).await?;
        }
        let mut response = aggregation::route(&server, &user, request, next).await?;
        ticket.label(response.headers_mut());
        // A list is written as the client takes it, and that is most of its cost.
        Ok::<_, Status>(if action.verb == "list" { holding(response, seat) } else { response })
    };
    let response = outcome.await.into_response();
    metrics::count(&server, &action, response.status(), started.elapsed());

    match record {
        Some(record) => record.close(response).await,
        None => response,
    }
}

/// A certificate was checked in the handshake; a client without one needs a token.
fn authenticate(server: &ApiServer, request: &mut Request) -> Result<Arc<User>> {
    let by_token = |request: &Request| {
        let (scheme, token) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let bearer = scheme.eq_ignore_ascii_case("bearer").then(|| tokens::verify(server, token, &[tokens::ISSUER]))?;
        Some(bearer.ok()?.user)
    };
    let user = request.extensions_mut().remove::<Identity>().map(User::from).or_else(|| by_token(request));
    user.map(Arc::new).ok_or_else(|| Status::new(401, "Unauthorized", "Unauthorized"))
}

/// The answer is the same whether or not the object exists.
pub fn authorize(server: &ApiServer, user: &User, action: &Action) -> Result<()> {
    if allows(server, user, action) { Ok(()) } else { Err(action.refused_to(user)) }
}

pub fn allows(server: &ApiServer, user: &User, action: &Action) -> bool {
    user.is_master() || rbac::grant(server, user, action).is_some() || node::allows(server, user, action)
}

/// Keeps `guard` until the client has had the whole body, or has gone.
fn holding(response: Response, guard: impl Send + 'static) -> Response {
    response.map(|body| Body::new(body.map_frame(move |frame| (frame, &guard).0)))
}
