//! What the node controller decides.

use super::*;
use crate::fixtures::*;

fn plan(node: Draft, silent_for: i64) -> Plan {
    plan_amid(node, silent_for, Some(Contact { since: ago(3600), until: after(NOON, 30) }))
}

fn plan_amid(node: Draft, silent_for: i64, contact: Option<Contact>) -> Plan {
    let pods = build([pod("p").ready()]);
    NodeHealth::compare(
        &Observed { node: node.build(), last_heard: ago(silent_for), contact, pods, grace_seconds: 50 },
        NOON,
    )
}

#[test]
fn a_node_that_was_heard_lately_is_left_alone_until_its_grace_ends() {
    let plan = plan(node("a"), 10);
    assert_eq!((plan.steps.len(), plan.look_again), (0, Some(after(NOON, 40))));
}

#[test]
fn a_silent_node_becomes_unknown_and_its_pods_unready() {
    let plan = plan(node("a"), 50);
    assert_eq!(condition(plan.status_of("a"), "Ready")["status"], "Unknown");
    assert_eq!(condition(plan.status_of("p"), "Ready")["status"], "False");
}

#[test]
fn taints_follow_the_nodes_state_and_the_users_own_stay() {
    let own = json!({"key": "team", "effect": "NoSchedule"});
    let lost = node("a")
        .with(json!({"spec": {"taints": [own]}, "status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    let tainted = plan(lost, 60).patches()[0].1.clone();
    assert_eq!(
        tainted["spec"]["taints"][2],
        json!({"key": Taint::UNREACHABLE, "effect": "NoExecute", "timeAdded": NOON})
    );
    assert_eq!(plan(node("a").with(tainted), 0).patches()[0].1["spec"]["taints"], json!([own]));
}

#[test]
fn a_lost_node_evicts_only_while_another_has_been_heard_from_for_a_whole_grace_period() {
    let lost = node("a").with(json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    let evicts = |node: &Draft, since, until| {
        let plan = plan_amid(node.clone(), 60, Some(Contact { since: ago(since), until: after(NOON, until) }));
        plan.patches()[0].1.to_string().contains("NoExecute")
    };
    assert_eq!([evicts(&lost, 50, 1), evicts(&lost, 49, 1), evicts(&lost, 50, 0)], [true, false, false]);
    let tainted = lost.with(json!({"spec": {"taints": [{"key": Taint::UNREACHABLE, "effect": "NoExecute"}]}}));
    assert_eq!([evicts(&tainted, 0, 1), evicts(&tainted, 50, 0)], [true, false]);
}

#[test]
fn a_short_grace_asks_for_quicker_heartbeats_and_the_usual_one_takes_that_back() {
    let quick = Observed { node: node("a").build(), last_heard: NOON, contact: None, pods: vec![], grace_seconds: 10 };
    let asked = NodeHealth::compare(&quick, NOON).patches()[0].1.clone();
    assert_eq!(asked["metadata"]["annotations"][Node::HEARTBEAT_ANNOTATION], "2");
    let undone = json!({"metadata": {"annotations": {Node::HEARTBEAT_ANNOTATION: null}}});
    assert_eq!(*plan(node("a").with(asked), 0).patches()[0].1, undone);
}
