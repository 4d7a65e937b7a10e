use super::*;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// A node that registered, and took its lease, as its agent started at second 100.
fn registered(edit: impl FnOnce(&mut Value)) -> Observed {
    let machine = Arc::new(Machine::simulated("one", "10.0.1.0/24".parse().unwrap()));
    let mut observed = Observed { node: None, lease: None, machine, health: Ok("test://1".into()), started: at(100) };
    let created = |observed: &Observed| NodeLoop::compare(observed, at(100)).creations()[0].clone();
    let mut node = created(&observed);
    edit(&mut node);
    observed.node = serde_json::from_value(node).unwrap();
    observed.lease = serde_json::from_value(created(&observed)).unwrap();
    observed
}

#[test]
fn a_registered_node_writes_nothing_until_its_lease_is_due() {
    let observed = registered(|_| {});
    let plan = NodeLoop::compare(&observed, at(109));
    assert!(plan.steps.is_empty());
    assert_eq!(plan.look_again, Some(at(110)));
    assert_eq!(
        NodeLoop::compare(&observed, at(110)).patches()[0].1["spec"]["renewTime"],
        "1970-01-01T00:01:50.000000Z"
    );
}

#[test]
fn a_new_agent_or_a_clock_that_was_set_back_renews_the_lease_at_once() {
    assert_eq!(NodeLoop::compare(&Observed { started: at(101), ..registered(|_| {}) }, at(101)).patches().len(), 1);
    assert_eq!(NodeLoop::compare(&registered(|_| {}), at(50)).patches().len(), 1);
}

#[test]
fn a_node_that_was_given_up_for_lost_says_that_it_is_ready() {
    let lost = registered(|node| node["status"]["conditions"][0]["status"] = "Unknown".into());
    let plan = NodeLoop::compare(&lost, at(105));
    assert_eq!(plan.status_of("one")["conditions"][0]["status"], "True");
    assert_eq!(plan.events[0].reason, "NodeReady");
}

#[test]
fn a_node_without_its_runtime_is_not_ready_and_says_why() {
    let plan = NodeLoop::compare(&Observed { health: Err("no socket".into()), ..registered(|_| {}) }, at(105));
    let ready = &plan.status_of("one")["conditions"][0];
    assert_eq!((&ready["status"], &ready["message"]), (&json!("False"), &json!("no socket")));
}

#[test]
fn a_resource_that_a_user_adds_becomes_allocatable() {
    let observed = registered(|node| node["status"]["capacity"]["example.com/gpu"] = "2".into());
    assert_eq!(
        *NodeLoop::compare(&observed, at(105)).status_of("one"),
        json!({"allocatable": {"example.com/gpu": "2"}})
    );
}
