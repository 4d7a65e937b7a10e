//! What the Job controller decides.

use serde_json::{Value, json};

use super::tally::FINALIZER;
use super::*;
use crate::fixtures::*;

/// Started a minute ago; wants three successes, two at a time.
fn job(spec: Value) -> Draft {
    workload(json!({"completions": 3, "parallelism": 2, "backoffLimit": 2}))
        .with(json!({"spec": spec, "status": {"startTime": ago(60)}}))
}

fn tracked(name: &str) -> Draft {
    pod(name).with(json!({"metadata": {"finalizers": [FINALIZER]}}))
}

fn failed(name: &str, when: Timestamp) -> Draft {
    pod(name)
        .phase("Failed")
        .with(json!({"status": {"containerStatuses": [{"state": {"terminated": {"finishedAt": when}}}]}}))
}

fn plan(job: Draft, pods: impl IntoIterator<Item = Draft>) -> Plan {
    let job = job.build::<Job>();
    Jobs::compare(&Observed { pods: Claim::sort(&*job, build(pods)), job }, NOON)
}

fn with_status(status: Value) -> Draft {
    job(json!({})).with(json!({"status": status}))
}

#[test]
fn no_more_pods_run_than_parallelism_or_the_work_left() {
    assert_eq!(plan(job(json!({})), []).creations().len(), 2);
    assert_eq!(plan(with_status(json!({"succeeded": 1})), [tracked("done").phase("Succeeded")]).creations().len(), 1);
}

#[test]
fn a_pod_is_noted_then_released_then_counted() {
    let done = || tracked("p").phase("Succeeded");
    let noted = || with_status(json!({"uncountedTerminatedPods": {"succeeded": ["p"]}}));
    let (first, second, third) = (plan(job(json!({})), [done()]), plan(noted(), [done()]), plan(noted(), []));

    assert_eq!(first.status_of("web")["uncountedTerminatedPods"]["succeeded"], json!(["p"]));
    assert!(first.patches().is_empty());
    assert_eq!(second.patches(), [("p", &json!({"metadata": {"finalizers": []}}))]);
    assert!(second.status_of("web")["succeeded"].is_null());
    assert_eq!(third.status_of("web")["succeeded"], 1);
}

#[test]
fn a_pod_that_was_counted_is_not_counted_again() {
    let plan = plan(with_status(json!({"succeeded": 3})), [pod("p").phase("Succeeded")]);
    assert!(plan.status_of("web")["succeeded"].is_null());
    assert_eq!(condition(plan.status_of("web"), "Complete")["status"], "True");
}

#[test]
fn each_failure_in_a_row_doubles_the_wait() {
    let plan = plan(with_status(json!({"failed": 2})), [failed("one", ago(30)), failed("two", ago(5))]);
    assert!(plan.creations().is_empty());
    assert_eq!(plan.look_again, Some(after(NOON, 15)));
}

#[test]
fn past_the_backoff_limit_a_job_records_that_then_stops_its_pods_and_then_fails() {
    let deciding = plan(with_status(json!({"failed": 3})), [tracked("p")]);
    assert!(deciding.deletions().is_empty());
    let stopping = plan(with_status(deciding.status_of("web").clone()), [tracked("p")]);
    assert_eq!(stopping.deletions(), ["p"]);
    assert!(condition(stopping.status_of("web"), "Failed").is_null());
    let stopped = plan(with_status(json!({"failed": 3})), []);
    assert_eq!(condition(stopped.status_of("web"), "Failed")["reason"], "BackoffLimitExceeded");
}

#[test]
fn restarts_count_towards_the_backoff_limit() {
    let plan =
        plan(job(json!({})), [tracked("p").with(json!({"status": {"containerStatuses": [{"restartCount": 2}]}}))]);
    assert_eq!(condition(plan.status_of("web"), WILL_FAIL)["reason"], "BackoffLimitExceeded");
}

#[test]
fn a_job_fails_at_its_deadline() {
    assert_eq!(plan(job(json!({"activeDeadlineSeconds": 90})), []).look_again, Some(after(NOON, 30)));
    let late = plan(job(json!({"activeDeadlineSeconds": 60})), []);
    assert_eq!(condition(late.status_of("web"), "Failed")["reason"], "DeadlineExceeded");
}

#[test]
fn suspending_removes_pods_without_counting_them_and_stops_the_deadline() {
    let plan = plan(job(json!({"suspend": true, "activeDeadlineSeconds": 1})), [tracked("p")]);
    assert_eq!((plan.patches()[0].0, plan.deletions()), ("p", vec!["p"]));
    assert!(condition(plan.status_of("web"), WILL_FAIL).is_null());
}

#[test]
fn resuming_restarts_the_clock() {
    let plan = plan(with_status(json!({"conditions": [{"type": "Suspended", "status": "True"}]})), []);
    assert_eq!(plan.status_of("web")["startTime"], json!(NOON));
}

#[test]
fn without_completions_one_success_lets_the_others_finish() {
    let plan = plan(job(json!({"completions": null})), [tracked("done").phase("Succeeded"), tracked("busy")]);
    assert!(plan.creations().is_empty() && plan.deletions().is_empty());
    assert!(condition(plan.status_of("web"), WILL_COMPLETE).is_null());
}
