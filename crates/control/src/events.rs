//! Events: what the loops tell the user. They are written in the background, and repeats are counted, not stored.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use skiff_model::{Key, Kind, Refer, Reference, Timestamp, after, whole_second};
use tokio::sync::mpsc;

use crate::api::Api;

/// Events past this many that wait to be written are dropped, as they must never hold up a pass.
pub(crate) const BACKLOG: usize = 4096;
/// After this many messages with one reason about one object, further ones share an Event.
const MESSAGES_PER_TOPIC: usize = 10;
/// A topic that is quiet for this long starts afresh.
const MEMORY_SECONDS: i64 = 600;
const TOPICS_KEPT: usize = 4096;
const WIDTH: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub object: Reference,
    /// The part of the object that it is about, such as `spec.containers{web}`.
    pub field_path: Option<String>,
    pub r#type: &'static str,
    pub reason: &'static str,
    pub message: String,
}

impl Event {
    pub fn normal(object: &impl Refer, reason: &'static str, message: impl Into<String>) -> Self {
        Self { object: object.reference(), field_path: None, r#type: "Normal", reason, message: message.into() }
    }

    pub fn warning(object: &impl Refer, reason: &'static str, message: impl Into<String>) -> Self {
        Self { r#type: "Warning", ..Self::normal(object, reason, message) }
    }

    pub fn about_container(self, name: &str) -> Self {
        Self { field_path: Some(format!("spec.containers{{{name}}}")), ..self }
    }

    pub(crate) fn ending_with(self, text: &str) -> Self {
        Self { message: self.message + text, ..self }
    }
}

/// The source of an event.
#[derive(Clone, Debug)]
pub struct Reporter {
    pub component: String,
    pub host: Option<String>,
}

pub(crate) struct Occurrence {
    pub event: Event,
    pub reporter: Reporter,
    pub time: Timestamp,
}

/// Writes what arrives. All that piled up during one round of writes is merged into the next.
pub(crate) async fn write_events(api: Api, mut occurrences: mpsc::Receiver<Occurrence>) {
    let mut tally = Tally::default();
    let mut arrived = Vec::new();
    while occurrences.recv_many(&mut arrived, BACKLOG).await > 0 {
        let mut latest = BTreeMap::new();
        for occurrence in std::mem::take(&mut arrived) {
            let series = tally.count(occurrence);
            // The series is new to the API server if it was new at any point in this round.
            let is_new = latest.get(&series.key).map_or(series.count == 1, |(_, is_new)| *is_new);
            latest.insert(series.key.clone(), (series, is_new));
        }
        let api = &api;
        stream::iter(latest.into_values())
            .for_each_concurrent(WIDTH, |(series, is_new)| write(api, series, is_new))
            .await;
    }
}

async fn write(api: &Api, series: Series, is_new: bool) {
    let object = series.to_object();
    let create = async || api.write(Method::POST, &Kind::EVENT.collection_path(&series.key.namespace), &object).await;
    let patch =
        json!({"count": object["count"], "lastTimestamp": object["lastTimestamp"], "message": object["message"]});
    let outcome = match is_new {
        true => create().await,
        false => match api.write(Method::PATCH, &Kind::EVENT.path(&series.key), &patch).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => create().await,
            outcome => outcome,
        },
    };
    if let Err(error) = outcome {
        tracing::debug!("dropping the event {}: {error}", series.key);
    }
}

/// Remembers which Event counts each message.
#[derive(Default)]
struct Tally {
    /// By the object's key and UID, and the reason.
    topics: BTreeMap<(Key, String, &'static str), Topic>,
    last_serial: i128,
}

#[derive(Default)]
struct Topic {
    /// Most topics have one, for which a map would reserve a kilobyte.
    counters: Vec<(Wording, Counter)>,
    last: Timestamp,
}

/// A field path and a message. `None` stands for all that come after the first few.
type Wording = Option<(Option<String>, String)>;

#[derive(Clone, Copy)]
struct Counter {
    /// Ends the Event's name. Serials rise with time, so that events of one second are listed in order.
    serial: i128,
    first: Timestamp,
    count: u32,
}

/// All occurrences of one message: one Event in the API.
struct Series {
    key: Key,
    first: Timestamp,
    count: u32,
    latest: Occurrence,
}

impl Tally {
    fn count(&mut self, mut latest: Occurrence) -> Series {
        let (event, now) = (&mut latest.event, latest.time);
        if self.topics.len() >= TOPICS_KEPT {
            self.forget_older_half();
        }
        let topic = self.topics.entry((event.object.key.clone(), event.object.uid.clone(), event.reason)).or_default();
        if after(std::mem::replace(&mut topic.last, now), MEMORY_SECONDS) < now {
            topic.counters.clear();
        }
        let mut message = Some((event.field_path.clone(), event.message.clone()));
        if topic.counters.len() >= MESSAGES_PER_TOPIC && topic.place_of(&message).is_none() {
            message = None;
            event.message.insert_str(0, "(combined from similar events): ");
        }
        self.last_serial = now.as_nanosecond().max(self.last_serial + 1);
        let place = topic.place_of(&message).unwrap_or_else(|| {
            topic.counters.reserve_exact(1);
            topic.counters.push((message, Counter { serial: self.last_serial, first: now, count: 0 }));
            topic.counters.len() - 1
        });
        let (_, counter) = &mut topic.counters[place];
        counter.count = counter.count.saturating_add(1);

        let Key { namespace, name } = &event.object.key;
        // Leaves room for the serial in a name's 253 characters.
        let stem = name[..name.floor_char_boundary(230)].trim_end_matches(['.', '-']);
        let key =
            Key::new(if namespace.is_empty() { "default" } else { namespace }, &format!("{stem}.{:x}", counter.serial));
        Series { key, first: counter.first, count: counter.count, latest }
    }

    fn forget_older_half(&mut self) {
        let mut times: Vec<_> = self.topics.values().map(|topic| topic.last).collect();
        let (_, median, _) = times.select_nth_unstable(self.topics.len() / 2);
        self.topics.retain(|_, topic| topic.last > *median);
    }
}

impl Topic {
    fn place_of(&self, wording: &Wording) -> Option<usize> {
        self.counters.iter().position(|(known, _)| known == wording)
    }
}

impl Series {
    fn to_object(&self) -> Value {
        let Occurrence { event, reporter, time } = &self.latest;
        let Reference { kind, key, uid, revision } = &event.object;
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": self.key.namespace, "name": self.key.name},
            "involvedObject": {
                "apiVersion": kind.api_version, "kind": kind.name, "namespace": key.namespace, "name": key.name,
                "uid": uid, "resourceVersion": revision.to_string(), "fieldPath": event.field_path,
            },
            "type": event.r#type,
            "reason": event.reason,
            "message": event.message,
            "count": self.count,
            "firstTimestamp": whole_second(self.first),
            "lastTimestamp": whole_second(*time),
            "source": {"component": reporter.component, "host": reporter.host},
            "reportingComponent": reporter.component,
            "reportingInstance": reporter.host,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn occurrence(message: impl ToString) -> Occurrence {
        let event = Event::normal(&Reference::named(Kind::POD, Key::new("a", "web")), "Tested", message.to_string());
        Occurrence { event, reporter: Reporter { component: "test".into(), host: None }, time: Timestamp::UNIX_EPOCH }
    }

    #[test]
    fn a_repeat_raises_the_count_of_the_same_event() {
        let mut tally = Tally::default();
        let [first, other, again] = ["one", "two", "one"].map(|message| tally.count(occurrence(message)));
        assert_eq!((&again.key, again.count), (&first.key, 2));
        assert!(first.key < other.key);
    }

    #[test]
    fn a_flood_of_similar_messages_shares_one_event() {
        let mut tally = Tally::default();
        let series: Vec<_> = (0..100).map(|number| tally.count(occurrence(number))).collect();
        assert_eq!(series[99].count, 90);
        assert_eq!(series[99].latest.event.message, "(combined from similar events): 99");
    }
}
