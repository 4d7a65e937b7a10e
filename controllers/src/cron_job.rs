//! Makes a Job at each time that a schedule names.
//!
//! A run happens once, wherever the controller is killed: its Job is named after its minute, and is kept at least
//! until `status.lastScheduleTime` says that it was made.

#[cfg(test)]
mod tests;
mod view;

use std::sync::Arc;

use serde_json::json;
use skiff_control::{BoxError, Cache, Event, Loop, Plan, Queue, Runtime};
use skiff_model::{Key, Kind, Timestamp, after};

use self::view::{Active, Concurrency, CronJob, Status, scheduled_time};
use crate::job::{COMPLETE, Job};

pub fn start(runtime: &Runtime) {
    let (crons, jobs) = (runtime.cache(), runtime.cache::<Job>());
    let queue = Queue::following(&crons);
    queue.follow(&jobs, |job| job.metadata.controller_of(&Kind::CRON_JOB));
    runtime.start(queue, CronJobs { crons, jobs });
}

struct CronJobs {
    crons: Cache<CronJob>,
    jobs: Cache<Job>,
}

struct Observed {
    cron: Arc<CronJob>,
    jobs: Vec<Arc<Job>>,
}

impl Loop for CronJobs {
    const NAME: &str = "cronjob";
    type Key = Key;
    type Observed = Observed;

    async fn observe(&self, key: &Key) -> Result<Option<Observed>, BoxError> {
        let cron = self.crons.get(key).filter(|cron| !cron.metadata.is_deleting());
        Ok(cron.map(|cron| Observed { jobs: self.jobs.controlled_by(&cron.metadata), cron }))
    }

    fn compare(Observed { cron, jobs }: &Observed, now: Timestamp) -> Plan {
        // A Job that someone started by hand has no scheduled time, and holds nothing up.
        let active: Vec<_> = jobs.iter().filter(|job| scheduled_time(job).is_some() && job.end().is_none()).collect();
        let status = Status {
            active: active.iter().map(|job| Active::new(job)).collect(),
            last_schedule_time: jobs
                .iter()
                .map(|job| scheduled_time(job))
                .fold(cron.status.last_schedule_time, Ord::max),
            last_successful_time: jobs
                .iter()
                .map(|job| job.status.completion_time)
                .fold(cron.status.last_successful_time, Ord::max),
        };
        let mut plan = Plan::new();
        // What the Jobs tell is written down before any of them is deleted.
        if status != cron.status {
            report_ends(&mut plan, cron, jobs);
            plan.set_status(cron, &cron.status, status);
            return plan;
        }
        if !cron.spec.suspend {
            run_if_due(&mut plan, cron, &active, now);
        }
        prune(&mut plan, cron, jobs);
        plan
    }
}

fn report_ends(plan: &mut Plan, cron: &CronJob, jobs: &[Arc<Job>]) {
    for job in jobs.iter().filter(|job| cron.status.active.iter().any(|active| active.uid == job.metadata.uid)) {
        if let Some(end) = job.end() {
            let message = format!("Saw completed job: {}, condition: {}", job.metadata.name, end.r#type);
            plan.record(Event::normal(cron, "SawCompletedJob", message));
        }
    }
}

/// Of several runs that were missed, only the last is made up for.
fn run_if_due(plan: &mut Plan, cron: &CronJob, active: &[&Arc<Job>], now: Timestamp) {
    let (schedule, zone) = match cron.timetable() {
        Ok(timetable) => timetable,
        Err(why) => return plan.record(Event::warning(cron, "UnparseableSchedule", why)),
    };
    let since = cron.status.last_schedule_time.unwrap_or(cron.metadata.creation_timestamp);
    let due = schedule.last_due(since, now, &zone);
    if let Some(next) = schedule.next(due.unwrap_or(since), &zone) {
        plan.look_again_at(next);
    }
    let Some(due) = due else { return };

    // The deadline is in whole seconds, and no pass starts on the very dot.
    if cron.spec.starting_deadline_seconds.is_some_and(|seconds| after(after(due, seconds), 1) <= now) {
        let message = format!("Missed scheduled time to start a job: {}", zone.spell(due));
        return plan.record(Event::warning(cron, "MissSchedule", message));
    }
    match cron.spec.concurrency_policy {
        Concurrency::Forbid if !active.is_empty() => {
            let message = "Not starting job because prior execution is running and concurrency policy is Forbid";
            return plan.record(Event::normal(cron, "JobAlreadyActive", message));
        }
        Concurrency::Replace => active.iter().for_each(|job| delete(plan, cron, job, "a new run replaces it")),
        _ => {}
    }
    plan.create(Kind::JOB, cron.new_job(due, &zone), "its time has come")
        .on_success(Event::normal(cron, "SuccessfulCreate", format!("Created job {}", cron.job_name(due))))
        .on_failure(Event::warning(cron, "FailedCreate", "Error creating job: "));
}

fn prune(plan: &mut Plan, cron: &CronJob, jobs: &[Arc<Job>]) {
    let limits = [(true, cron.spec.successful_jobs_history_limit), (false, cron.spec.failed_jobs_history_limit)];
    for (has_succeeded, limit) in limits {
        let ended_so = |job: &Job| job.end().is_some_and(|end| (end.r#type == COMPLETE) == has_succeeded);
        let mut history: Vec<_> = jobs.iter().filter(|job| ended_so(job) && !job.metadata.is_deleting()).collect();
        history.sort_by_key(|job| job.metadata.creation_timestamp);
        history.into_iter().rev().skip(limit).for_each(|job| delete(plan, cron, job, "it is past the history limit"));
    }
}

fn delete(plan: &mut Plan, cron: &CronJob, job: &Job, reason: &'static str) {
    plan.delete_with(job, json!({"propagationPolicy": "Background"}), reason)
        .on_success(Event::normal(cron, "SuccessfulDelete", format!("Deleted job {}", job.metadata.name)))
        .on_failure(Event::warning(cron, "FailedDelete", "Error deleting job: "));
}
