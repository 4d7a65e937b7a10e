//! Deletes each Event an hour after it last happened.

use std::sync::Arc;

use serde::Deserialize;
use skiff_control::{BoxError, Cache, Loop, Plan, Queue, Runtime};
use skiff_model::{Key, Kind, Meta, Timestamp, after, object};

const LIFETIME_SECONDS: i64 = 60 * 60;

pub fn start(runtime: &Runtime) {
    let events = runtime.cache();
    runtime.start(Queue::following(&events), EventExpiry { events });
}

struct EventExpiry {
    events: Cache<Event>,
}

impl Loop for EventExpiry {
    const NAME: &str = "event-expiry";
    type Key = Key;
    type Observed = Arc<Event>;

    async fn observe(&self, key: &Key) -> Result<Option<Arc<Event>>, BoxError> {
        Ok(self.events.get(key).filter(|event| !event.metadata.is_deleting()))
    }

    fn compare(event: &Arc<Event>, now: Timestamp) -> Plan {
        let repeated = event.last_timestamp.max(event.series.as_ref().and_then(|series| series.last_observed_time));
        let last = event.metadata.creation_timestamp.max(repeated.unwrap_or_default());
        let mut plan = Plan::new();
        if plan.is_due(after(last, LIFETIME_SECONDS), now) {
            plan.delete(event, "it is an hour old");
        }
        plan
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    metadata: Meta,
    last_timestamp: Option<Timestamp>,
    series: Option<Series>,
}
object!(Event, Kind::EVENT);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Series {
    last_observed_time: Option<Timestamp>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::*;

    #[test]
    fn an_event_lives_for_an_hour_after_its_last_repeat() {
        let old = Draft::named("e").created(ago(4000));
        assert_eq!(EventExpiry::compare(&old.clone().build(), NOON).deletions(), ["e"]);
        let plan = EventExpiry::compare(&old.with(json!({"lastTimestamp": ago(600)})).build(), NOON);
        assert_eq!((plan.steps.len(), plan.look_again), (0, Some(after(NOON, 3000))));
    }
}
