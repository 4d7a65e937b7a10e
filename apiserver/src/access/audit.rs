//! The step *audit*: a line of JSON for each stage of each request that the policy asks for.

mod policy;

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::header::USER_AGENT;
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
pub use policy::Policy;
use policy::{Level, Stage, Terms};
use serde_json::{Value, json};
use skiff_model::Clock;
use skiff_schema::{builtin, protobuf, text};

use super::{Action, User, holding};
use crate::ApiServer;
use crate::kinds::{Kind, Subresource, remove};
use crate::request::body;
use crate::status::{Result, Status};

pub struct Log {
    policy: Policy,
    sink: Arc<Mutex<dyn Write + Send>>,
}

/// One request's event. Dropping it writes the last stage, so that a client which hangs up is recorded too.
pub struct Record {
    sink: Arc<Mutex<dyn Write + Send>>,
    clock: Clock,
    terms: Terms,
    event: Value,
    is_endless: bool,
    /// Of the target, and the kind of its bodies if that differs.
    kinds: Option<(Arc<Kind>, Option<&'static Kind>)>,
}

impl Log {
    pub fn new(policy: Policy, sink: impl Write + Send + 'static) -> Self {
        Self { policy, sink: Arc::new(Mutex::new(sink)) }
    }

    pub(super) fn open(
        &self,
        server: &ApiServer,
        user: Option<&User>,
        action: &Action,
        request: &Request,
    ) -> Option<Record> {
        let terms = self.policy.terms(user.unwrap_or(&User::default()), action)?;
        let mut event = json!({
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": terms.level, "auditID": server.random.uid(),
            "requestURI": request.uri().path_and_query().map(|uri| uri.as_str()), "verb": action.verb,
            "user": user.map_or(json!({}), |user| json!(user)),
            "sourceIPs": Vec::from_iter(request.extensions().get::<SocketAddr>().map(SocketAddr::ip)),
            "userAgent": request.headers().get(USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or_default(),
            "requestReceivedTimestamp": format!("{:.6}", server.clock.now()),
        });
        let Action { group, version, resource, subresource, namespace, name, .. } = *action;
        let place = [
            ("apiGroup", group),
            ("apiVersion", version),
            ("resource", resource),
            ("subresource", subresource),
            ("namespace", namespace),
            ("name", name),
        ];
        place
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .for_each(|(key, value)| event["objectRef"][key] = value.into());

        let kinds = server.kinds.snapshot().find(group, version, resource).map(|kind| {
            let part = kind.subresources.iter().find(|part| part.name() == subresource);
            (kind.clone(), part.copied().and_then(Subresource::own_kind))
        });
        let mut record = Record {
            sink: self.sink.clone(),
            clock: server.clock,
            terms,
            event,
            is_endless: action.is_endless(),
            kinds,
        };
        record.write(Stage::RequestReceived);
        Some(record)
    }
}

impl Record {
    pub(super) fn impersonating(&mut self, user: &User) {
        self.event["impersonatedUser"] = json!(user);
    }

    pub(super) fn decided(&mut self, is_allowed: bool) {
        self.event["annotations"]["authorization.k8s.io/decision"] = if is_allowed { "allow" } else { "forbid" }.into();
    }

    pub(super) async fn read_request(&mut self, request: Request) -> Result<Request> {
        if self.is_endless || self.kinds.is_none() || request.method().is_safe() {
            return Ok(request);
        }
        let (head, body) = request.into_parts();
        let bytes = body::read(body).await?;
        if let Some(object) = self.decode(&head.headers, &bytes) {
            let named = object["metadata"].get("name").filter(|_| self.event["verb"] == "create");
            named.inspect(|&name| crate::kinds::fill(&mut self.event["objectRef"], "name", name.clone()));
            if self.terms.level >= Level::Request {
                self.event["requestObject"] = object;
            }
        }
        Ok(Request::from_parts(head, bytes.into()))
    }

    pub(super) async fn close(mut self, response: Response) -> Response {
        let (mut head, mut body) = response.into_parts();
        let id = HeaderValue::from_str(crate::kinds::text(&self.event["auditID"]));
        id.into_iter().for_each(|id| _ = head.headers.insert("audit-id", id));
        self.event["responseStatus"] = json!({"metadata": {}, "code": head.status.as_u16()});
        if let Some(Annotations(more)) = head.extensions.remove() {
            more.into_iter().for_each(|(key, value)| self.event["annotations"][key] = value.into());
        }
        if self.is_endless {
            self.write(Stage::ResponseStarted);
            return holding(Response::from_parts(head, body), self);
        }
        if self.terms.level == Level::RequestResponse && self.kinds.is_some() {
            let bytes = match to_bytes(body, usize::MAX).await {
                Ok(bytes) => bytes,
                Err(error) => return Status::internal(error).into_response(),
            };
            self.decode(&head.headers, &bytes).into_iter().for_each(|object| self.event["responseObject"] = object);
            body = Body::from(bytes);
        }
        Response::from_parts(head, body)
    }

    /// `None` for what is not one object in a format that the API has, such as a list in protobuf.
    fn decode(&self, headers: &HeaderMap, bytes: &[u8]) -> Option<Value> {
        let mut object = if body::media_type(headers) == protobuf::MEDIA_TYPE {
            let (kind, own) = self.kinds.as_ref()?;
            let meta = ["Status", "DeleteOptions"]
                .map(|name| builtin(&format!("io.k8s.apimachinery.pkg.apis.meta.v1.{name}")));
            let is_of = |schema: &&Arc<skiff_schema::Struct>| {
                protobuf::kind_of(bytes).is_some_and(|kind| kind == schema.short_name())
            };
            let schema = meta.iter().chain([&own.unwrap_or(kind).schema]).find(is_of)?;
            let mut object = protobuf::decode(bytes, schema).ok()?;
            skiff_schema::canonicalize(&mut object, schema, skiff_schema::Extent::Whole).ok().map(|_| object)?
        } else {
            text::from_json(bytes).ok().or_else(|| text::from_yaml(bytes).ok())?.value
        };
        if self.terms.omits_managed_fields {
            let strip =
                |object: &mut Value| _ = object.get_mut("metadata").map(|metadata| remove(metadata, "managedFields"));
            object.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten().for_each(strip);
            strip(&mut object);
        }
        Some(object).filter(|object| !object.is_null())
    }

    fn write(&mut self, stage: Stage) {
        if self.terms.omitted_stages.contains(&stage) {
            return;
        }
        self.event["stage"] = json!(stage);
        self.event["stageTimestamp"] = format!("{:.6}", self.clock.now()).into();
        if let Err(error) = self.sink.lock().write_all(format!("{}\n", self.event).as_bytes()) {
            tracing::error!("cannot write to the audit log: {error}");
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        self.write(Stage::ResponseComplete);
    }
}

/// Among a response's extensions: what admission has to add to the request's event.
#[derive(Clone, Default)]
pub struct Annotations(pub Vec<(String, String)>);
