//! The one way that every request for an object goes, whatever its kind.
//!
//! ```text
//! (the gate) → decode → default → own → admit → mutate → prepare → validate → review → allocate → store → fan out
//! ```

mod admit;
pub mod allocate;
mod binding;
mod bootstrap;
mod connect;
mod convert;
mod definitions;
mod delete;
mod edit;
mod eviction;
pub mod json_patch;
mod measure;
mod options;
mod proxy;
mod read;
mod review;
mod subresource;
pub mod watch;
mod write;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
pub use bootstrap::bootstrap;
use bytes::Bytes;
pub(crate) use convert::convert;
pub(crate) use definitions::resume as resume_definitions;
pub use edit::patch_types;
use http::header::WARNING;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde_json::Value;
use skiff_model::Timestamp;

use skiff_store::{Object, Revision};

use crate::ApiServer;
use crate::access::User;
use crate::access::audit::Annotations;
use crate::catalogue::discovery;
use crate::kinds::Subresource;
use crate::output::Format;
use crate::request::{Address, Query, Route, Target, body};
use crate::status::{Result, Status};

/// More would not fit in the headers that clients accept.
const MOST_WARNINGS: usize = 32;

/// One request on its way through.
struct Call<'a> {
    server: &'a ApiServer,
    /// `None` for the server itself.
    user: Option<Arc<User>>,
    target: Target,
    query: Query,
    headers: HeaderMap,
    format: Format,
    now: Timestamp,
    warnings: Vec<String>,
    annotations: Annotations,
    /// The revision of the last change that this call made.
    written: Option<Revision>,
}

/// An object to answer with.
enum Answer {
    Stored(Arc<Object>),
    /// What a dry run would have stored, or what an update that ended in a removal made of the object.
    Unstored(Value),
}

pub async fn handle(State(server): State<ApiServer>, request: Request) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    let kinds = server.kinds.snapshot();
    let address = Address::parse(head.uri.path()).ok_or_else(Status::no_such_path)?;
    let target = match Route::of(head.uri.path(), &address, &kinds)? {
        Route::Objects(target) => target,
        _ if head.method != Method::GET => return Err(Status::method_not_allowed()),
        route => return discovery::answer(&route, &kinds, &head.headers),
    };
    let query = Query::parse(head.uri.query())?;
    let (verb, user) = (address.verb(&head.method, &query), head.extensions.remove());
    if let Some(part) = target.subresource.filter(|part| part.is_connection()) {
        let call = Call { user, query, ..Call::new(&server, target) };
        return Ok(call.connect(part, verb, Request::from_parts(head, body)).await);
    }
    let format = Format::negotiate(&head.headers, &query, target.body_kind())?;
    let mut call = Call { user, query, headers: head.headers, format, ..Call::new(&server, target) };
    let mut response = call.dispatch(verb, body).await.unwrap_or_else(|status| format.status(&status));
    if call.written.is_some() {
        bootstrap::restore(&server, &call.target).await;
        definitions::follow_up(&server, &call.target.kind).await;
    }
    call.add_headers(&head.method, response.headers_mut());
    if server.audit.is_some() {
        response.extensions_mut().insert(call.annotations);
    }
    Ok(response)
}

impl Call<'_> {
    fn new(server: &ApiServer, target: Target) -> Call<'_> {
        let (query, headers, format) = Default::default();
        Call {
            server,
            user: None,
            target,
            query,
            headers,
            format,
            now: server.clock.now(),
            warnings: Vec::new(),
            annotations: Annotations::default(),
            written: None,
        }
    }

    async fn dispatch(&mut self, verb: &str, body: Body) -> Result<Response> {
        let Target { ref kind, ref namespace, ref name, subresource } = self.target;
        let is_read = matches!(verb, "get" | "list" | "watch");
        let fits_path = match verb {
            _ if kind.namespaced && namespace.is_none() => is_read,
            "create" => name.is_some() == subresource.is_some(),
            "update" | "patch" => name.is_some(),
            _ => true,
        };
        if !fits_path || !subresource.map_or(kind.verbs, Subresource::verbs).contains(&verb) {
            return Err(Status::method_not_allowed());
        }
        let body: Bytes = if is_read { Bytes::new() } else { body::read(body).await? };
        match (verb, subresource) {
            _ if let Some(measure) = self.target.kind.rules.measure => self.measure(measure).await,
            _ if self.target.body_kind().collection == "bindings" => self.bind(&body).await,
            (_, Some(Subresource::Eviction)) => self.evict(&body).await,
            ("create", _) if let Some(answer) = self.target.body_kind().rules.answer => self.ask(&body, answer).await,
            ("get", _) => self.get().await,
            ("list", _) => self.list().await,
            ("watch", _) => self.watch(),
            ("delete", _) => self.delete(&body).await,
            ("deletecollection", _) => self.delete_collection(&body).await,
            _ => {
                let (code, answer) = self.write(|call| call.decode_edit(verb, &body)).await?;
                self.answer(code, answer).await
            }
        }
    }

    /// The target as it is stored.
    fn stored(&self) -> Result<Arc<Object>> {
        let name = self.target.name();
        self.server.store.get(&self.target.key(name)).ok_or_else(|| Status::not_found(&self.target.kind, name))
    }

    async fn answer(&self, code: StatusCode, answer: Answer) -> Result<Response> {
        let (kind, shown_as) = (&self.target.kind, self.target.body_kind());
        let body = match (answer, self.target.subresource) {
            (Answer::Stored(object), Some(Subresource::Scale)) => {
                self.format.encode_object(shown_as, self.target.show(self.load(&object).await?), self.now)
            }
            (Answer::Stored(mut object), _) => {
                self.convert_for_answer(std::slice::from_mut(&mut object)).await?;
                self.format.encode_stored(kind, &object, self.now)
            }
            (Answer::Unstored(object), _) => self.format.encode_object(shown_as, self.target.show(object), self.now),
        };
        Ok(self.format.respond(code, body))
    }

    /// `Skiff-Revision` tells a control loop how far its caches must come before they show this write.
    fn add_headers(&self, method: &Method, headers: &mut HeaderMap) {
        if *method != Method::GET {
            headers.insert("skiff-revision", self.written.unwrap_or_else(|| self.server.store.revision()).0.into());
            if self.written.is_none() {
                headers.insert("skiff-unchanged", HeaderValue::from_static("true"));
            }
        }
        let deprecation = self.target.kind.custom.iter().flat_map(|custom| &custom.deprecation);
        for warning in deprecation.chain(&self.warnings).take(MOST_WARNINGS) {
            // A warning can quote the user, whose text must not end the header or its quotes.
            let text: String = warning.chars().filter(|c| !c.is_control()).take(256).collect();
            let quoted = format!("299 - \"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
            headers.extend(HeaderValue::from_bytes(quoted.as_bytes()).map(|value| (WARNING, value)));
        }
    }
}
