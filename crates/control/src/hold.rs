//! Holding a loop. A paused loop still observes and compares, but its plans wait at a gate.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skiff_model::Timestamp;
use tokio::sync::oneshot;

use crate::trace::Pass;
use crate::{Cause, Queue};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    pub mode: Mode,
    /// How old what the loop has seen is by the time it acts. It has no effect during a pause.
    pub delay_millis: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    #[default]
    Running,
    Paused,
    /// Its component was started without it.
    Off,
}

impl Hold {
    pub const LONGEST_DELAY: Duration = Duration::from_secs(3600);

    pub fn delay(&self) -> Duration {
        Duration::from_millis(self.delay_millis)
    }

    pub fn is_held(&self) -> bool {
        self.mode == Mode::Paused || self.delay_millis > 0
    }
}

impl std::fmt::Display for Hold {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.mode, self.delay()) {
            (Mode::Off, _) => f.write_str("off"),
            (Mode::Running, Duration::ZERO) => f.write_str("running"),
            (Mode::Paused, Duration::ZERO) => f.write_str("paused"),
            (Mode::Running, delay) => write!(f, "delayed by {delay:?}"),
            (Mode::Paused, delay) => write!(f, "paused, and delayed by {delay:?}"),
        }
    }
}

/// Lets one pass through, and takes its record back.
pub(crate) type Permit = oneshot::Sender<Arc<Pass>>;

/// A plan that waits is only for show. When its key is let through, a new pass decides from what is true by then.
pub(crate) struct Gate<K> {
    pub queue: Queue<K>,
    waiting: Mutex<BTreeMap<K, Waiter>>,
}

/// A key's place in the line: the start and the ID of the first of its passes that was held.
pub(crate) type Place = (Timestamp, u64);

struct Waiter {
    since: Place,
    pass: Arc<Pass>,
    permit: Option<Permit>,
}

impl<K: Ord> Gate<K> {
    pub fn new(queue: Queue<K>) -> Self {
        Self { queue, waiting: Mutex::default() }
    }

    pub fn holds(&self, key: &K) -> bool {
        self.waiting.lock().contains_key(key)
    }

    pub fn take_permit(&self, key: &K) -> Option<Permit> {
        self.waiting.lock().get_mut(key)?.permit.take()
    }

    /// Says which plan now waits for `key`, if any.
    pub fn set(&self, key: &K, held: Option<Arc<Pass>>)
    where
        K: Clone,
    {
        let mut waiting = self.waiting.lock();
        let before = waiting.remove(key);
        if let Some(pass) = held {
            let (since, permit) =
                before.map_or(((pass.started, pass.id), None), |before| (before.since, before.permit));
            waiting.insert(key.clone(), Waiter { since, pass, permit });
        }
    }
}

/// A gate, whatever its keys.
pub(crate) trait Line: Send + Sync {
    /// The plans that wait and have not been let through, each with its place in the line.
    fn waiting(&self) -> Vec<(Place, Arc<Pass>)>;
    /// Lets the key through whose place this is, if it is here.
    fn admit(&self, place: Place) -> Option<oneshot::Receiver<Arc<Pass>>>;
    fn release(&self);
}

impl<K: Ord + Clone + Send + 'static> Line for Gate<K> {
    fn waiting(&self) -> Vec<(Place, Arc<Pass>)> {
        self.waiting.lock().values().filter(|it| it.permit.is_none()).map(|it| (it.since, it.pass.clone())).collect()
    }

    fn admit(&self, place: Place) -> Option<oneshot::Receiver<Arc<Pass>>> {
        let (mut waiting, (permit, record)) = (self.waiting.lock(), oneshot::channel());
        let (key, waiter) = waiting.iter_mut().find(|(_, waiter)| waiter.since == place)?;
        waiter.permit = Some(permit);
        // What woke the held pass is the true cause, and joins the step to the rest of its story.
        self.queue.mark(key.clone(), || waiter.pass.cause.clone());
        Some(record)
    }

    fn release(&self) {
        for key in std::mem::take(&mut *self.waiting.lock()).into_keys() {
            self.queue.mark(key, || Cause::other("the loop was resumed"));
        }
    }
}
