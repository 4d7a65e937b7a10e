//! How a Job ends. The outcome is first recorded as a target, and made final when the last pod has stopped.

use skiff_batch::Indexes;
use skiff_control::{Event, Plan};
use skiff_model::{Condition, Phase, Pod, Timestamp, after, whole_second};

use super::policy::Verdict;
use super::tally::Ended;
use super::view::{Job, Status};

pub const WILL_FAIL: &str = "FailureTarget";
pub const WILL_COMPLETE: &str = "SuccessCriteriaMet";
pub const FAILED: &str = "Failed";
pub const COMPLETE: &str = "Complete";

const BY_POLICY: &str = "PodFailurePolicy";
const TOO_MANY_PODS: &str = "BackoffLimitExceeded";
const TOO_MANY_INDEXES: &str = "MaxFailedIndexesExceeded";
const SOME_INDEXES: &str = "FailedIndexes";
const TOO_LATE: &str = "DeadlineExceeded";

/// Records the Job's outcome, if this pass decides it.
pub fn decide(plan: &mut Plan, job: &Job, status: &mut Status, tracked: &[&Pod], ended: Ended, now: Timestamp) {
    if status.is_decided() {
        return;
    }
    let deadline = status.start_time.zip(job.spec.active_deadline_seconds).map(|(start, limit)| after(start, limit));
    let outcome = failure(job, status, tracked, ended).or_else(|| success(job, status, tracked, ended)).or_else(|| {
        let is_late = !job.spec.suspend && plan.is_due(deadline?, now);
        is_late.then(|| Condition::new(WILL_FAIL, true, TOO_LATE, "Job was active longer than specified deadline"))
    });
    if let Some(outcome) = outcome {
        status.conditions.set(outcome.probed(now), now);
    }
}

fn failure(job: &Job, status: &Status, tracked: &[&Pod], ended: Ended) -> Option<Condition> {
    let spec = &job.spec;
    let failed = tracked.iter().filter(|pod| job.has_ended(pod) && pod.status.phase != Phase::Succeeded);
    let fatal = failed.filter_map(|pod| spec.pod_failure_policy.judge(pod)).find(|it| it.0 == Verdict::FailJob);
    // Under `restartPolicy: OnFailure` a pod does not fail: its containers are restarted.
    let restarting = tracked.iter().filter(|pod| pod.is_live() && !spec.template.never_restarts);
    let restarts: usize = restarting.map(|pod| pod.restarts()).sum();
    let failed_indexes = status.failed_indexes.as_ref().map_or(0, Indexes::len);

    let (reason, message) = if let Some((_, why)) = &fatal {
        (BY_POLICY, why.as_str())
    } else if ended.failed > spec.backoff_limit || restarts >= spec.backoff_limit.max(1) {
        (TOO_MANY_PODS, "Job has reached the specified backoff limit")
    } else if spec.max_failed_indexes.is_some_and(|most| failed_indexes > most) {
        (TOO_MANY_INDEXES, "Job has exceeded the specified maximal number of failed indexes")
    } else if failed_indexes > 0 && Some(failed_indexes + ended.succeeded) >= spec.completions {
        (SOME_INDEXES, "Job has failed indexes")
    } else {
        return None;
    };
    Some(Condition::new(WILL_FAIL, true, reason, message))
}

fn success(job: &Job, status: &Status, tracked: &[&Pod], ended: Ended) -> Option<Condition> {
    if let Some(rule) = job.spec.success_policy.met_by(&status.completed_indexes) {
        return Some(Condition::new(WILL_COMPLETE, true, "SuccessPolicy", format!("Matched rules at index {rule}")));
    }
    let is_enough = match job.spec.completions {
        Some(wanted) => ended.succeeded >= wanted,
        None => ended.succeeded > 0 && !tracked.iter().any(|pod| pod.is_live()),
    };
    let message = "Reached expected number of succeeded pods";
    is_enough.then(|| Condition::new(WILL_COMPLETE, true, "CompletionsReached", message))
}

/// Makes a decided outcome final.
pub fn conclude(plan: &mut Plan, job: &Job, status: &mut Status, now: Timestamp) {
    let decided = |r#type| status.conditions.get(r#type).filter(|_| status.conditions.is_true(r#type)).cloned();
    let (r#type, decision, event) = match (decided(WILL_FAIL), decided(WILL_COMPLETE)) {
        (Some(failure), _) => {
            let reasons = [BY_POLICY, TOO_MANY_PODS, TOO_MANY_INDEXES, SOME_INDEXES, TOO_LATE];
            let reason = reasons.into_iter().find(|reason| *reason == failure.reason).unwrap_or(FAILED);
            let event = Event::warning(job, reason, &failure.message);
            (FAILED, failure, event)
        }
        (None, Some(success)) => {
            status.completion_time = Some(whole_second(now));
            (COMPLETE, success, Event::normal(job, "Completed", "Job completed"))
        }
        (None, None) => return,
    };
    status.conditions.set(Condition::new(r#type, true, &decision.reason, decision.message).probed(now), now);
    plan.record(event);
}
