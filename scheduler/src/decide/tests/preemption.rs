//! Who makes way for a pod of higher priority.

use super::*;

fn at(priority: i32, name: &str, amount: &str, node: &str) -> Arc<Pod> {
    pod(name, name, with(cpu(amount), json!({"priority": priority, "nodeName": node})))
}

fn budget(workload: &str, allowed: i32) -> Arc<Budget> {
    let spec = json!({"selector": {"matchLabels": {"app": workload}}});
    serde_json::from_value(json!({"spec": spec, "status": {"disruptionsAllowed": allowed}})).unwrap()
}

#[test]
fn only_as_many_go_as_must_and_those_of_lowest_priority() {
    let pods = [at(9, "new", "1", ""), at(5, "a5", "2", "a"), at(2, "b2", "1", "b"), at(1, "b1", "1", "b")];
    let plan = schedule(&mut ledger(plain("a b"), &pods), &pods[0]);
    assert_eq!((plan.deletions(), &plan.status_of("new")["nominatedNodeName"]), (vec!["b1"], &json!("b")));
    assert_eq!(plan.status_of("b1")["conditions"][0]["reason"], "PreemptionByScheduler");
}

#[test]
fn no_one_goes_for_an_equal_for_a_pod_that_never_preempts_or_in_vain() {
    let meek = pod("new", "new", with(cpu("1"), json!({"priority": 9, "preemptionPolicy": "Never"})));
    for new in [at(5, "new", "1", ""), meek, at(9, "new", "3", "")] {
        let plan = schedule(&mut ledger(plain("a"), &[new.clone(), at(5, "old", "2", "a")]), &new);
        assert_eq!(plan.deletions(), [""; 0]);
    }
}

#[test]
fn a_budget_is_broken_only_when_nothing_else_makes_room() {
    let victims = |count, allowed| {
        let mut pods = replicas(count, "new", with(cpu("2"), json!({"priority": 9})));
        pods.extend([at(1, "guarded", "2", "a"), at(5, "other", "2", "b")]);
        let plan = schedule_with(&mut ledger(plain("a b"), &pods), &pods[0], vec![], vec![budget("guarded", allowed)]);
        plan.deletions().join(" ")
    };
    assert_eq!([victims(1, 1), victims(1, 0), victims(3, 0)], ["guarded", "other", "other guarded"]);
}

#[test]
fn a_nominee_waits_for_its_victim_and_no_lesser_pod_takes_its_room() {
    let [new, lesser, victim, safe] =
        [at(9, "new", "2", ""), at(0, "lesser", "1", ""), at(1, "victim", "2", "a"), at(2, "safe", "2", "b")];
    let mut ledger = ledger(plain("a b"), &[new.clone(), lesser.clone(), victim.clone(), safe]);
    assert_eq!(schedule(&mut ledger, &new).deletions(), ["victim"]);
    let victim = edit(&mut ledger, &victim, |pod| pod.metadata.deletion_timestamp = Some(Timestamp::UNIX_EPOCH));
    assert_eq!(schedule(&mut ledger, &new).deletions(), [""; 0]);
    ledger.pod_changed(&Change { old: Some(victim), new: None });
    assert_eq!(bindings(&schedule(&mut ledger, &lesser)), [""; 0]);
    assert_eq!(bindings(&schedule(&mut ledger, &new)), ["a"]);
}

#[test]
fn a_foe_of_lower_priority_makes_way_too() {
    let new =
        pod("new", "new", json!({"priority": 9, "affinity": {"podAntiAffinity": {REQUIRED: [term("foe", "name")]}}}));
    let pods = [new, at(2, "foe", "0", "a"), at(1, "bystander", "0", "a")];
    assert_eq!(schedule(&mut ledger(plain("a"), &pods), &pods[0]).deletions(), ["foe"]);
}
