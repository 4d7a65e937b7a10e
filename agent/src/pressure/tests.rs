use skiff_control::Action;

use super::*;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn tenant(name: &str, priority: i32, request: u64, usage: u64) -> Tenant {
    let spec =
        json!({"priority": priority, "containers": [{"resources": {"requests": {"memory": request.to_string()}}}]});
    let mut tenant: Tenant =
        serde_json::from_value(json!({"metadata": {"name": name, "uid": name}, "spec": spec})).unwrap();
    tenant.usage = usage;
    tenant
}

fn bid(tenant: Tenant) -> Bid {
    tenant.bid(Resource::Memory, at(0)).unwrap()
}

/// The next bid of a node whose only pod, `ours`, uses 50 bytes too many; and whether that pod is evicted now.
fn step(standing: Option<Bid>, rivals: Vec<Bid>, second: i64) -> (Bid, bool) {
    let shortage =
        Shortage { resource: Resource::Memory, since: at(0), tenants: vec![tenant("ours", 0, 0, 50)], rivals };
    let mut plan = Plan::new();
    let bid = relieve(&mut plan, &shortage, standing, at(second)).unwrap();
    (bid, plan.actions().any(|action| matches!(action, Action::Local(Relief::Evict(..)))))
}

#[test]
fn pods_go_by_whether_they_exceed_their_request_then_by_priority_then_by_excess() {
    let in_order = [tenant("a", 0, 0, 20), tenant("b", 0, 90, 100), tenant("c", 9, 0, 999), tenant("d", -5, 99, 98)];
    assert!(in_order.map(bid).is_sorted_by(|first, second| first > second));
    assert_eq!(tenant("critical", 2_000_000_000, 0, 999).bid(Resource::Memory, at(0)), None);
}

#[test]
fn a_node_bids_waits_for_the_others_and_evicts_once_it_has_shown_that_it_won() {
    let (first, _) = step(None, vec![], 0);
    assert_eq!(step(Some(first.clone()), vec![], 3), (first.clone(), false));
    let (won, evicts) = step(Some(first), vec![bid(tenant("smaller", 0, 0, 49))], 4);
    assert!(won.has_won && !evicts);
    assert!(step(Some(won), vec![], 4).1);
}

#[test]
fn a_node_holds_back_for_a_worse_pod_elsewhere_and_for_an_eviction_under_way() {
    let (ours, _) = step(None, vec![], 0);
    let mut under_way = bid(tenant("smaller", 0, 0, 1));
    under_way.has_won = true;
    for rival in [bid(tenant("larger", 0, 0, 51)), under_way] {
        assert_eq!(step(Some(ours.clone()), vec![rival], 9), (ours.clone(), false));
    }
}

#[test]
fn a_condition_outlasts_its_shortage_by_half_a_minute() {
    let node = serde_json::from_value(json!({"metadata": {"name": "one"}})).unwrap();
    let observed =
        Observed { node, is_simulated: false, last_short: [(Resource::Memory, at(0))].into(), shortage: None };
    let pressure =
        |second| Pressure::compare(&observed, at(second)).status_of("one")["conditions"][0]["status"].clone();
    assert_eq!([pressure(29), pressure(30)], ["True", "False"]);
}

#[test]
fn no_pod_is_blamed_for_the_disk_until_the_runtime_has_measured_them_again() {
    let shortage =
        Shortage { resource: Resource::Disk, since: at(0), tenants: vec![tenant("a", 0, 0, 1)], rivals: vec![] };
    assert_eq!([10, 13].map(|second| relieve(&mut Plan::new(), &shortage, None, at(second)).is_some()), [false, true]);
}
