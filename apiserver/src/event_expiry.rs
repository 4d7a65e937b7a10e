//! Removes each Event an hour after it last happened.
//!
//! Events outnumber all other objects, several to a pod. A loop would need a cache of them all, so this is done here.

use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use serde::Deserialize;
use skiff_model::{Timestamp, after};
use skiff_store::{Object, Selection};

use crate::ApiServer;

const LIFETIME_SECONDS: i64 = 60 * 60;
/// A sweep reads every Event, so those that are due within this time of one another share one.
const SHORTEST_PAUSE: Duration = Duration::from_secs(5 * 60);
const AT_ONCE: usize = 256;

impl ApiServer {
    pub async fn expire_events(&self) -> Infallible {
        loop {
            let wait = self.sweep().await.duration_since(self.clock.now());
            tokio::time::sleep(Duration::try_from(wait).unwrap_or_default().max(SHORTEST_PAUSE)).await;
        }
    }

    /// Returns when the next one is due.
    async fn sweep(&self) -> Timestamp {
        let (now, all) = (self.clock.now(), Selection { collection: "events".into(), ..Selection::default() });
        let mut next = after(now, LIFETIME_SECONDS);
        for events in self.store.list(&all, None, None).iter().flat_map(|page| page.objects.chunks(AT_ONCE)) {
            let ends = events.iter().filter_map(|event| Some((event, end_of(event)?)));
            let (due, later): (Vec<_>, Vec<_>) = ends.partition(|(_, end)| *end <= now);
            next = later.into_iter().map(|(_, end)| end).fold(next, Ord::min);
            // One that has happened again meanwhile is at another revision, and stays.
            join_all(due.into_iter().map(|(event, _)| self.store.remove(event.key.clone(), event.revision))).await;
            tokio::task::yield_now().await;
        }
        next
    }
}

fn end_of(event: &Object) -> Option<Timestamp> {
    let Event { metadata, last_timestamp, series } = serde_json::from_slice(&event.lean_json()).ok()?;
    let repeated = last_timestamp.max(series.and_then(|series| series.last_observed_time));
    Some(after(repeated.max(metadata.creation_timestamp)?, LIFETIME_SECONDS))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    metadata: Metadata,
    last_timestamp: Option<Timestamp>,
    series: Option<Series>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    creation_timestamp: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Series {
    last_observed_time: Option<Timestamp>,
}
