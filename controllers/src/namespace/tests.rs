use skiff_model::Pod;

use super::*;
use crate::fixtures::*;

fn plan_with(pods: impl IntoIterator<Item = Draft>) -> Plan {
    Namespaces::compare(&holding(pods), NOON)
}

fn holding(pods: impl IntoIterator<Item = Draft>) -> Observed {
    let namespace = Draft::named("a").deleting().with(json!({"spec": {"finalizers": [FINALIZER]}})).build();
    let pods = build::<Pod>(pods).into_iter().map(|pod| pod as Arc<dyn View>).collect();
    let contents = vec![(Kind::POD, pods), (Kind::JOB, Vec::new())];
    Observed { namespace, contents, discovery_error: None, last_failure: None }
}

#[test]
fn only_kinds_with_objects_are_deleted() {
    let plan = plan_with([pod("p")]);
    assert!(matches!(plan.actions().collect::<Vec<_>>()[..], [Action::DeleteAll { kind, .. }] if *kind == Kind::POD));
}

#[test]
fn a_held_namespace_names_what_holds_it() {
    let plan = plan_with([pod("p").deleting().with(json!({"metadata": {"finalizers": ["a.io/b"]}}))]);
    let message = &condition(plan.status_of("a"), "NamespaceFinalizersRemaining")["message"];
    assert_eq!(plan.status_of("a")["conditions"].as_array().unwrap().len(), 5);
    assert_eq!(message, "Some content in the namespace has finalizers remaining: a.io/b in 1 resource instances");
    assert_eq!(plan.steps.len(), 1);
}

#[test]
fn a_namespace_goes_only_when_live_reads_find_it_empty() {
    let plan = plan_with([]);
    assert!(matches!(plan.actions().next(), Some(Action::DeleteAll { kind, .. }) if *kind == Kind::EVENT));
    assert_eq!(plan.actions().skip(1).take_while(|action| matches!(action, Action::Confirm(_))).count(), 3);
    assert!(matches!(plan.actions().last(), Some(Action::Replace { subresource: "finalize", .. })));
}

#[test]
fn a_namespace_stays_while_discovery_fails_and_says_so() {
    let plan = Namespaces::compare(&Observed { discovery_error: Some("no".into()), ..holding([]) }, NOON);
    assert_eq!(condition(plan.status_of("a"), "NamespaceDeletionDiscoveryFailure")["status"], "True");
    assert_eq!((plan.steps.len(), plan.look_again), (1, Some(after(NOON, 1))));
}

#[test]
fn a_refused_deletion_is_reported_and_tried_again() {
    let last_failure = Some(Failure::Failed { reason: None, message: "no".into() });
    let plan = Namespaces::compare(&Observed { last_failure, ..holding([pod("p")]) }, NOON);
    assert_eq!(condition(plan.status_of("a"), "NamespaceDeletionContentFailure")["status"], "True");
    assert!(matches!(plan.actions().next(), Some(Action::DeleteAll { .. })));
}
