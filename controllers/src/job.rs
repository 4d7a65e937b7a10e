//! Runs pods until enough have succeeded, too many have failed, or time is up.

mod back_off;
mod expiry;
mod indexed;
mod outcome;
mod policy;
mod release;
mod tally;
mod view;

use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::sync::Arc;

use parking_lot::Mutex;
use skiff_control::{BoxError, Cache, Event, Finder, Loop, Plan, Queue, Runtime};
use skiff_model::{Condition, Key, Kind, Pod, Timestamp, whole_second};

use self::back_off::Streak;
use self::indexed::Attempts;
pub use self::outcome::COMPLETE;
use self::outcome::WILL_FAIL;
pub use self::view::Job;
use self::view::Status;
use crate::workload::{Claim, PodPlan, least_valuable, wake_owners};

pub fn start(runtime: &Runtime) {
    let (jobs, pods) = (runtime.cache(), runtime.cache::<Pod>());
    let queue = Queue::following(&jobs);
    wake_owners(&queue, &jobs, &pods);
    let unsettled = pods.index_by(|pod| {
        let job = pod.metadata.controller().filter(|owner| Kind::JOB.is(&owner.api_version, &owner.kind))?;
        (!tally::is_settled(pod)).then(|| format!("{}/{}", pod.metadata.namespace, job.uid))
    });
    runtime.start(queue, Jobs { jobs, pods, unsettled, streaks: Mutex::default() });
    release::start(runtime);
    expiry::start(runtime);
}

struct Jobs {
    jobs: Cache<Job>,
    pods: Cache<Pod>,
    /// By namespace and the Job's UID. A pass sees only these, so it costs no more at the end of a Job than at first.
    unsettled: Box<Finder<Pod>>,
    streaks: Mutex<BTreeMap<Key, Streak>>,
}

struct Observed {
    job: Arc<Job>,
    pods: Claim<Pod>,
    /// Until when no pod may be made, if the latest ones have failed.
    back_off: Option<Timestamp>,
}

impl Loop for Jobs {
    const NAME: &str = "job";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let streak = self.streaks.lock().remove(key);
        let Some(job) = self.jobs.get(key).filter(|job| job.is_ours() && !job.is_over()) else { return Ok(None) };
        let unsettled = (self.unsettled)(&format!("{}/{}", key.namespace, job.metadata.uid));
        let pods = Claim::among(&*job, unsettled, &self.pods);

        let known = streak.filter(|streak| streak.is_of(&job));
        let mut streak = known.unwrap_or_else(|| Streak::new(&job, &self.pods.controlled_by(&job.metadata)));
        streak.note(&job, &pods.owned);
        let back_off = streak.back_off();
        self.streaks.lock().insert(key.clone(), streak);
        Ok(Some(Observed { job, pods, back_off }))
    }

    fn compare(Observed { job, pods, back_off }: &Observed, now: Timestamp) -> Plan {
        if let Some(transfers) = pods.transfers(&**job) {
            return transfers;
        }
        let those = |fits: &dyn Fn(&Pod) -> bool| pods.owned.iter().map(Arc::as_ref).filter(|pod| fits(pod)).collect();
        let (live, tracked): (Vec<_>, Vec<_>) = (those(&Pod::is_live), those(&tally::is_tracked));
        let terminating = those(&|pod| pod.metadata.is_deleting() && !pod.is_finished());
        let mut status = job.status.clone();
        let mut plan = Plan::measuring("succeeded pods", job.spec.completions.unwrap_or(1), status.succeeded);

        let attempts = Attempts::record(job, &tracked, &mut status);
        let ended = tally::count(&mut plan, job, &tracked, |pod| attempts.still_needs(pod), &mut status);
        note_suspension(&mut plan, job, &mut status, now);
        outcome::decide(&mut plan, job, &mut status, &tracked, ended, now);

        let (useful, mut surplus) = indexed::sort_out(job, &status, &live);
        let wanted = wanted(job, &status, useful.len(), ended);
        surplus.extend(least_valuable(&useful, useful.len().saturating_sub(wanted)));
        // The pods of a failed Job count as failed. Those that are merely not needed do not.
        let excused = if job.status.conditions.is_true(WILL_FAIL) { &[][..] } else { &surplus };
        tally::track_all_but(&mut plan, &live, excused);
        plan.delete_pods(job, surplus, "the Job does not need it");

        let mut busy = useful;
        busy.extend(terminating.iter().filter(|pod| !job.has_ended(pod)));
        let room = wanted.saturating_sub(busy.len());
        let back_off = back_off.filter(|_| job.spec.backoff_limit_per_index.is_none());
        if room > 0 && back_off.is_none_or(|until| plan.is_due(until, now)) {
            if job.is_indexed() {
                attempts.make_next(&mut plan, &status, &busy, room, now);
            } else {
                plan.create_pods(job, repeat_n(job.new_pod().into(), room), "there is work left");
            }
        }

        status.active = live.len();
        status.ready = Some(live.iter().filter(|pod| pod.is_ready()).count());
        status.terminating = Some(terminating.len());
        if pods.owned.iter().all(|pod| tally::is_settled(pod)) {
            outcome::conclude(&mut plan, job, &mut status, now);
        }
        plan.set_status(job, &job.status, status);
        plan
    }
}

/// The deadline counts from `startTime`, which starts afresh when a Job is resumed.
fn note_suspension(plan: &mut Plan, job: &Job, status: &mut Status, now: Timestamp) {
    let change = match (status.conditions.is_true("Suspended"), job.spec.suspend) {
        (false, true) => Some(("JobSuspended", "Suspended", "Job suspended")),
        (true, false) => Some(("JobResumed", "Resumed", "Job resumed")),
        _ => None,
    };
    if let Some((reason, event, message)) = change {
        status.conditions.set(Condition::new("Suspended", job.spec.suspend, reason, message).probed(now), now);
        plan.record(Event::normal(job, event, message));
    }
    if !job.spec.suspend && (change.is_some() || status.start_time.is_none()) {
        status.start_time = Some(whole_second(now));
    }
}

/// How many pods should be running.
fn wanted(job: &Job, status: &Status, live: usize, ended: tally::Ended) -> usize {
    match job.spec.completions {
        _ if job.spec.suspend || job.status.is_decided() => 0,
        // The outcome is written down first, as the pods may be the only evidence for it.
        _ if status.is_decided() => live,
        Some(completions) => job.spec.parallelism.min(completions.saturating_sub(ended.succeeded)),
        // The pods share a work queue. One success means that it is empty, and the others are left to finish.
        None if ended.succeeded > 0 => live,
        None => job.spec.parallelism,
    }
}

#[cfg(test)]
mod tests;
