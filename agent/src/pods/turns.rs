//! Lets only so many pods start or stop at once, on all the simulated nodes of one process.
//!
//! They share one thread. With a hundred thousand pods under way, a heartbeat would wait behind them all, and the
//! nodes would count as lost.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skiff_cri::PodId;
use tokio::sync::{Semaphore, oneshot};

use crate::pod::Pod;

const AT_ONCE: usize = 128;
/// A pod that takes longer goes on without a turn, so that it holds up no other.
const LONGEST: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Turns {
    free: Arc<Semaphore>,
    /// Dropping a sender ends its turn.
    given: Mutex<BTreeMap<PodId, oneshot::Sender<()>>>,
}

impl Default for Turns {
    fn default() -> Self {
        Self { free: Semaphore::new(AT_ONCE).into(), given: Mutex::default() }
    }
}

impl Turns {
    /// Waits for a turn if the pod needs one, and gives it back once it does not.
    pub(super) async fn keep_to(&self, id: &PodId, pod: Option<Arc<Pod>>) {
        let is_under_way =
            |pod: Arc<Pod>| !pod.status.is_final() && (pod.status.start_time.is_none() || pod.metadata.is_deleting());
        if !pod.is_some_and(is_under_way) {
            self.given.lock().remove(id);
        } else if !self.given.lock().contains_key(id) {
            let (turn, (end, ended)) = (self.free.clone().acquire_owned().await, oneshot::channel());
            self.given.lock().insert(id.clone(), end);
            tokio::spawn(async move { drop((tokio::time::timeout(LONGEST, ended).await, turn)) });
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_turn_ends_when_its_pod_has_started_or_has_taken_too_long() {
        let (turns, start) = (Turns::default(), Instant::now());
        let arrive = async |number: usize, status| {
            let pod = json!({"metadata": {"uid": number.to_string()}, "spec": {}, "status": status});
            let pod: Arc<Pod> = serde_json::from_value(pod).unwrap();
            turns.keep_to(&pod.id(), Some(pod.clone())).await;
            start.elapsed()
        };
        for number in 0..AT_ONCE {
            arrive(number, json!({})).await;
        }
        arrive(0, json!({"startTime": "2025-01-01T00:00:00Z"})).await;
        assert_eq!(arrive(AT_ONCE, json!({})).await, Duration::ZERO);
        assert_eq!(arrive(AT_ONCE + 1, json!({})).await, LONGEST);
    }
}
