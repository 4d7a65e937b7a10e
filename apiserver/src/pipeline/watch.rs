//! The step *fan out*: a watch of the store, as a stream of events in a response.

mod custom;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::future::OptionFuture;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use parking_lot::Mutex;
use serde_json::json;
use skiff_store::{Bookmarker, EventKind, Notice, Object, Revision, Start, Watch};
use tokio::time::{Instant, Interval, interval_at, sleep_until};

use self::custom::CustomWatch;
use super::Call;
use super::options::validate_options;
use crate::ApiServer;
use crate::kinds::Kind;
use crate::output::Format;
use crate::request::selection;
use crate::status::{Result, Status};

const BOOKMARK_EVERY: Duration = Duration::from_secs(60);
const LONGEST_WATCH: Duration = Duration::from_secs(365 * 24 * 3600);
/// Events that are waiting go out together, up to about this much.
const CHUNK: usize = 64 << 10;

/// The watches that gave themselves a name in the header `Skiff-Watch`, so as to ask for bookmarks.
#[derive(Default)]
pub struct OpenWatches(Mutex<HashMap<String, Arc<Bookmarker>>>);

pub async fn request_bookmark(State(server): State<ApiServer>, Path(name): Path<String>) -> Result<StatusCode> {
    let bookmarker = server.watches.0.lock().get(&name).cloned();
    bookmarker.ok_or_else(|| Status::new(404, "NotFound", format!("no watch named {name:?} is open")))?.request();
    Ok(StatusCode::NO_CONTENT)
}

impl Call<'_> {
    pub(super) fn watch(&self) -> Result<Response> {
        let with_state = self.query.flag("sendInitialEvents");
        let matching = self.query.text("resourceVersionMatch");
        validate_options("ListOptions", &json!({}), |options| match (with_state, matching) {
            (None, None) | (Some(_), Some("NotOlderThan")) => {}
            (None, Some(_)) => options
                .at("resourceVersionMatch")
                .forbidden("resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided"),
            (Some(_), _) => options
                .at("resourceVersionMatch")
                .forbidden("sendInitialEvents requires setting resourceVersionMatch to NotOlderThan"),
        })?;
        let start = match (with_state, self.asked_revision()?) {
            (Some(true), _) | (None, None) => Start::WithState,
            (_, Some(revision)) => Start::After(revision),
            (Some(false), None) => Start::Now,
        };
        let timeout = self.query.number("timeoutSeconds")?.filter(|&seconds| seconds > 0).map(Duration::from_secs);
        let (format, media_type) = self.format.for_watch();
        let mut selection = selection(&self.target, &self.query)?;
        let custom = CustomWatch::open(self.server, &self.target.kind, &mut selection)?;
        let body = match self.server.store.watch(selection, start) {
            // Clients look for a 410 in the stream, not in the status line.
            Err(error) => format.frame("ERROR", &format.encode_status(&error.into())).into(),
            Ok(watch) => {
                let wants_bookmarks = self.query.flag("allowWatchBookmarks") == Some(true);
                let name =
                    self.headers.get("skiff-watch").and_then(|name| name.to_str().ok()).filter(|_| wants_bookmarks);
                let stream = Stream {
                    _listing: name.map(|name| Listing::new(self.server, name, &watch)),
                    server: self.server.clone(),
                    kind: self.target.kind.clone(),
                    format,
                    format_name: format!("{} {format:?}", self.target.kind.api_version),
                    watch,
                    custom,
                    has_ended: false,
                    marks_caught_up: with_state == Some(true),
                    bookmarks: wants_bookmarks.then(|| interval_at(Instant::now() + BOOKMARK_EVERY, BOOKMARK_EVERY)),
                    deadline: Instant::now() + timeout.unwrap_or(LONGEST_WATCH).min(LONGEST_WATCH),
                };
                Body::from_stream(futures::stream::unfold(stream, async |mut stream| {
                    Some((Ok::<_, Infallible>(stream.next_chunk().await?), stream))
                }))
            }
        };
        Ok(([(CONTENT_TYPE, media_type)], body).into_response())
    }
}

struct Stream {
    server: ApiServer,
    kind: Arc<Kind>,
    format: Format,
    /// Watches with the same name for their format share each event's bytes.
    format_name: String,
    watch: Watch,
    custom: Option<Box<CustomWatch>>,
    has_ended: bool,
    marks_caught_up: bool,
    bookmarks: Option<Interval>,
    deadline: Instant,
    _listing: Option<Listing>,
}

impl Stream {
    /// `None` ends the watch.
    async fn next_chunk(&mut self) -> Option<Bytes> {
        let mut frames = Vec::new();
        while frames.is_empty() && !self.has_ended {
            let notices = self.next_notices().await?;
            frames = match &self.custom {
                None => notices.iter().filter_map(|notice| self.frame(notice)).collect(),
                Some(custom) => match custom.frames(self, &notices).await {
                    Ok(frames) => frames,
                    Err(status) => {
                        self.has_ended = true;
                        vec![self.format.frame("ERROR", &self.format.encode_status(&status))]
                    }
                },
            };
        }
        if frames.len() > 1 { Some(frames.concat().into()) } else { frames.pop() }
    }

    async fn next_notices(&mut self) -> Option<Vec<Notice>> {
        let first = loop {
            let due = self.bookmarks.as_mut().map(Interval::tick);
            let redefined = self.custom.as_mut().map(|custom| custom.redefined(&self.server, &self.kind));
            tokio::select! {
                biased;
                () = sleep_until(self.deadline) => return None,
                Some(_) = OptionFuture::from(due) => self.watch.bookmarker().request(),
                notice = self.watch.next() => break notice?,
                Some(()) = OptionFuture::from(redefined) => {
                    // What happened before must still be told: above all, that its objects were deleted.
                    self.has_ended = true;
                    return Some(std::iter::from_fn(|| self.watch.try_next()).collect());
                }
            }
        };
        let (mut size, mut notices) = (0, vec![first]);
        while size < CHUNK
            && let Some(notice) = self.watch.try_next()
        {
            size += if let Notice::Event(event) = &notice { event.object.size() } else { 0 };
            notices.push(notice);
        }
        Some(notices)
    }

    fn frame(&self, notice: &Notice) -> Option<Bytes> {
        let bookmark = |revision: &Revision, mut metadata: serde_json::Value| {
            metadata["resourceVersion"] = revision.to_string().into();
            self.format.frame("BOOKMARK", &self.format.encode_bookmark(&self.kind, metadata, self.server.clock.now()))
        };
        match notice {
            Notice::Event(event) => Some(event.encoded(&self.format_name, || self.event(event.kind, &event.object))),
            Notice::CaughtUp(revision) => (self.marks_caught_up && self.bookmarks.is_some())
                .then(|| bookmark(revision, json!({"annotations": {"k8s.io/initial-events-end": "true"}}))),
            Notice::Bookmark(revision) => Some(bookmark(revision, json!({}))),
        }
    }

    fn event(&self, kind: EventKind, object: &Object) -> Bytes {
        let event_type = match kind {
            EventKind::Added => "ADDED",
            EventKind::Modified => "MODIFIED",
            EventKind::Deleted => "DELETED",
        };
        self.format.frame(event_type, &self.format.encode_stored(&self.kind, object, self.server.clock.now()))
    }
}

/// A watch's entry in [`OpenWatches`], for as long as it is open.
struct Listing {
    server: ApiServer,
    name: String,
    bookmarker: Arc<Bookmarker>,
}

impl Listing {
    fn new(server: &ApiServer, name: &str, watch: &Watch) -> Listing {
        let bookmarker = Arc::new(watch.bookmarker().clone());
        server.watches.0.lock().insert(name.into(), bookmarker.clone());
        Listing { server: server.clone(), name: name.into(), bookmarker }
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let mut open = self.server.watches.0.lock();
        // A client that has come back under the same name keeps its new entry.
        if open.get(&self.name).is_some_and(|listed| Arc::ptr_eq(listed, &self.bookmarker)) {
            open.remove(&self.name);
        }
    }
}
