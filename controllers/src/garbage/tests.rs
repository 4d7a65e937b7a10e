//! What the garbage collector decides.

use skiff_control::Action;
use skiff_model::{Kind, Metadata};

use super::*;
use crate::fixtures::{self, Draft, NOON, confirms_first};

fn owner(name: &str, fate: Fate) -> Owner {
    let reference = Reference::new(Kind::REPLICA_SET, &Draft::named(name).build::<Metadata>().metadata);
    Owner { reference, fate, finalizers: [ORPHAN, FOREGROUND].map(String::from).into() }
}

fn dependent(draft: Draft) -> Dependent {
    let object = draft.build::<Metadata>();
    let reference = Reference::new(Kind::POD, &object.metadata);
    Dependent { reference, object, blocks_owner: true, other_owners: Vec::new(), can_await_its_own: false }
}

fn child() -> Dependent {
    dependent(fixtures::dependent("child"))
}

fn plan(fate: Fate, dependents: impl Into<Vec<Dependent>>) -> Plan {
    Collector::compare(&Observed { owner: owner("web", fate), dependents: dependents.into() }, NOON)
}

fn patched(plan: &Plan) -> Vec<&str> {
    plan.patches().into_iter().map(|(name, _)| name).collect()
}

#[test]
fn dependents_go_once_a_live_read_confirms_that_their_owner_has() {
    let plan = plan(Fate::Gone, [child()]);
    assert!(confirms_first(&plan));
    assert_eq!(plan.deletions(), ["child"]);
}

#[test]
fn a_dependent_with_a_live_or_unknown_other_owner_only_loses_the_reference() {
    for other in [Some(owner("other", Fate::Stays)), None] {
        let plan = plan(Fate::Gone, [Dependent { other_owners: vec![other], ..child() }]);
        assert_eq!((patched(&plan), plan.deletions()), (vec!["child"], vec![]));
    }
}

#[test]
fn orphaning_frees_the_dependents_before_the_owner() {
    let first = plan(Fate::Orphans, [child()]);
    assert_eq!((patched(&first), first.deletions()), (vec!["child"], vec![]));
    assert_eq!(patched(&plan(Fate::Orphans, [])), ["web"]);
}

#[test]
fn a_foreground_deletion_waits_only_for_dependents_that_block() {
    let leaving = || dependent(fixtures::dependent("child").deleting());
    assert!(plan(Fate::AwaitsDependents, [leaving()]).steps.is_empty());
    let released = plan(Fate::AwaitsDependents, [Dependent { blocks_owner: false, ..leaving() }]);
    assert_eq!(released.patches(), [("web", &json!({"metadata": {"finalizers": [ORPHAN]}}))]);
}

#[test]
fn a_foreground_deletion_is_passed_down() {
    let plan = plan(Fate::AwaitsDependents, [Dependent { can_await_its_own: true, ..child() }]);
    let Action::Delete { options, .. } = &plan.steps[0].action else { panic!("{plan:?}") };
    assert_eq!(options["propagationPolicy"], "Foreground");
}
