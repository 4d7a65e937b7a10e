//! Runs pods until enough have succeeded, too many have failed, or time is up.

mod release;
mod tally;
mod view;

use std::iter::repeat_n;
use std::sync::Arc;

use skiff_control::{BoxError, Cache, Event, Loop, Plan, Queue, Runtime};
use skiff_model::{Condition, Key, Phase, Pod, Timestamp, after, whole_second};

use self::view::{Job, Status};
use crate::workload::{Claim, PodPlan, least_valuable, wake_owners};

/// The wait after one failed pod. It doubles with each further one in a row.
const FIRST_BACK_OFF_SECONDS: i64 = 10;
const LONGEST_BACK_OFF_SECONDS: i64 = 600;

/// The outcome is first recorded under these conditions, and made final when the last pod has stopped.
const WILL_FAIL: &str = "FailureTarget";
const WILL_COMPLETE: &str = "SuccessCriteriaMet";

pub fn start(runtime: &Runtime) {
    let (jobs, pods) = (runtime.cache(), runtime.cache());
    let queue = Queue::following(&jobs);
    wake_owners(&queue, &jobs, &pods);
    runtime.start(queue, Jobs { jobs, pods });
    release::start(runtime);
}

struct Jobs {
    jobs: Cache<Job>,
    pods: Cache<Pod>,
}

struct Observed {
    job: Arc<Job>,
    pods: Claim<Pod>,
}

impl Loop for Jobs {
    const NAME: &str = "job";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let job = self.jobs.get(key).filter(|job| job.is_ours() && !job.is_over());
        Ok(job.map(|job| Observed { pods: Claim::observe(&*job, &self.pods), job }))
    }

    fn compare(Observed { job, pods }: &Observed, now: Timestamp) -> Plan {
        if let Some(transfers) = pods.transfers(&**job) {
            return transfers;
        }
        if job.spec.completion_mode == "Indexed" {
            let mut plan = Plan::new();
            plan.record(Event::warning(job, "Unsupported", "skiff does not run Jobs with completionMode: Indexed"));
            return plan;
        }
        let (pods, mut status) = (&pods.owned, job.status.clone());
        let live: Vec<&Pod> = pods.iter().map(Arc::as_ref).filter(|pod| pod.is_live()).collect();
        let mut plan = Plan::measuring("succeeded pods", job.spec.completions.unwrap_or(1), status.succeeded);

        let ended = tally::count(&mut plan, pods, &mut status);
        note_suspension(&mut plan, job, &mut status, now);
        if let Some(outcome) = outcome(&mut plan, job, &status, &live, ended, now) {
            status.conditions.set(outcome.probed(now), now);
        }

        let wanted = wanted(job, &status, live.len(), ended);
        let surplus = least_valuable(&live, live.len().saturating_sub(wanted));
        // The pods of a failed Job count as failed. Those that are merely not needed do not.
        let excused = if job.status.conditions.is_true(WILL_FAIL) { &[][..] } else { &surplus };
        tally::track_all_but(&mut plan, &live, excused);
        plan.delete_pods(job, surplus, "the Job does not need it");
        if live.len() < wanted && back_off(pods).is_none_or(|until| plan.is_due(until, now)) {
            plan.create_pods(job, repeat_n(job.new_pod(), wanted - live.len()), "there is work left");
        }

        status.active = live.len();
        status.ready = Some(live.iter().filter(|pod| pod.is_ready()).count());
        status.terminating = Some(pods.iter().filter(|pod| pod.metadata.is_deleting() && !pod.is_finished()).count());
        if pods.iter().all(|pod| pod.is_finished()) && status.uncounted_terminated_pods == Some(Default::default()) {
            conclude(&mut plan, job, &mut status, now);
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

/// The Job's outcome, if this pass decides it.
fn outcome(
    plan: &mut Plan,
    job: &Job,
    status: &Status,
    live: &[&Pod],
    ended: tally::Ended,
    now: Timestamp,
) -> Option<Condition> {
    let spec = &job.spec;
    // Under `restartPolicy: OnFailure` a pod does not fail: its containers are restarted.
    let restarts: usize = live.iter().map(|pod| pod.restarts()).sum();
    let deadline = status.start_time.zip(spec.active_deadline_seconds).map(|(start, seconds)| after(start, seconds));
    let is_enough = spec.completions.map_or(ended.succeeded > 0 && live.is_empty(), |wanted| ended.succeeded >= wanted);

    if status.is_decided() {
        None
    } else if ended.failed > spec.backoff_limit || restarts >= spec.backoff_limit.max(1) {
        Some(Condition::new(WILL_FAIL, true, "BackoffLimitExceeded", "Job has reached the specified backoff limit"))
    } else if is_enough {
        Some(Condition::new(WILL_COMPLETE, true, "CompletionsReached", "Reached expected number of succeeded pods"))
    } else if !spec.suspend && deadline.is_some_and(|deadline| plan.is_due(deadline, now)) {
        Some(Condition::new(WILL_FAIL, true, "DeadlineExceeded", "Job was active longer than specified deadline"))
    } else {
        None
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

/// Until when no pod may be made, if the latest ones have failed.
fn back_off(pods: &[Arc<Pod>]) -> Option<Timestamp> {
    let ends = |phase| {
        let pods = pods.iter().filter(move |pod| pod.status.phase == phase && !pod.metadata.is_deleting());
        pods.map(|pod| pod.finished_at().unwrap_or(pod.metadata.creation_timestamp))
    };
    let last_success = ends(Phase::Succeeded).max();
    let failures = ends(Phase::Failed).filter(|end| Some(*end) > last_success);
    let doublings = failures.clone().count().checked_sub(1)?.min(16);
    Some(after(failures.max()?, LONGEST_BACK_OFF_SECONDS.min(FIRST_BACK_OFF_SECONDS << doublings)))
}

/// Makes a decided outcome final.
fn conclude(plan: &mut Plan, job: &Job, status: &mut Status, now: Timestamp) {
    let decided = |r#type| status.conditions.get(r#type).filter(|_| status.conditions.is_true(r#type)).cloned();
    let (r#type, decision, event) = match (decided(WILL_FAIL), decided(WILL_COMPLETE)) {
        (Some(failure), _) => {
            let reason = if failure.reason == "DeadlineExceeded" { "DeadlineExceeded" } else { "BackoffLimitExceeded" };
            let event = Event::warning(job, reason, &failure.message);
            ("Failed", failure, event)
        }
        (None, Some(success)) => {
            status.completion_time = Some(whole_second(now));
            ("Complete", success, Event::normal(job, "Completed", "Job completed"))
        }
        (None, None) => return,
    };
    status.conditions.set(Condition::new(r#type, true, &decision.reason, decision.message).probed(now), now);
    plan.record(event);
}

#[cfg(test)]
mod tests;
