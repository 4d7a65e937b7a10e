//! The recent records of every loop, kept once for all open pages.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;

use parking_lot::Mutex;
use skiff_control::api::Api;
use skiff_insight::feed::{Entry, Feed, Past};
use tokio::sync::broadcast;

const KEPT_OF_EACH_LOOP: usize = 1500;

pub struct History {
    by_loop: Mutex<BTreeMap<String, VecDeque<Entry>>>,
    news: broadcast::Sender<Arc<[Entry]>>,
}

impl History {
    pub fn new() -> Self {
        Self { by_loop: Mutex::default(), news: broadcast::Sender::new(256) }
    }

    pub async fn fill(&self, api: &Api) -> Infallible {
        let mut feed = Feed::after(api, &Past::default());
        loop {
            let (entries, mut by_loop) = (feed.next().await, self.by_loop.lock());
            for entry in &entries {
                let kept = by_loop.entry(entry.loop_name().into()).or_default();
                kept.drain(..(kept.len() + 1).saturating_sub(KEPT_OF_EACH_LOOP));
                kept.push_back(entry.clone());
            }
            _ = self.news.send(entries.into());
        }
    }

    /// Oldest first.
    pub fn entries(&self) -> Vec<Entry> {
        let mut all: Vec<_> = self.by_loop.lock().values().flatten().cloned().collect();
        all.sort_by_key(Entry::time);
        all
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Arc<[Entry]>> {
        self.news.subscribe()
    }
}
