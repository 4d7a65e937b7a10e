//! Errors, as the `Status` objects that clients decide by.

use std::fmt::{self, Display};

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::{Value, json};

use crate::kinds::Kind;
use crate::output::Format;
use crate::validation::Problem;

pub type Result<T> = std::result::Result<T, Status>;

#[derive(Debug)]
pub struct Status(Value);

impl Status {
    pub fn new(code: u16, reason: &str, message: impl Display) -> Status {
        Status(json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": code, "reason": reason, "message": message.to_string()}))
    }

    pub(crate) fn success() -> Status {
        Status(json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success"}))
    }

    pub(crate) fn bad_request(message: impl Display) -> Status {
        Status::new(400, "BadRequest", message)
    }

    pub(crate) fn forbidden(kind: &Kind, name: &str, why: impl Display) -> Status {
        Status::forbidden_on(&kind.group, &kind.plural, name, why)
    }

    /// For a kind that may not be served, or with no `plural` for a path that is not about objects.
    pub(crate) fn forbidden_on(group: &str, plural: &str, name: &str, why: impl Display) -> Status {
        let resource = if group.is_empty() { plural.to_owned() } else { format!("{plural}.{group}") };
        let subject = if name.is_empty() { resource } else { format!("{resource} {name:?}") };
        let verdict = if subject.is_empty() { "forbidden" } else { " is forbidden" };
        Status::new(403, "Forbidden", format!("{subject}{verdict}: {why}")).naming(group, plural, name)
    }

    pub(crate) fn no_such_path() -> Status {
        Status::new(404, "NotFound", "the server could not find the requested resource")
    }

    pub(crate) fn not_found(kind: &Kind, name: &str) -> Status {
        Status::new(404, "NotFound", format!("{} {name:?} not found", kind.resource())).about(kind, name)
    }

    pub(crate) fn method_not_allowed() -> Status {
        Status::new(405, "MethodNotAllowed", "the server does not allow this method on the requested resource")
    }

    pub(crate) fn already_exists(kind: &Kind, name: &str) -> Status {
        Status::new(409, "AlreadyExists", format!("{} {name:?} already exists", kind.resource())).about(kind, name)
    }

    pub(crate) fn conflict(kind: &Kind, name: &str, why: impl Display) -> Status {
        let message = format!("Operation cannot be fulfilled on {} {name:?}: {why}", kind.resource());
        Status::new(409, "Conflict", message).about(kind, name)
    }

    pub(crate) fn too_large(what: impl Display) -> Status {
        Status::new(413, "RequestEntityTooLarge", format!("Request entity too large: {what}"))
    }

    pub(crate) fn unsupported_media_type(accepted: &[&str]) -> Status {
        let message = "the body of the request was in an unknown format - accepted media types include: ";
        Status::new(415, "UnsupportedMediaType", message.to_owned() + &accepted.join(", "))
    }

    /// `kind` is a name such as `Deployment`.
    pub(crate) fn invalid(group: &str, kind: &str, name: &str, problems: &[Problem]) -> Status {
        let each: Vec<_> = problems.iter().map(|problem| format!("{}: {}", problem.field, problem.message)).collect();
        let all = if let [one] = &each[..] { one.clone() } else { format!("[{}]", each.join(", ")) };
        let qualified = if group.is_empty() { kind.to_owned() } else { format!("{kind}.{group}") };
        let status = Status::new(422, "Invalid", format!("{qualified} {name:?} is invalid: {all}"));
        status.naming(group, kind, name).detail("causes", json!(problems))
    }

    pub(crate) fn internal(cause: impl Display) -> Status {
        Status::new(500, "InternalError", format!("Internal error occurred: {cause}"))
    }

    pub(crate) fn unavailable(message: impl Display) -> Status {
        Status::new(503, "ServiceUnavailable", message)
    }

    pub(crate) fn about(self, kind: &Kind, name: &str) -> Status {
        self.naming(&kind.group, &kind.plural, name)
    }

    pub(crate) fn detail(mut self, key: &str, value: impl Into<Value>) -> Status {
        self.0["details"][key] = value.into();
        self
    }

    pub(crate) fn with(mut self, key: &str, value: impl Into<Value>) -> Status {
        self.0[key] = value.into();
        self
    }

    pub(crate) fn is(&self, reason: &str) -> bool {
        self.0["reason"] == reason
    }

    pub(crate) fn json(&self) -> &Value {
        &self.0
    }

    pub(crate) fn code(&self) -> StatusCode {
        let code = self.0["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        code.and_then(|code| StatusCode::from_u16(code).ok()).unwrap_or(StatusCode::OK)
    }

    fn naming(self, group: &str, kind: &str, name: &str) -> Status {
        let details =
            [("group", group), ("kind", kind), ("name", name)].into_iter().filter(|(_, text)| !text.is_empty());
        details.fold(self, |status, (key, text)| status.detail(key, text))
    }
}

impl From<skiff_store::Error> for Status {
    fn from(error: skiff_store::Error) -> Status {
        match error {
            skiff_store::Error::HistoryGone { .. } => Status::new(410, "Expired", error),
            skiff_store::Error::NotYet { .. } => Status::new(504, "Timeout", format!("Timeout: {error}"))
                .detail(
                    "causes",
                    json!([{"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}]),
                )
                .detail("retryAfterSeconds", 1),
            _ => Status::internal(error),
        }
    }
}

impl IntoResponse for Status {
    fn into_response(self) -> Response {
        Format::default().status(&self)
    }
}

impl Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0["message"].as_str().unwrap_or_default())
    }
}

impl std::error::Error for Status {}
