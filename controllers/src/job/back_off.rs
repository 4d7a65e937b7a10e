//! How long a Job waits after failures. They are remembered here, since their pods may be deleted at any time.

use std::collections::BTreeMap;
use std::sync::Arc;

use skiff_model::{Phase, Pod, Timestamp, after};

use super::tally::is_tracked;
use super::view::Job;

/// The wait after one failed pod. It doubles with each further one in a row.
const FIRST_SECONDS: i64 = 10;
const LONGEST_SECONDS: i64 = 600;
/// More failures than these make the wait no longer.
const MOST_FAILURES: usize = 7;

/// One Job's failures since its last success.
pub struct Streak {
    job_uid: String,
    last_success: Option<Timestamp>,
    /// By the pod's UID.
    failures: BTreeMap<String, Timestamp>,
}

impl Streak {
    /// Starts from what the pods that are left can tell.
    pub fn new(job: &Job, pods: &[Arc<Pod>]) -> Self {
        let mut streak = Self { job_uid: job.metadata.uid.clone(), last_success: None, failures: BTreeMap::new() };
        streak.note(job, pods);
        streak
    }

    pub fn is_of(&self, job: &Job) -> bool {
        self.job_uid == job.metadata.uid
    }

    /// Seeing a pod again changes nothing.
    pub fn note(&mut self, job: &Job, pods: &[Arc<Pod>]) {
        let was_excused = |pod: &Pod| pod.metadata.is_deleting() && !is_tracked(pod);
        for pod in pods.iter().filter(|pod| job.has_ended(pod) && !was_excused(pod)) {
            match pod.status.phase {
                Phase::Succeeded => self.last_success = self.last_success.max(Some(end_of(pod))),
                _ => drop(self.failures.entry(pod.metadata.uid.clone()).or_insert(end_of(pod))),
            }
        }
        let mut failures = Vec::from_iter(std::mem::take(&mut self.failures));
        failures.retain(|(_, end)| Some(*end) > self.last_success);
        failures.sort_by_key(|(_, end)| *end);
        self.failures = failures.into_iter().rev().take(MOST_FAILURES).collect();
    }

    pub fn back_off(&self) -> Option<Timestamp> {
        Some(wait_after(*self.failures.values().max()?, self.failures.len()))
    }
}

/// The end of the wait after so many failures, of which the last was at `end`.
pub fn wait_after(end: Timestamp, failures: usize) -> Timestamp {
    after(end, LONGEST_SECONDS.min(FIRST_SECONDS << (failures.clamp(1, MOST_FAILURES) - 1)))
}

pub fn end_of(pod: &Pod) -> Timestamp {
    // A deletion's timestamp is the end of its grace period.
    let grace = pod.metadata.deletion_grace_period_seconds.unwrap_or(0);
    let deleted = pod.metadata.deletion_timestamp.map(|end| end.as_second().saturating_sub(grace));
    let deleted = deleted.and_then(|second| Timestamp::from_second(second).ok());
    pod.finished_at().filter(|_| pod.is_finished()).or(deleted).unwrap_or(pod.metadata.creation_timestamp)
}
