//! Keeps a store equal to the API server's objects, and knows how far it has got.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http::header::ACCEPT;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use skiff_model::{Key, Kind, Meta, Metadata, Random, Revision, View};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::Store;
use crate::api::{self, Api, ApiError, Receipt};
use crate::trace::News;

const FIRST_RETRY: Duration = Duration::from_millis(10);
const SLOWEST_RETRY: Duration = Duration::from_millis(500);
/// How long to expect a write's event before asking for a bookmark: a field selector may have hidden it.
const EVENT_PATIENCE: Duration = Duration::from_millis(100);

pub(crate) struct Watch {
    pub store: Arc<Store>,
    /// Empty for all of them.
    pub namespace: String,
    pub field_selector: String,
    pub label_selector: String,
    accept: &'static str,
    decode: fn(&str) -> Decoded,
    api: Api,
    /// What the API server calls the open stream. Each has a new name, as the last may linger there.
    stream_id: Mutex<String>,
    progress: Mutex<Progress>,
    /// Not a `tokio::sync::watch`, which wakes its waiters in a random order that no seed of ours controls.
    advanced: Notify,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Progress {
    /// Left at the end of the first list.
    Empty,
    /// The store shows every change up to this one.
    At(Revision),
    /// The kind is no longer served, so there is nothing to wait for.
    Stopped,
}

/// Where the next stream starts.
enum Position {
    /// With all objects. Left at the bookmark that ends them, when those in `unseen` are known to be gone.
    Listing { unseen: BTreeSet<Key> },
    /// After this revision. Left when the API server no longer has that history.
    Following(Revision),
}

#[derive(Deserialize)]
struct Line<T> {
    r#type: LineType,
    object: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum LineType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

type Decoded = serde_json::Result<Line<Arc<dyn View>>>;

fn decode<T: View + DeserializeOwned>(line: &str) -> Decoded {
    let Line::<T> { r#type, object } = serde_json::from_str(line)?;
    Ok(Line { r#type, object: Arc::new(object) })
}

impl Watch {
    pub fn new<T: View + DeserializeOwned>(api: Api, kind: Kind, field_selector: &str, accept: &'static str) -> Self {
        Self {
            store: Arc::new(Store::new(kind)),
            namespace: String::new(),
            field_selector: field_selector.to_owned(),
            label_selector: String::new(),
            accept,
            decode: decode::<T>,
            api,
            stream_id: Mutex::default(),
            progress: Mutex::new(Progress::Empty),
            advanced: Notify::new(),
        }
    }

    /// Follows the API server until [`Self::stop`], through any number of broken connections.
    pub async fn run(&self, random: Random) {
        tokio::select! {
            biased;
            () = self.arrive_at(Progress::Stopped) => {}
            () = self.follow(random) => {}
        }
    }

    async fn follow(&self, random: Random) {
        let mut position = self.fresh_listing();
        let mut delay = FIRST_RETRY;
        loop {
            let opened = Instant::now();
            match self.stream(&mut position, random.uid()).await {
                Err(error) if error.is(StatusCode::GONE) => (position, delay) = (self.fresh_listing(), FIRST_RETRY),
                // Once for each outage, and only if it lasts.
                Err(error) if (SLOWEST_RETRY / 2..SLOWEST_RETRY).contains(&delay) => {
                    tracing::warn!("cannot watch {}, and will keep trying: {error}", self.store.kind().plural);
                }
                _ => {}
            }
            if let Position::Listing { .. } = position {
                position = self.fresh_listing();
            }
            delay = if opened.elapsed() > SLOWEST_RETRY { FIRST_RETRY } else { delay };
            sleep(delay).await;
            delay = SLOWEST_RETRY.min(delay * 2);
        }
    }

    fn fresh_listing(&self) -> Position {
        Position::Listing { unseen: self.store.all().iter().map(|object| object.meta().key()).collect() }
    }

    async fn stream(&self, position: &mut Position, id: String) -> Result<(), ApiError> {
        let start = match position {
            Position::Listing { .. } => "sendInitialEvents=true&resourceVersionMatch=NotOlderThan".to_owned(),
            Position::Following(revision) => format!("resourceVersion={revision}"),
        };
        let query = api::query(&[
            ("allowWatchBookmarks", "true"),
            ("fieldSelector", &self.field_selector),
            ("labelSelector", &self.label_selector),
        ]);
        let uri = format!("{}?watch=true&{query}&{start}", self.store.kind().collection_path(&self.namespace));
        let request = http::Request::get(uri).header(ACCEPT, self.accept).header("skiff-watch", &id);
        *self.stream_id.lock() = id;
        let mut lines = self.api.lines(request).await?;
        while let Some(arrived) = lines.next().await? {
            arrived.lines().try_for_each(|line| self.apply(line, position))?;
            if let Position::Following(revision) = position {
                self.advance(Progress::At(*revision));
            }
        }
        Ok(())
    }

    fn apply(&self, line: &str, position: &mut Position) -> Result<(), ApiError> {
        let Line { r#type, object } = self.read(line)?;
        let (key, revision) = (object.meta().key(), object.meta().resource_version);
        let is_listing = matches!(position, Position::Listing { .. });
        let put = |object, what| {
            self.store.set(key.clone(), object, if is_listing { News::PRESENT } else { News(what, Some(revision)) })
        };
        match r#type {
            LineType::Added if self.selects("", "") => put(Some(object), "was created"),
            LineType::Added => put(Some(object), "came into view"),
            LineType::Modified => put(Some(object), "changed"),
            LineType::Deleted => put(None, "was deleted"),
            LineType::Bookmark => {
                self.apply_bookmark(object.meta(), position);
                return Ok(());
            }
            LineType::Error => {
                let Line::<kube::core::Status> { object: status, .. } = serde_json::from_str(line)?;
                return Err(ApiError::from_status(status.code, status, None));
            }
        }
        match position {
            Position::Listing { unseen } => drop(unseen.remove(&key)),
            Position::Following(reached) => *reached = revision,
        }
        Ok(())
    }

    /// One odd object must not stop the watch. Typed caches pass over it, and it can still be collected.
    fn read(&self, line: &str) -> Decoded {
        (self.decode)(line).or_else(|error| {
            let line = decode::<Metadata>(line)?;
            if matches!(line.r#type, LineType::Added | LineType::Modified) {
                tracing::error!("cannot read {} {}: {error}", self.store.kind().name, line.object.meta().key());
            }
            Ok(line)
        })
    }

    fn apply_bookmark(&self, bookmark: &Meta, position: &mut Position) {
        if let Position::Listing { unseen } = position {
            if bookmark.annotation("k8s.io/initial-events-end").is_none() {
                return;
            }
            std::mem::take(unseen).into_iter().for_each(|key| self.store.set(key, None, News::ABSENT));
        }
        *position = Position::Following(bookmark.resource_version);
    }

    /// Waits until the store has had its first list.
    pub async fn filled(&self) {
        self.arrive_at(Progress::At(Revision::default())).await;
    }

    pub fn is_filled(&self) -> bool {
        *self.progress.lock() != Progress::Empty
    }

    /// Waits until the store shows everything up to a write. If no event will say so, it asks for a bookmark.
    pub async fn reach(&self, Receipt { revision, changed }: Receipt) {
        let mut patience = if changed { EVENT_PATIENCE } else { Duration::ZERO };
        while timeout(patience, self.arrive_at(Progress::At(revision))).await.is_err() {
            let path = format!("/skiff/bookmarks/{}", self.stream_id.lock());
            if let Err(error) = self.api.send(http::Request::post(path), Bytes::new()).await {
                tracing::debug!("no bookmark for {} yet: {error}", self.store.kind().plural);
            }
            patience = (patience * 2).clamp(EVENT_PATIENCE, SLOWEST_RETRY);
        }
    }

    pub fn selects(&self, fields: &str, labels: &str) -> bool {
        self.field_selector == fields && self.label_selector == labels
    }

    pub fn stop(&self) {
        self.advance(Progress::Stopped);
    }

    fn advance(&self, to: Progress) {
        let mut progress = self.progress.lock();
        if *progress != Progress::Stopped {
            *progress = to;
            self.advanced.notify_waiters();
        }
    }

    async fn arrive_at(&self, wanted: Progress) {
        loop {
            let advanced = self.advanced.notified();
            if *self.progress.lock() >= wanted {
                return;
            }
            advanced.await;
        }
    }
}
