//! What the CronJob controller decides. The schedule is every ten minutes, and the last run was at 11:30.

use serde_json::Value;

use super::view::SCHEDULED_TIME;
use super::*;
use crate::fixtures::*;

fn run(name: &str, when: Timestamp) -> Draft {
    dependent(name).created(when).annotation(SCHEDULED_TIME, &when.to_string())
}

fn ended(job: Draft, how: &str) -> Draft {
    job.with(json!({"status": {"conditions": [{"type": how, "status": "True"}]}}))
}

/// With a status that already lists the active Jobs.
fn plan(spec: Value, jobs: impl IntoIterator<Item = Draft>, now: Timestamp) -> Plan {
    let jobs = build::<Job>(jobs);
    let active: Vec<_> = jobs.iter().filter(|job| job.end().is_none()).map(|job| Active::new(job)).collect();
    let usual = json!({"schedule": "*/10 * * * *", "successfulJobsHistoryLimit": 1, "failedJobsHistoryLimit": 1});
    let cron = workload(usual).with(json!({"spec": spec, "status": {"lastScheduleTime": ago(1800), "active": active}}));
    CronJobs::compare(&Observed { cron: cron.build(), jobs }, now)
}

#[test]
fn only_the_last_of_the_missed_runs_is_made_up_for() {
    let plan = plan(json!({}), [], after(NOON, 100));
    assert_eq!(Vec::from_iter(plan.creations().iter().map(|job| &job["metadata"]["name"])), ["web-720"]);
    assert_eq!(plan.look_again, Some(after(NOON, 600)));
}

#[test]
fn a_run_counts_as_made_only_when_its_job_is_seen() {
    assert!(plan(json!({}), [], NOON).status_of("web").is_null());
    let seen = plan(json!({"successfulJobsHistoryLimit": 0}), [ended(run("a", NOON), "Complete")], NOON);
    assert_eq!((seen.steps.len(), &seen.status_of("web")["lastScheduleTime"]), (1, &json!(NOON)));
}

#[test]
fn nothing_starts_while_suspended_or_past_the_deadline() {
    let made = |spec| plan(spec, [], after(NOON, 100)).creations().len();
    let specs =
        [json!({"suspend": true}), json!({"startingDeadlineSeconds": 99}), json!({"startingDeadlineSeconds": 100})];
    assert_eq!(specs.map(made), [0, 0, 1]);
}

#[test]
fn a_run_that_is_still_active_is_joined_or_waited_for_or_replaced() {
    let outcome = |policy| {
        let plan = plan(json!({"concurrencyPolicy": policy}), [run("slow", ago(1800))], NOON);
        (plan.deletions().len(), plan.creations().len())
    };
    assert_eq!(["Allow", "Forbid", "Replace"].map(outcome), [(0, 1), (0, 0), (1, 1)]);
}

#[test]
fn successes_and_failures_each_have_their_own_history_limit() {
    let jobs = [("a", 4000, "Failed"), ("b", 3000, "Complete"), ("c", 2000, "Complete")];
    let jobs = jobs.map(|(name, age, how)| ended(run(name, ago(age)), how));
    assert_eq!(plan(json!({}), jobs, ago(1700)).deletions(), ["b"]);
}

/// Passes come when they are asked for, and in between as after a restart. Each run is recorded as the status would.
#[test]
fn a_nightly_job_runs_once_on_the_nights_when_the_clocks_change() {
    let nights = [
        ("2025-03-29T12:00:00Z", ["2025-03-30T03:00:00+02:00", "2025-03-31T02:30:00+02:00"]),
        ("2025-10-25T12:00:00Z", ["2025-10-26T02:30:00+02:00", "2025-10-27T02:30:00+01:00"]),
    ];
    for (eve, expected) in nights {
        let eve: Timestamp = eve.parse().unwrap();
        let mut cron = workload(json!({"schedule": "30 2 * * *", "timeZone": "Europe/Paris"})).created(eve);
        let (mut now, mut runs) = (eve, Vec::new());
        while now < after(eve, 48 * 3600) {
            let plan = CronJobs::compare(&Observed { cron: cron.clone().build(), jobs: Vec::new() }, now);
            for job in plan.creations() {
                runs.push(job["metadata"]["annotations"][SCHEDULED_TIME].clone());
                cron = cron.with(json!({"status": {"lastScheduleTime": runs.last()}}));
            }
            now = plan.look_again.unwrap().min(after(now, 7 * 60));
        }
        assert_eq!(runs, expected);
    }
}
