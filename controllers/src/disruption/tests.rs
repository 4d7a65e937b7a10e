//! How many disruptions a budget allows.

use serde_json::json;

use super::*;
use crate::fixtures::*;

/// The whole status of a budget over three ready pods, `a`, `b` and `c`, one that is not ready and one that is leaving.
fn counted(spec: Value, status: Value, expected: Result<usize, String>) -> Value {
    let budget = Draft::named("web").with(json!({"spec": spec, "status": status})).build::<Budget>();
    let ready = ["a", "b", "c"].map(|name| pod(name).ready());
    let pods = build(ready.into_iter().chain([pod("unready"), pod("leaving").ready().deleting()]));
    let mut status = json!(budget.status);
    json_patch::merge(&mut status, Disruption::compare(&Observed { budget, pods, expected }, NOON).status_of("web"));
    status
}

#[test]
fn healthy_pods_beyond_the_bound_may_go_and_percentages_round_up() {
    for (spec, desired, allowed) in [
        (json!({"minAvailable": 1}), 1, 2),
        (json!({"minAvailable": 4}), 4, 0),
        (json!({"minAvailable": "30%"}), 2, 1),
        (json!({"maxUnavailable": 3}), 2, 1),
        (json!({"maxUnavailable": "70%"}), 1, 2),
    ] {
        let status = counted(spec, json!({}), Ok(5));
        assert_eq!([&status["desiredHealthy"], &status["disruptionsAllowed"]], [desired, allowed]);
        assert_eq!(condition(&status, "DisruptionAllowed")["status"] == "True", allowed > 0);
    }
}

#[test]
fn a_pod_whose_eviction_was_granted_counts_as_gone_for_two_minutes() {
    let granted = json!({"a": ago(119), "b": ago(120), "leaving": ago(1), "gone": ago(1)});
    let status = counted(json!({"minAvailable": 1}), json!({"disruptedPods": granted}), Ok(5));
    assert_eq!((&status["disruptedPods"], &status["currentHealthy"]), (&json!({"a": ago(119)}), &json!(2)));
}

#[test]
fn nothing_may_go_while_the_owners_scale_is_unknown() {
    for (expected, reason) in [(Err("no scale".into()), "SyncFailed"), (Ok(0), "InsufficientPods")] {
        let status = counted(json!({"maxUnavailable": 1}), json!({"disruptionsAllowed": 1}), expected);
        assert_eq!(status["disruptionsAllowed"], 0);
        assert_eq!(condition(&status, "DisruptionAllowed")["reason"], reason);
    }
}
