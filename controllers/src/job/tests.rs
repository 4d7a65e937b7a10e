//! What the Job controller decides.

use serde_json::{Value, json};

use skiff_model::after;

use super::outcome::WILL_COMPLETE;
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
    let pods = Claim::sort(&*job, build(pods));
    Jobs::compare(&Observed { back_off: Streak::new(&job, &pods.owned).back_off(), pods, job }, NOON)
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

fn indexed(spec: Value) -> Draft {
    job(json!({"completionMode": "Indexed", "completions": 6, "parallelism": 3, "backoffLimit": 99}))
        .with(json!({"spec": spec}))
}

fn at(index: usize) -> Draft {
    tracked(&format!("p{index}")).annotation(indexed::INDEX, &index.to_string())
}

fn exited(pod: Draft, code: i32) -> Draft {
    let main = json!({"name": "main", "state": {"terminated": {"exitCode": code, "finishedAt": ago(15)}}});
    pod.phase("Failed").with(json!({"status": {"containerStatuses": [main]}}))
}

fn hostnames(plan: &Plan) -> Vec<&Value> {
    plan.creations().into_iter().map(|pod| &pod["spec"]["hostname"]).collect()
}

fn on_exit(action: &str, code: i32) -> Value {
    json!({"podFailurePolicy": {"rules": [{"action": action, "onExitCodes": {"operator": "In", "values": [code]}}]}})
}

#[test]
fn the_lowest_indexes_that_are_neither_done_nor_running_get_pods() {
    let job = indexed(json!({})).with(json!({"status": {"completedIndexes": "0"}}));
    let plan = plan(job, [at(1).phase("Succeeded"), at(3)]);
    assert_eq!(hostnames(&plan), ["web-2", "web-4"]);
    assert_eq!(plan.creations()[0]["spec"]["containers"][0]["env"][0]["name"], "JOB_COMPLETION_INDEX");
    assert_eq!(plan.status_of("web")["completedIndexes"], "0,1");
    assert!(plan.patches().is_empty(), "the pod is kept until its index is written down");
}

#[test]
fn a_second_pod_of_an_index_and_one_past_the_end_are_removed() {
    let twin = at(0).with(json!({"metadata": {"name": "twin", "uid": "twin"}}));
    assert_eq!(plan(indexed(json!({})), [at(0).ready(), twin, at(6)]).deletions(), ["p6", "twin"]);
}

#[test]
fn an_index_backs_off_alone_and_hands_its_failures_on_to_its_next_pod() {
    let job = || indexed(json!({"backoffLimitPerIndex": 2}));
    let second_failure = exited(at(1).annotation(indexed::FAILURES, "1"), 1);
    let plan = plan(job(), [exited(at(0), 1), second_failure]);
    assert_eq!((hostnames(&plan), plan.look_again), (vec![&json!("web-0"), &json!("web-2")], Some(after(NOON, 5))));
    assert_eq!(plan.creations()[0]["metadata"]["annotations"][indexed::FAILURES], "1");
    assert!(plan.status_of("web")["uncountedTerminatedPods"]["failed"].is_null(), "they are still needed");
}

#[test]
fn an_index_fails_at_its_limit_or_by_a_rule_and_too_many_fail_the_job() {
    let job = indexed(json!({"backoffLimitPerIndex": 1, "maxFailedIndexes": 1}));
    let pods = [exited(at(0), 7), exited(at(1), 1), exited(at(2).annotation(indexed::FAILURES, "1"), 1)];
    let plan = plan(job.with(json!({"spec": on_exit("FailIndex", 7)})), pods);
    assert_eq!(plan.status_of("web")["failedIndexes"], "0,2");
    assert_eq!(condition(plan.status_of("web"), WILL_FAIL)["reason"], "MaxFailedIndexesExceeded");
}

#[test]
fn a_failure_policy_can_fail_the_job_or_overlook_a_failure() {
    let fatal = plan(job(on_exit("FailJob", 7)), [exited(tracked("p"), 7)]);
    assert_eq!(
        condition(fatal.status_of("web"), WILL_FAIL)["message"],
        "Container main for pod test/p failed with exit code 7 matching FailJob rule at index 0"
    );
    let rule = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]});
    let evicted = json!({"status": {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}});
    let job = job(json!({"backoffLimit": 0, "podFailurePolicy": {"rules": [rule]}}));
    let overlooked = plan(job, [exited(tracked("p"), 137).with(evicted)]);
    assert_eq!((overlooked.patches().len(), overlooked.creations().len()), (1, 2));
}

#[test]
fn a_success_policy_ends_the_job_early() {
    let reason = |completed| {
        let job = indexed(json!({"successPolicy": {"rules": [{"succeededIndexes": "2-4", "succeededCount": 2}]}}));
        let plan = plan(job.with(json!({"status": {"completedIndexes": completed}})), [at(5)]);
        condition(plan.status_of("web"), WILL_COMPLETE)["reason"].clone()
    };
    assert_eq!([reason("0-2"), reason("2,4")], [Value::Null, "SuccessPolicy".into()]);
}

#[test]
fn a_terminating_pod_keeps_its_place_only_under_the_replacement_policy_failed() {
    let leaving = || tracked("p").with(json!({"metadata": {"deletionTimestamp": ago(20)}}));
    let made = |policy| plan(job(json!({"podReplacementPolicy": policy})), [leaving()]).creations().len();
    assert_eq!([made("Failed"), made("TerminatingOrFailed")], [1, 2]);
}

#[test]
fn a_failure_lengthens_the_wait_even_when_its_pod_is_gone() {
    let job = job(json!({})).build::<Job>();
    let mut streak = Streak::new(&job, &build([exited(tracked("gone"), 1)]));
    streak.note(&job, &build([tracked("deleted").deleting()]));
    assert_eq!(streak.back_off(), Some(after(NOON, 20)));
}
