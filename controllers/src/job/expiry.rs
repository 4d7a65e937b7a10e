//! Deletes a Job `ttlSecondsAfterFinished` after it has finished.

use std::sync::Arc;

use serde_json::json;
use skiff_control::{BoxError, Cache, Loop, Plan, Queue, Runtime};
use skiff_model::{Key, Timestamp, after};

use super::view::Job;

pub fn start(runtime: &Runtime) {
    let jobs = runtime.cache();
    runtime.start(Queue::following(&jobs), Expiry { jobs });
}

struct Expiry {
    jobs: Cache<Job>,
}

impl Loop for Expiry {
    const NAME: &str = "job-expiry";
    type Key = Key;
    type Observed = (Arc<Job>, Timestamp);

    async fn observe(&self, key: &Key) -> Result<Option<Self::Observed>, BoxError> {
        let job = self.jobs.get(key).filter(|job| !job.metadata.is_deleting());
        let expiry = |job: &Job| Some(after(job.end()?.last_transition_time?, job.spec.ttl_seconds_after_finished?));
        Ok(job.and_then(|job| expiry(&job).map(|time| (job, time))))
    }

    fn compare((job, expiry): &Self::Observed, now: Timestamp) -> Plan {
        let mut plan = Plan::new();
        if plan.is_due(*expiry, now) {
            // Someone may just have given it longer.
            let unchanged = json!({"resourceVersion": job.metadata.resource_version.to_string()});
            let options = json!({"propagationPolicy": "Foreground", "preconditions": unchanged});
            plan.delete_with(job, options, "its time to live is over");
        }
        plan
    }
}
