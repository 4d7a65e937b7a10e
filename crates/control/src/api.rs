//! Plain requests to the API server, with the revision that each answer carries.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, Method, Response, StatusCode};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::core::Status;
use serde::de::DeserializeOwned;
use serde_json::Value;
use skiff_model::Revision;

use crate::metrics::REQUESTS;

pub const JSON: &str = "application/json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The request may or may not have been carried out.
    #[error("the API server did not answer: {0}")]
    NoAnswer(String),
    #[error("{message}")]
    Refused { code: StatusCode, message: String, causes: Vec<String>, receipt: Option<Receipt> },
    #[error("cannot decode the API server's answer: {0}")]
    Undecodable(#[from] serde_json::Error),
    #[error("cannot form the request: {0}")]
    Malformed(#[from] http::Error),
}

impl ApiError {
    pub fn is(&self, status: StatusCode) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == status)
    }

    pub fn has_cause(&self, reason: &str) -> bool {
        matches!(self, Self::Refused { causes, .. } if causes.iter().any(|cause| cause == reason))
    }

    pub(crate) fn from_status(code: u16, status: Status, receipt: Option<Receipt>) -> Self {
        let code = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let causes = status.details.into_iter().flat_map(|details| details.causes).map(|cause| cause.reason).collect();
        Self::Refused { code, message: status.message, causes, receipt }
    }

    fn no_answer(error: impl Error) -> Self {
        let root = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
        Self::NoAnswer(root.map(ToString::to_string).unwrap_or_default())
    }
}

/// Where a write left the store.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    pub revision: Revision,
    /// Whether the write made that revision, so that watches will bring an event for it.
    pub changed: bool,
}

impl Receipt {
    pub fn from_headers(headers: &HeaderMap) -> Option<Self> {
        let revision = Revision(headers.get("skiff-revision")?.to_str().ok()?.parse().ok()?);
        Some(Self { revision, changed: !headers.contains_key("skiff-unchanged") })
    }
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    /// The API server records it as the manager of the fields that we write.
    pub(crate) user_agent: &'static str,
}

impl Api {
    pub fn new(client: kube::Client, user_agent: &'static str) -> Self {
        Self { client, user_agent }
    }

    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, accept: &str) -> Result<T, ApiError> {
        let answer = self.send(http::Request::get(path).header(ACCEPT, accept), Bytes::new()).await?;
        Ok(serde_json::from_slice(answer.body())?)
    }

    /// Sends `body` as JSON; for a `PATCH`, as a merge patch.
    pub async fn write(&self, method: Method, path: &str, body: &Value) -> Result<Option<Receipt>, ApiError> {
        let content_type = if method == Method::PATCH { MERGE_PATCH } else { JSON };
        let request = http::Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type);
        let answer = self.send(request, body.to_string().into()).await?;
        Ok(Receipt::from_headers(answer.headers()))
    }

    /// Sends a request and reads the whole answer.
    pub async fn send(&self, request: http::request::Builder, body: Bytes) -> Result<Response<Bytes>, ApiError> {
        let exchange = async { read_whole(self.open(request, body).await?).await };
        tokio::time::timeout(TIMEOUT, exchange).await.map_err(ApiError::no_answer)?
    }

    /// Sends a request whose answer is a stream of lines, as a watch's is.
    pub async fn lines(&self, request: http::request::Builder) -> Result<Lines, ApiError> {
        Ok(Lines { body: self.open(request, Bytes::new()).await?.into_body(), unread: Vec::new() })
    }

    /// Sends a request whose answer is a stream, to be read with [`next_chunk`].
    pub async fn open(&self, request: http::request::Builder, body: Bytes) -> Result<Response<Body>, ApiError> {
        let request = request.header(USER_AGENT, self.user_agent).body(body.into())?;
        let method = request.method().clone();
        let answer = self.client.send(request).await.map_err(ApiError::no_answer);
        let code = answer.as_ref().ok().map(Response::status);
        REQUESTS.with_label_values(&[code.as_ref().map_or("<error>", StatusCode::as_str), method.as_str()]).inc();
        let answer = answer?;

        if answer.status().is_success() { Ok(answer) } else { Err(refusal(&read_whole(answer).await?)) }
    }
}

pub struct Lines {
    body: Body,
    unread: Vec<u8>,
}

impl Lines {
    /// All whole lines that have arrived, which is at least one. None at the end.
    pub async fn next(&mut self) -> Result<Option<String>, ApiError> {
        while let Some(chunk) = next_chunk(&mut self.body).await? {
            let Some(end) = memchr::memrchr(b'\n', &chunk) else {
                self.unread.extend_from_slice(&chunk);
                continue;
            };
            let mut whole = std::mem::replace(&mut self.unread, chunk[end + 1..].to_vec());
            whole.extend_from_slice(&chunk[..=end]);
            return Ok(Some(String::from_utf8(whole).map_err(<serde_json::Error as serde::de::Error>::custom)?));
        }
        Ok(None)
    }
}

/// The next piece of a streamed answer, or none at its end.
pub async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>, ApiError> {
    let frame = body.frame().await.transpose().map_err(ApiError::no_answer)?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

async fn read_whole(answer: Response<Body>) -> Result<Response<Bytes>, ApiError> {
    let (head, body) = answer.into_parts();
    Ok(Response::from_parts(head, body.collect_bytes().await.map_err(ApiError::no_answer)?))
}

fn refusal(answer: &Response<Bytes>) -> ApiError {
    let status = serde_json::from_slice(answer.body()).unwrap_or_else(|_| {
        let message = format!("{}: {}", answer.status(), String::from_utf8_lossy(answer.body()).trim());
        Status { message, ..Status::default() }
    });
    ApiError::from_status(answer.status().as_u16(), status, Receipt::from_headers(answer.headers()))
}

/// A query string from the parameters that have a value.
pub fn query(parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
}
