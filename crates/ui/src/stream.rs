//! One page's stream of server-sent events: everything at first, and then what changes.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use skiff_control::Runtime;
use skiff_control::trace::{Effect, Outcome, Pass, Record};
use skiff_insight::feed::Entry;
use skiff_insight::loops::Loops;
use skiff_model::{Clock, Random, View};
use tokio::sync::Notify;

use crate::rows::{self, Event};
use crate::{Shared, State};

/// About a frame. What changes twice in that time is sent once.
const GATHERING: Duration = Duration::from_millis(15);
/// In one message, and of each loop. The page keeps no more.
const MOST_SAMPLES: usize = 600;
const MOST_EVENTS: usize = 300;

/// What the page has yet to hear. It cannot outgrow the cluster, however slowly the page reads.
#[derive(Default, Serialize)]
struct News {
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<String>,
    objects: BTreeMap<String, Value>,
    /// By revision.
    events: BTreeMap<u64, Value>,
    /// By loop.
    samples: BTreeMap<String, VecDeque<Value>>,
    loops: Option<Loops>,
    troubles: Option<BTreeMap<String, String>>,
}

#[derive(Default)]
struct Outbox {
    news: Mutex<News>,
    filled: Notify,
}

impl Outbox {
    fn add(&self, change: impl FnOnce(&mut News)) {
        change(&mut self.news.lock());
        self.filled.notify_one();
    }
}

/// The first message names the cluster, and replaces all that the page knows.
pub async fn serve(shared: State) -> impl IntoResponse {
    let runtime = Runtime::new("skiff-ui", shared.api.client().clone(), Clock::System, Random::from_os());
    let outbox = Arc::new(Outbox::default());
    outbox.add(|news| news.cluster = Some(shared.cluster.to_string()));
    let (of_objects, of_events) = (outbox.clone(), outbox.clone());
    rows::follow(&runtime, move |uid, row| of_objects.add(|news| drop(news.objects.insert(uid.into(), row))));
    let has_objects = runtime.all_filled();
    runtime.cache::<Event>().on_change(move |change| {
        let Some(event) = &change.new else { return };
        of_events.add(|news| {
            news.events.insert(event.meta().resource_version.0, event.row());
            if news.events.len() > MOST_EVENTS {
                news.events.pop_first();
            }
        });
    });
    runtime.spawn(follow_loops(shared.0.clone(), outbox.clone()));
    runtime.spawn(follow_troubles(shared.0, outbox.clone()));

    // The watches end when the browser hangs up, and this is dropped.
    let mut running = tokio::task::JoinSet::new();
    running.spawn(async move { runtime.run().await });
    let messages = futures::stream::unfold((Some(has_objects), outbox, running), async |(first, outbox, running)| {
        futures::future::OptionFuture::from(first).await;
        outbox.filled.notified().await;
        tokio::time::sleep(GATHERING).await;
        let message = format!("retry: 500\ndata: {}\n\n", json!(std::mem::take(&mut *outbox.news.lock())));
        Some((Ok::<_, Infallible>(message), (None, outbox, running)))
    });
    ([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(messages))
}

async fn follow_troubles(shared: Arc<Shared>, outbox: Arc<Outbox>) {
    let mut troubles = shared.troubles.clone();
    troubles.mark_changed();
    while troubles.changed().await.is_ok() {
        outbox.add(|news| news.troubles = Some(troubles.borrow().clone()));
    }
}

/// Samples go out as they come. The list of loops is read again only when a record shows that it has changed.
async fn follow_loops(shared: Arc<Shared>, outbox: Arc<Outbox>) {
    let (mut records, is_stale, free) = (shared.history.subscribe(), Notify::new(), Mutex::new(Vec::new()));
    let take = |entries: &[Entry]| {
        if entries.iter().any(|it| {
            matches!(it.record, Record::Hold { .. }) || !free.lock().iter().any(|name| name == it.loop_name())
        }) {
            is_stale.notify_one();
        }
        outbox.add(|news| entries.iter().for_each(|entry| add_sample(news, entry)));
    };
    take(&shared.history.entries());
    let samples = async {
        loop {
            _ = records.recv().await.map(|entries| take(&entries));
        }
    };
    let lists = async {
        loop {
            if let Ok(loops) = shared.loops().await {
                *free.lock() =
                    loops.loops.iter().filter(|(_, it)| !it.hold.is_held()).map(|(name, _)| name.clone()).collect();
                outbox.add(|news| news.loops = Some(loops));
            }
            tokio::time::sleep(GATHERING).await;
            is_stale.notified().await;
        }
    };
    futures::future::join::<_, _>(samples, lists).await;
}

fn add_sample(news: &mut News, entry: &Entry) {
    let Record::Pass(pass) = &entry.record else { return };
    let samples = news.samples.entry(entry.loop_name().into()).or_default();
    samples.drain(..(samples.len() + 1).saturating_sub(MOST_SAMPLES));
    samples.push_back(sample(pass));
}

fn sample(pass: &Pass) -> Value {
    let mut actions =
        pass.steps.iter().filter(|it| it.span.is_some() && !matches!(it.effect, Effect::Status | Effect::Check));
    let first = actions.clone().find(|it| it.effect != Effect::Local).or(actions.clone().next());
    let others = actions.by_ref().filter(|it| Some(it.effect) == first.map(|it| it.effect)).count().saturating_sub(1);
    let more = if others > 0 { format!(" and {others} more") } else { String::new() };
    json!({
        "time": pass.ended.as_millisecond(),
        "about": pass.about(),
        "namespace": pass.subject.as_ref().map_or("", |it| &it.namespace),
        "measure": pass.measure,
        "effect": first.map(|it| it.effect),
        "action": first.map(|it| format!("{}{more}: {}", it.what, it.reason)),
        "hasFailed": pass.outcome == Outcome::Failed,
    })
}
